//! Reads back the names and descriptions that `names` writes, when no Service is left to compare.

use crate::{
    cluster::Uid,
    service::names::{CERTIFICATE_PREFIX, SERVICE_PREFIX, cluster_tag},
};

const UID_BYTES: usize = 36;

/// `kube_service_<cluster>_<namespace>_<name>`, of which only the cluster can have a `_`.
#[derive(Debug, PartialEq, Eq)]
pub struct ServiceName<'a> {
    pub cluster: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ServiceName<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (rest, name) = text.strip_prefix(SERVICE_PREFIX)?.rsplit_once('_')?;
        let (cluster, namespace) = rest.rsplit_once('_')?;
        Some(Self { cluster, namespace, name })
    }
}

pub fn is_named_for(text: &str, cluster: &str) -> bool {
    ServiceName::parse(text).is_some_and(|name| name.cluster == cluster)
}

/// Whether a controller gave a load balancer this name, now or before names were readable.
pub fn is_generated(name: &str) -> bool {
    let is_legacy = name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_legacy || name.starts_with(SERVICE_PREFIX)
}

/// `kube_tls_<Service UID>_<digest>_<cluster ID, or "unknown">_<load balancer name>`.
#[derive(Debug, PartialEq, Eq)]
pub struct SecretName<'a> {
    pub service: Uid,
    pub cluster: Option<Uid>,
    pub load_balancer: &'a str,
}

impl<'a> SecretName<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix(CERTIFICATE_PREFIX)?.splitn(4, '_');
        let service = uid(parts.next()?)?;
        parts.next().filter(|it| it.len() == 16 && it.bytes().all(|b| b.is_ascii_hexdigit()))?;
        let cluster = match parts.next()? {
            "unknown" => None,
            id => Some(uid(id)?),
        };
        Some(Self { service, cluster, load_balancer: parts.next()? })
    }
}

/// The Service in `lb-sg-<UID>-<namespace>-<name>`.
pub fn group_service(name: &str) -> Option<Uid> {
    let (id, rest) = name.strip_prefix("lb-sg-")?.split_at_checked(UID_BYTES)?;
    uid(id).filter(|_| rest.starts_with('-'))
}

/// The cluster's name in a security group's description.
pub fn group_cluster(description: &str) -> Option<&str> {
    let rest = description.strip_prefix("Security Group for ")?;
    Some(rest.split_once(" Service LoadBalancer in cluster ")?.1)
}

/// What a sweep describes a group as before it takes the group off its ports.
pub fn condemned_group(cluster: &Uid) -> String {
    format!("Being deleted by cleanup for {}", cluster_tag(cluster))
}

/// The cluster's name in a floating IP's description.
pub fn address_cluster(description: &str) -> Option<&str> {
    let rest = description.strip_prefix("Floating IP for Kubernetes external service ")?;
    Some(rest.split_once(" from cluster ")?.1)
}

/// The UID at the end of one of our marks, which is a Service's or a cluster's.
pub fn marked_uid(tag: &str) -> Option<Uid> {
    uid(tag.strip_prefix("kube_")?.rsplit_once('_')?.1)
}

/// None unless it is in the form that Kubernetes writes.
pub fn uid(text: &str) -> Option<Uid> {
    let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let fits = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex);
    fits.then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0b9c4b9e-6a0f-4a55-9d3c-0c1f5a2b7e11";

    #[test]
    fn a_cluster_name_may_hold_underscores() {
        assert!(is_named_for("kube_service_a_b_shop_web", "a_b"));
        assert!(!is_named_for("kube_service_a_b_shop_web", "a"));
        assert!(!is_named_for("kube_service_a_web", "a"));
    }

    #[test]
    fn only_a_whole_name_is_one_of_ours() {
        let name = format!("kube_tls_{UID}_0123456789abcdef_unknown_kube_service_a_b_c");
        let expected =
            SecretName { service: UID.into(), cluster: None, load_balancer: "kube_service_a_b_c" };
        assert_eq!(SecretName::parse(&name), Some(expected));
        for broken in [name.replace("unknown", "x"), name.replace("0123", ""), name[..60].into()] {
            assert_eq!(SecretName::parse(&broken), None, "{broken}");
        }
        assert_eq!(group_service(&format!("lb-sg-{UID}-shop-web")), Some(UID.into()));
        for name in
            ["lb-sg-foreign", &format!("lb-sg-{UID}0-a"), &format!("lb-sg-a{}", "é".repeat(30))]
        {
            assert_eq!(group_service(name), None, "{name}");
        }
    }
}
