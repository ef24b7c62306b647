//! How a load balancer's addresses appear in the Service's status.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::LoadBalancerIngress;
use load_balancer::step::{Publication, SecondVip};

pub const PROXY_MODE: &str = "Proxy";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IngressStyle {
    /// Shown in place of the addresses.
    pub hostname: Option<String>,
    /// With the PROXY protocol, each address is shown as a host name under this domain.
    pub proxy_suffix: Option<String>,
    pub has_tls_secret: bool,
    /// Whether the status has `ipMode: Proxy` now.
    pub was_proxy: bool,
}

impl IngressStyle {
    pub fn entries(&self, main: IpAddr, publication: &Publication) -> Vec<LoadBalancerIngress> {
        let addresses = match publication.second {
            SecondVip::None => vec![main],
            SecondVip::Before(vip) => vec![vip, main],
            SecondVip::After(vip) => vec![main, vip],
            SecondVip::Instead(vip) => vec![vip],
        };
        let entry = |address| self.entry(address, publication);
        let mut entries: Vec<_> = addresses.into_iter().map(entry).collect();
        // One host name stands for both.
        entries.dedup();
        entries
    }

    fn entry(&self, address: IpAddr, publication: &Publication) -> LoadBalancerIngress {
        let Publication { uses_proxy_protocol, terminates_tls, .. } = *publication;
        let hostname = match (&self.hostname, &self.proxy_suffix) {
            (None, Some(suffix)) if uses_proxy_protocol => {
                Some(format!("{}.{suffix}", label(address)))
            }
            (hostname, _) => hostname.clone(),
        };
        if hostname.is_some() {
            return LoadBalancerIngress { hostname, ..LoadBalancerIngress::default() };
        }
        // `Proxy` keeps kube-proxy from bypassing a load balancer that alters the traffic. A listener
        // outlasts its Secret's annotation while the settings can't be read or followed.
        let has_tls = self.has_tls_secret || (terminates_tls && self.was_proxy);
        let mode = if uses_proxy_protocol || has_tls { PROXY_MODE } else { "VIP" };
        let (ip, ip_mode) = (Some(address.to_string()), Some(mode.to_owned()));
        LoadBalancerIngress { ip, ip_mode, ..LoadBalancerIngress::default() }
    }
}

fn label(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|part| format!("{part:x}")).join("-"),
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

/// The status without the entries that show `address`, as itself or under a suffix.
pub fn without(shown: &[LoadBalancerIngress], address: IpAddr) -> Vec<LoadBalancerIngress> {
    let (ip, label) = (address.to_string(), format!("{address}."));
    let shows_it = |entry: &LoadBalancerIngress| {
        entry.ip.as_ref() == Some(&ip)
            || entry.hostname.as_ref().is_some_and(|it| it.starts_with(&label))
    };
    shown.iter().filter(|entry| !shows_it(entry)).cloned().collect()
}
