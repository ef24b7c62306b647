//! Writes and parses the names, descriptions and tags that tie cloud resources to a Service.
//! Upstream's are kept to the letter, so that it can take over again and other tools still match.

use aws_lc_rs::digest::{Context, SHA256};
use openstack_client::{LoadBalancerId, load_balancer::Listener};

pub const MAX_NAME_BYTES: usize = 255;
/// Upstream counts each tag that starts with this as a Service that shares the load balancer.
pub const SERVICE_PREFIX: &str = "kube_service_";

const OWNER_PREFIX: &str = "kube_owner_uid_";
const PUBLIC_GUEST_PREFIX: &str = "kube_guest_uid_";
const INTERNAL_GUEST_PREFIX: &str = "kube_internal_guest_uid_";
const CLUSTER_PREFIX: &str = "kube_cluster_id_";
/// Tells `cleanup` of `keep-floatingip`, once the Service is no longer there to ask.
pub const KEEP_PREFIX: &str = "kube_keep_address_uid_";
/// On a load balancer that we marked after something else had made it.
pub const ADOPTED_TAG: &str = "kube_adopted";

/// On a load balancer that was made to replace another, before that one's ID.
const REPLACES_PREFIX: &str = "kube_replaces_";

pub const CERTIFICATE_PREFIX: &str = "kube_tls_";

/// Starts the description of a listener that we have disabled. Old Octavias have no tags.
const CLOSED_PREFIX: &str = "kube_closed";

const DESCRIPTION_PREFIX: &str = "Kubernetes external service ";
pub const GROUP_PREFIX: &str = "lb-sg-";
const UNKNOWN_CLUSTER: &str = "unknown";
const UID_BYTES: usize = 36;
const FLOATING_IP_PREFIX: &str = "Floating IP for ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names {
    cluster: String,
    namespace: String,
    name: String,
    pub uid: String,
    /// The UID of the cluster's kube-system namespace, if it can be read.
    pub cluster_id: Option<String>,
    /// The load balancer's name, and the tag of this Service on it and on its listeners.
    pub load_balancer: String,
}

/// The parts of a load balancer that are named after their port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Listener,
    Pool,
    Monitor,
}

impl Part {
    fn prefix(self) -> &'static str {
        match self {
            Self::Listener => "listener_",
            Self::Pool => "pool_",
            Self::Monitor => "monitor_",
        }
    }

    pub fn name(self, index: usize, service: &str) -> String {
        cut(format!("{}{index}_{service}", self.prefix()))
    }

    /// The port's index, if `name` is what upstream calls this part of `service`.
    pub fn index_in(self, name: &str, service: &str) -> Option<usize> {
        let index = name.strip_prefix(self.prefix())?.split_once('_')?.0.parse().ok()?;
        (self.name(index, service) == name).then_some(index)
    }
}

impl Names {
    pub fn new(cluster: &str, namespace: &str, name: &str, uid: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: uid.to_owned(),
            cluster_id: None,
            load_balancer: service_name(cluster, namespace, name),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// False if the name was truncated, since another Service may then have the same one.
    pub fn is_unique_in_cluster(&self) -> bool {
        self.load_balancer.len() < MAX_NAME_BYTES
    }

    /// What Kubernetes called load balancers before they had readable names.
    pub fn legacy(&self) -> String {
        "a".chars().chain(self.uid.chars().filter(|c| *c != '-')).take(32).collect()
    }

    /// Whether `name` is this Service's under any cluster name. Namespaces and names have no `_`.
    pub fn is_ours_under_any_cluster_name(&self, name: &str) -> bool {
        name == self.load_balancer
            || name.starts_with(SERVICE_PREFIX)
                && name.ends_with(&format!("_{}_{}", self.namespace, self.name))
    }

    /// The cluster in a name that this Service has under any cluster name.
    pub fn cluster_in<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(SERVICE_PREFIX)?
            .strip_suffix(&format!("_{}_{}", self.namespace, self.name))
    }

    /// Whether `name` is that of any Service under this cluster name.
    pub fn is_of_our_cluster_name(&self, name: &str) -> bool {
        is_named_for(name, &self.cluster)
    }

    pub fn description(&self) -> String {
        let Self { cluster, namespace, name, .. } = self;
        cut(format!("{DESCRIPTION_PREFIX}{namespace}/{name} from cluster {cluster}"))
    }

    pub fn floating_ip_description(&self) -> String {
        cut(format!("{FLOATING_IP_PREFIX}{}", self.description()))
    }

    pub fn group(&self) -> String {
        cut(format!("{GROUP_PREFIX}{}-{}-{}", self.uid, self.namespace, self.name))
    }

    pub fn group_description(&self) -> String {
        let Self { cluster, namespace, name, .. } = self;
        cut(format!(
            "Security Group for {namespace}/{name} Service LoadBalancer in cluster {cluster}"
        ))
    }

