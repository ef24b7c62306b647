//! How a load balancer's addresses appear in the Service's status.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::LoadBalancerIngress;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ingress {
    pub style: Style,
    pub second: SecondVip,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Vip,
    /// Tells kube-proxy not to short-cut the load balancer, which changes what pods receive.
    Proxy,
    Hostname(String),
    /// Each address as a host name under this domain.
    Suffixed(String),
}

/// Where the VIP of the other family stands, by `spec.ipFamilies`, beside the main address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SecondVip {
    #[default]
    None,
    Before(IpAddr),
    After(IpAddr),
    /// The Service has given up the main address's family.
    Instead(IpAddr),
}

impl SecondVip {
    pub fn address(self) -> Option<IpAddr> {
        match self {
            Self::None => None,
            Self::Before(vip) | Self::After(vip) | Self::Instead(vip) => Some(vip),
        }
    }
}

impl Ingress {
    pub fn entries(&self, main: IpAddr) -> Vec<LoadBalancerIngress> {
        let addresses = match self.second {
            SecondVip::None => vec![main],
            SecondVip::Before(vip) => vec![vip, main],
            SecondVip::After(vip) => vec![main, vip],
            SecondVip::Instead(vip) => vec![vip],
        };
        let mut entries: Vec<_> = addresses.into_iter().map(|it| self.entry(it)).collect();
        // One host name stands for both.
        entries.dedup();
        entries
    }

    fn entry(&self, address: IpAddr) -> LoadBalancerIngress {
        let ip = |mode: &str| LoadBalancerIngress {
            ip: Some(address.to_string()),
            ip_mode: Some(mode.to_owned()),
            ..LoadBalancerIngress::default()
        };
        let hostname =
            |name| LoadBalancerIngress { hostname: Some(name), ..LoadBalancerIngress::default() };
        match &self.style {
            Style::Vip => ip("VIP"),
            Style::Proxy => ip("Proxy"),
            Style::Hostname(name) => hostname(name.clone()),
            Style::Suffixed(suffix) => hostname(match address {
                IpAddr::V4(address) => format!("{address}.{suffix}"),
                IpAddr::V6(address) => format!(
                    "{}.{suffix}",
                    address.segments().map(|part| format!("{part:x}")).join("-")
                ),
            }),
        }
    }
}

/// Whether the status shows `wanted`. Kubernetes before 1.30 drops `ipMode`, and later ones fill
/// it in, so a missing one is as right as it can be.
pub fn is_shown(wanted: &[LoadBalancerIngress], shown: &[LoadBalancerIngress]) -> bool {
    wanted.len() == shown.len()
        && wanted.iter().zip(shown).all(|(wanted, shown)| {
            let ip_mode = shown.ip_mode.clone().or_else(|| wanted.ip_mode.clone());
            *wanted == LoadBalancerIngress { ip_mode, ..shown.clone() }
        })
}

/// The status with `new` where it shows `old`, or without those entries.
pub fn replaced(
    shown: &[LoadBalancerIngress],
    old: IpAddr,
    new: Option<IpAddr>,
) -> Vec<LoadBalancerIngress> {
    let (old, label) = (old.to_string(), format!("{old}."));
    let replace = |entry: &LoadBalancerIngress| {
        let mut entry = entry.clone();
        if entry.ip.as_ref() == Some(&old) {
            entry.ip = Some(new?.to_string());
        } else if let Some(suffix) = entry.hostname.as_ref().and_then(|it| it.strip_prefix(&label))
        {
            entry.hostname = Some(format!("{}.{suffix}", new?));
        }
        Some(entry)
    };
    shown.iter().filter_map(replace).collect()
}
