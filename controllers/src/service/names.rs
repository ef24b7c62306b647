//! The names, descriptions and tags that tie cloud resources to a Service. Upstream's are kept to
//! the letter: it must be able to take over again, and other tools' clean-up jobs match on them.

use crate::cluster::{Service, Uid};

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

pub const CERTIFICATE_PREFIX: &str = "kube_tls_";

/// Starts the description of a listener that we have disabled. Old Octavias have no tags.
const CLOSED_MARK: &str = "kube_closed";

const DESCRIPTION_PREFIX: &str = "Kubernetes external service ";
const FLOATING_IP_PREFIX: &str = "Floating IP for ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names {
    cluster: String,
    namespace: String,
    name: String,
    pub uid: Uid,
    /// The load balancer's name, and the tag of this Service on it and on its listeners.
    pub service: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Child {
    Listener,
    Pool,
    Monitor,
}

impl Child {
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

    /// The port's index, if `name` is what upstream calls this child of `service`.
    pub fn index_in(self, name: &str, service: &str) -> Option<usize> {
        let index = name.strip_prefix(self.prefix())?.split_once('_')?.0.parse().ok()?;
        (self.name(index, service) == name).then_some(index)
    }
}

impl Names {
    pub fn new(cluster: &str, service: &Service) -> Self {
        let (namespace, name) = (service.namespace(), service.name());
        Self {
            cluster: cluster.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: service.meta.uid.clone(),
            service: cut(format!("{SERVICE_PREFIX}{cluster}_{namespace}_{name}")),
        }
    }

    /// A name that was cut may be another Service's too.
    pub fn is_unique_in_cluster(&self) -> bool {
        self.service.len() < MAX_NAME_BYTES
    }

    /// What Kubernetes called load balancers before they had readable names.
    pub fn legacy(&self) -> String {
        "a".chars().chain(self.uid.as_str().chars().filter(|c| *c != '-')).take(32).collect()
    }

    /// Whether `name` is this Service's under any cluster name. Namespaces and names have no `_`.
    pub fn fits_any_cluster(&self, name: &str) -> bool {
        name == self.service
            || name.starts_with(SERVICE_PREFIX)
                && name.ends_with(&format!("_{}_{}", self.namespace, self.name))
    }

    /// Whether `name` is that of any Service under this cluster name.
    pub fn fits_any_service(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&format!("{SERVICE_PREFIX}{}_", self.cluster));
        rest.is_some_and(|rest| rest.matches('_').count() == 1)
    }

    pub fn description(&self) -> String {
        let Self { cluster, namespace, name, .. } = self;
        cut(format!("{DESCRIPTION_PREFIX}{namespace}/{name} from cluster {cluster}"))
    }

    pub fn floating_ip_description(&self) -> String {
        cut(format!("{FLOATING_IP_PREFIX}{}", self.description()))
    }

    pub fn group(&self) -> String {
        cut(format!("lb-sg-{}-{}-{}", self.uid, self.namespace, self.name))
    }

    pub fn group_description(&self) -> String {
        let Self { cluster, namespace, name, .. } = self;
        cut(format!(
            "Security Group for {namespace}/{name} Service LoadBalancer in cluster {cluster}"
        ))
    }

    pub fn metrics_listener(&self) -> String {
        cut(format!("listener_metrics_{}", self.service))
    }

    /// Starts the name of every certificate that we have stored for this Service.
    pub fn certificate_prefix(&self) -> String {
        format!("{CERTIFICATE_PREFIX}{}_", self.uid)
    }

    /// What follows the fingerprint is for people, and for finding a dead cluster's certificates.
    pub fn certificate(&self, fingerprint: &str, cluster: Option<&Uid>) -> String {
        let cluster = cluster.map_or("unknown", Uid::as_str);
        cut(format!("{}{fingerprint}_{cluster}_{}", self.certificate_prefix(), self.service))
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
pub fn describe_one_service(floating_ip: &str, load_balancer: &str) -> bool {
    fn service(description: &str) -> Option<&str> {
        description.strip_prefix(DESCRIPTION_PREFIX)?.split(' ').next()
    }
    let named = floating_ip.strip_prefix(FLOATING_IP_PREFIX).and_then(service);
    named.is_some() && named == service(load_balancer)
}

/// Whether a user's tag would pass for one of our marks. Octavia compares without regard to case.
pub fn is_reserved(tag: &str) -> bool {
    let marks = [
        SERVICE_PREFIX,
        OWNER_PREFIX,
        PUBLIC_GUEST_PREFIX,
        INTERNAL_GUEST_PREFIX,
        CLUSTER_PREFIX,
        KEEP_PREFIX,
        ADOPTED_TAG,
    ];
    marks.iter().any(|mark| tag.to_ascii_lowercase().starts_with(mark))
}

/// A listener's description while it is closed.
pub fn mark_closed(description: &str) -> String {
    let own = unmark_closed(description).unwrap_or(description);
    cut(format!("{CLOSED_MARK} {own}").trim_end().to_owned())
}

/// What a closed listener's description was before. None if we haven't closed it.
pub fn unmark_closed(description: &str) -> Option<&str> {
    description.strip_prefix(CLOSED_MARK).map(str::trim_start)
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

pub fn cluster_tag(cluster: &Uid) -> String {
    format!("{CLUSTER_PREFIX}{cluster}")
}

/// What a load balancer's tags say about who uses it.
#[derive(Clone, Copy)]
pub struct Marks<'a>(pub &'a [String]);

impl<'a> Marks<'a> {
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

    /// Upstream allows no internal guests, so all that lack this mark are public.
    pub fn internal_guests(self) -> usize {
        self.with(INTERNAL_GUEST_PREFIX).count()
    }

    pub fn has_marked_guests(self) -> bool {
        self.with(PUBLIC_GUEST_PREFIX).chain(self.with(INTERNAL_GUEST_PREFIX)).next().is_some()
    }

    /// None if the load balancer has no cluster's mark, or we can't read our own.
    pub fn is_of_cluster(self, cluster: Option<&Uid>) -> Option<bool> {
        self.clusters().next()?;
        Some(self.has(&cluster_tag(cluster?)))
    }
}

fn cut(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_NAME_BYTES));
    text
}