    pub fn metrics_listener(&self) -> String {
        cut(format!("listener_metrics_{}", self.load_balancer))
    }

    /// Starts the name of every certificate that we have stored for this Service.
    pub fn certificate_prefix(&self) -> String {
        format!("{CERTIFICATE_PREFIX}{}_", self.uid)
    }

    /// What follows the fingerprint is for people, and for finding a dead cluster's certificates.
    pub fn certificate(&self, fingerprint: &str) -> String {
        let cluster = self.cluster_id.as_deref().unwrap_or(UNKNOWN_CLUSTER);
        cut(format!("{}{fingerprint}_{cluster}_{}", self.certificate_prefix(), self.load_balancer))
    }

    pub fn cluster_tag(&self) -> Option<String> {
        self.cluster_id.as_deref().map(cluster_tag)
    }

    pub fn owner_tag(&self) -> String {
        format!("{OWNER_PREFIX}{}", self.uid)
    }

    pub fn guest_tag(&self, internal: bool) -> String {
        format!(
            "{}{}",
            if internal { INTERNAL_GUEST_PREFIX } else { PUBLIC_GUEST_PREFIX },
            self.uid
        )
    }

    pub fn keep_tag(&self) -> String {
        format!("{KEEP_PREFIX}{}", self.uid)
    }

    /// Every tag that would prove a load balancer to be used by this Service.
    pub fn marks(&self) -> Vec<String> {
        vec![self.owner_tag(), self.guest_tag(false), self.guest_tag(true), self.keep_tag()]
    }
}

/// Whether a floating IP's description names the Service that a load balancer's description does.
/// The cluster isn't compared, because a change of its name leaves these descriptions as they are.
pub fn describe_same_service(floating_ip: &str, load_balancer: &str) -> bool {
    fn service(description: &str) -> Option<&str> {
        description.strip_prefix(DESCRIPTION_PREFIX)?.split(' ').next()
    }
    let named = floating_ip.strip_prefix(FLOATING_IP_PREFIX).and_then(service);
    named.is_some() && named == service(load_balancer)
}

/// How each of our marks starts.
pub const RESERVED_PREFIXES: [&str; 8] = [
    SERVICE_PREFIX,
    OWNER_PREFIX,
    PUBLIC_GUEST_PREFIX,
    INTERNAL_GUEST_PREFIX,
    CLUSTER_PREFIX,
    KEEP_PREFIX,
    ADOPTED_TAG,
    REPLACES_PREFIX,
];

/// Whether a user's tag would pass for one of our marks. Octavia compares without regard to case.
pub fn is_reserved(tag: &str) -> bool {
    RESERVED_PREFIXES.iter().any(|mark| tag.to_ascii_lowercase().starts_with(mark))
}

/// A listener's description while it is closed.
pub fn mark_closed(description: &str) -> String {
    let own = unmark_closed(description).unwrap_or(description);
    cut(format!("{CLOSED_PREFIX} {own}").trim_end().to_owned())
}

/// What a closed listener's description was before. None if we haven't closed it.
pub fn unmark_closed(description: &str) -> Option<&str> {
    description.strip_prefix(CLOSED_PREFIX).map(str::trim_start)
}

pub fn serial_member(node: &str, address: std::net::IpAddr, port: u16) -> String {
    cut(format!("member_{node}_{address}_{port}"))
}

/// Whether a member was named for the node of a server with this name.
pub fn is_member_for(member: &str, server: &str) -> bool {
    let host = |name: &str| name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let serial = member.strip_prefix("member_").and_then(|rest| rest.split('_').next());
    host(serial.unwrap_or(member)) == host(server)
}

pub fn replacement_tag(replaced: &LoadBalancerId) -> String {
    format!("{REPLACES_PREFIX}{replaced}")
}

fn cluster_tag(cluster: &str) -> String {
    format!("{CLUSTER_PREFIX}{cluster}")
}

/// What a load balancer's tags say about who uses it.
#[derive(Clone, Copy)]
pub struct OwnershipTags<'a>(pub &'a [String]);

impl<'a> OwnershipTags<'a> {
    fn with(self, prefix: &'static str) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(String::as_str).filter(move |tag| tag.starts_with(prefix))
    }

    pub fn has(self, tag: &str) -> bool {
        self.0.iter().any(|present| present == tag)
    }

