//! A Node's `spec.providerID`.

use derive_more::Display;
use openstack_client::ServerId;

/// `openstack:///<server>`, or `openstack://<region>/<server>`.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("openstack://{}/{server}", region.as_deref().unwrap_or_default())]
pub struct ProviderId {
    pub region: Option<String>,
    pub server: ServerId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotAServer {
    /// Another provider's scheme, such as `rke2://`.
    Foreign,
    Malformed,
}

impl std::str::FromStr for ProviderId {
    type Err = NotAServer;

    fn from_str(text: &str) -> Result<Self, NotAServer> {
        let rest = match text.split_once("://") {
            Some(("openstack", rest)) => rest,
            Some(_) => return Err(NotAServer::Foreign),
            // Old kubelets wrote no scheme.
            None => text,
        };
        let (region, server) = rest.split_once('/').ok_or(NotAServer::Malformed)?;
        Ok(Self {
            region: (!region.is_empty()).then(|| region.to_owned()),
            // Firmware may give the UUID in capitals, which Neutron's `device_id` never has.
            server: server.to_lowercase().parse().map_err(|_| NotAServer::Malformed)?,
        })
    }
}

impl super::Node {
    /// The server that its provider ID names, in whichever region.
    pub fn server_id(&self) -> Option<ServerId> {
        Some(self.provider_id.as_ref()?.parse::<ProviderId>().ok()?.server)
    }

    /// The server that its system UUID names, if it is a virtual machine of Nova's.
    pub fn firmware_server(&self) -> Option<ServerId> {
        self.system_uuid.as_ref()?.to_lowercase().parse().ok()
    }

    /// Whether its provider ID has another provider's scheme.
    pub fn is_foreign(&self) -> bool {
        let foreign = |id: &String| id.parse::<ProviderId>() == Err(NotAServer::Foreign);
        self.provider_id.as_ref().is_some_and(foreign)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read() {
        for (text, expected) in [
            ("openstack:///a-1", Ok("openstack:///a-1")),
            ("openstack://RegionOne/a-1", Ok("openstack://RegionOne/a-1")),
            ("/A-1", Ok("openstack:///a-1")),
            ("rke2://a-1", Err(NotAServer::Foreign)),
            ("aws:///zone/a-1", Err(NotAServer::Foreign)),
            ("openstack://a-1", Err(NotAServer::Malformed)),
            ("openstack:///", Err(NotAServer::Malformed)),
            ("openstack:///a/../b", Err(NotAServer::Malformed)),
            ("a-1", Err(NotAServer::Malformed)),
        ] {
            let read = text.parse::<ProviderId>().map(|id| id.to_string());
            assert_eq!(read, expected.map(str::to_owned), "{text}");
        }
    }
}