    pub fn services(self) -> impl Iterator<Item = &'a str> {
        self.with(SERVICE_PREFIX)
    }

    pub fn owners(self) -> impl Iterator<Item = &'a str> {
        self.with(OWNER_PREFIX)
    }

    pub fn clusters(self) -> impl Iterator<Item = &'a str> {
        self.with(CLUSTER_PREFIX)
    }

    pub fn cluster_ids(self) -> impl Iterator<Item = &'a str> {
        self.clusters().filter_map(|tag| tag.strip_prefix(CLUSTER_PREFIX))
    }

    /// The ID of the load balancer that this one was made to replace.
    pub fn replaced(self) -> Option<&'a str> {
        self.with(REPLACES_PREFIX).next()?.strip_prefix(REPLACES_PREFIX)
    }

    /// Upstream allows no internal guests, so all that lack this mark are public.
    pub fn internal_guests(self) -> usize {
        self.with(INTERNAL_GUEST_PREFIX).count()
    }

    pub fn has_marked_guests(self) -> bool {
        self.with(PUBLIC_GUEST_PREFIX).chain(self.with(INTERNAL_GUEST_PREFIX)).next().is_some()
    }

    /// None if the load balancer has no cluster's mark, or we can't read our own.
    pub fn is_of_cluster(self, cluster: Option<&str>) -> Option<bool> {
        self.clusters().next()?;
        Some(self.has(&cluster_tag(cluster?)))
    }
}

pub fn service_name(cluster: &str, namespace: &str, name: &str) -> String {
    cut(format!("{SERVICE_PREFIX}{cluster}_{namespace}_{name}"))
}

/// Whether a controller made the listener, to judge by its tags or else by its name.
pub fn is_generated_listener<'a>(
    listener: &Listener,
    mut services: impl Iterator<Item = &'a str>,
) -> bool {
    OwnershipTags(&listener.tags).services().next().is_some()
        || services.any(|service| Part::Listener.index_in(&listener.name, service).is_some())
}

/// Starts the fingerprint of every certificate that a Secret has held.
pub fn fingerprint_prefix(secret: &str) -> String {
    short_digest::<3>([secret.as_bytes()])
}

/// The first `BYTES` of the parts' SHA-256, in hexadecimal.
pub fn short_digest<'a, const BYTES: usize>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut context = Context::new(&SHA256);
    parts.into_iter().for_each(|part| context.update(part));
    context.finish().as_ref().iter().take(BYTES).map(|byte| format!("{byte:02x}")).collect()
}

fn cut(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_NAME_BYTES));
    text
}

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
pub struct CertificateName<'a> {
    pub service: &'a str,
    pub cluster: Option<&'a str>,
    pub load_balancer: &'a str,
}

impl<'a> CertificateName<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix(CERTIFICATE_PREFIX)?.splitn(4, '_');
        let service = uid(parts.next()?)?;
        parts.next().filter(|it| it.len() == 16 && it.bytes().all(|b| b.is_ascii_hexdigit()))?;
        let cluster = match parts.next()? {
            UNKNOWN_CLUSTER => None,
            id => Some(uid(id)?),
        };
        Some(Self { service, cluster, load_balancer: parts.next()? })
    }
}

/// The Service in `lb-sg-<UID>-<namespace>-<name>`.
pub fn group_service(name: &str) -> Option<&str> {
    let (id, rest) = name.strip_prefix(GROUP_PREFIX)?.split_at_checked(UID_BYTES)?;
    if rest.starts_with('-') { uid(id) } else { None }
}

/// The cluster's name in a security group's description.
pub fn group_cluster(description: &str) -> Option<&str> {
    let rest = description.strip_prefix("Security Group for ")?;
    Some(rest.split_once(" Service LoadBalancer in cluster ")?.1)
}

/// The description that `cleanup` gives a group before it takes the group off its ports.
pub fn group_description_for_cleanup(cluster: &str) -> String {
    format!("Being deleted by cleanup for {}", cluster_tag(cluster))
}

/// The cluster's name in a floating IP's description.
pub fn address_cluster(description: &str) -> Option<&str> {
    let rest = description.strip_prefix(FLOATING_IP_PREFIX)?.strip_prefix(DESCRIPTION_PREFIX)?;
    Some(rest.split_once(" from cluster ")?.1)
}

/// The UID at the end of one of our marks, which is a Service's or a cluster's.
pub fn marked_uid(tag: &str) -> Option<&str> {
    uid(tag.strip_prefix("kube_")?.rsplit_once('_')?.1)
}

/// None unless it is in the form that Kubernetes writes.
pub fn uid(text: &str) -> Option<&str> {
    let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let fits = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex);
    fits.then_some(text)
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
            CertificateName { service: UID, cluster: None, load_balancer: "kube_service_a_b_c" };
        assert_eq!(CertificateName::parse(&name), Some(expected));
        for broken in [name.replace("unknown", "x"), name.replace("0123", ""), name[..60].into()] {
            assert_eq!(CertificateName::parse(&broken), None, "{broken}");
        }
        assert_eq!(group_service(&format!("lb-sg-{UID}-shop-web")), Some(UID));
        for name in
            ["lb-sg-foreign", &format!("lb-sg-{UID}0-a"), &format!("lb-sg-a{}", "é".repeat(30))]
        {
            assert_eq!(group_service(name), None, "{name}");
        }
    }
}
