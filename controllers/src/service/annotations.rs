//! Every Service annotation, declared once with its type, default and help.

use std::{marker::PhantomData, net::IpAddr};

use openstack_client::{
    FlavorId, LoadBalancerId, NetworkId, PortId, SubnetId, load_balancer::Algorithm,
};

use super::{
    finding::{Finding, Reason},
    selectors::{NodeSelector, SubnetPattern, SubnetTags},
    values::{ConnectionLimit, Hostname, Number, Proxy, Ranges, Tags, Value},
};
use crate::cluster::Meta;

const PREFIX: &str = "loadbalancer.openstack.org/";
/// Enough to recognize a value by, in a message.
const MAX_QUOTED_BYTES: usize = 80;
const MAX_UNKNOWN_REPORTED: usize = 5;

/// Octavia's own limits.
type Milliseconds = Number<0, 2_073_600_000>;
type Seconds = Number<0, 2_147_483_647>;
type Retries = Number<1, 10>;

pub struct Annotation<T> {
    pub key: &'static str,
    value: PhantomData<fn() -> T>,
}

/// A row of the reference page.
pub struct Reference {
    pub key: &'static str,
    pub takes: fn() -> String,
    pub default: &'static str,
    pub help: &'static str,
}

macro_rules! ours {
    ($name:literal) => {
        concat!("loadbalancer.openstack.org/", $name)
    };
}

macro_rules! annotations {
    ($($name:ident: $type:ty = $key:expr, $default:literal, $help:literal;)*) => {
        $(pub const $name: Annotation<$type> = Annotation { key: $key, value: PhantomData };)*

        pub const REFERENCE: &[Reference] =
            &[$(Reference { key: $key, takes: <$type>::takes, default: $default, help: $help },)*];
    };
}

annotations! {
    INTERNAL: bool = "service.beta.kubernetes.io/openstack-internal-load-balancer", "false",
        "No floating IP. Can be switched either way.";
    SOURCE_RANGES: Ranges = "service.beta.kubernetes.io/load-balancer-source-ranges", "everyone",
        "Who may connect, when `spec.loadBalancerSourceRanges` is empty.";
    IGNORE_SOURCE_RANGES: bool = ours!("ignore-source-ranges"), "false",
        "Serve everyone where source ranges can't be enforced.";
    CLASS: Option<String> = ours!("class"), "none",
        "A `[LoadBalancerClass]` of cloud.conf. Its floating settings beat the annotations, and so do its VIP subnet and network unless the Service is internal.";
    SUBNET: Option<SubnetId> = ours!("subnet-id"), "cloud.conf's, else a node's subnet",
        "Where the VIP goes. At creation only.";
    NETWORK: Option<NetworkId> = ours!("network-id"), "cloud.conf's",
        "The VIP goes on a subnet of this network that has the Service's family. At creation only.";
    PORT: Option<PortId> = ours!("port-id"), "none",
        "An unused port to be the VIP. At creation only.";
    MEMBER_SUBNET: Option<SubnetId> = ours!("member-subnet-id"), "the class's, cloud.conf's, cloud.conf's `subnet-id`, else the VIP's",
        "The subnet on which nodes are reached.";
    FLOATING_NETWORK: Option<NetworkId> = ours!("floating-network-id"), "cloud.conf's, else found",
        "The external network of a new floating IP.";
    FLOATING_SUBNET: Option<SubnetId> = ours!("floating-subnet-id"), "cloud.conf's",
        "The subnet of a new floating IP.";
    FLOATING_SUBNET_PATTERN: Option<SubnetPattern> = ours!("floating-subnet"), "cloud.conf's",
        "Subnets with a matching name are tried until one has a free address.";
    FLOATING_SUBNET_TAGS: Option<SubnetTags> = ours!("floating-subnet-tags"), "cloud.conf's",
        "Subnets with matching tags are tried until one has a free address.";
    KEEP_FLOATING_IP: bool = ours!("keep-floatingip"), "false",
        "Detach the floating IP where it would be released.";
    HOSTNAME: Option<Hostname> = ours!("hostname"), "none",
        "Published in the status in place of the address.";
    CONNECTION_LIMIT: ConnectionLimit = ours!("connection-limit"), "-1",
        "Connections per listener.";
    TIMEOUT_CLIENT_DATA: Milliseconds = ours!("timeout-client-data"), "50000",
        "Milliseconds that a client may be idle.";
    TIMEOUT_MEMBER_CONNECT: Milliseconds = ours!("timeout-member-connect"), "5000",
        "Milliseconds to connect to a node.";
    TIMEOUT_MEMBER_DATA: Milliseconds = ours!("timeout-member-data"), "50000",
        "Milliseconds that a node may be idle.";
    TIMEOUT_TCP_INSPECT: Milliseconds = ours!("timeout-tcp-inspect"), "0",
        "Milliseconds to wait for content to inspect.";
    METHOD: Option<Algorithm> = ours!("lb-method"), "cloud.conf's, else ROUND_ROBIN (SOURCE_IP_PORT on OVN)",
        "How a node is picked.";
    PROXY_PROTOCOL: Proxy = ours!("proxy-protocol"), "false",
        "Speak the PROXY protocol to nodes, on TCP ports. Not with `x-forwarded-for`.";
    FORWARDED_FOR: bool = ours!("x-forwarded-for"), "false",
        "Serve TCP ports as HTTP and insert `X-Forwarded-For`.";
    TLS_CERTIFICATE: Option<String> = ours!("default-tls-container-ref"), "cloud.conf's",
        "Terminate TLS on TCP ports with this Barbican `containers/` or `secrets/` URL. Empty turns it off.";
    MONITOR: bool = ours!("enable-health-monitor"), "cloud.conf's `create-monitor`",
        "Check the health of nodes.";
    MONITOR_DELAY: Seconds = ours!("health-monitor-delay"), "cloud.conf's",
        "Seconds between checks. Octavia usually wants at least 3 on UDP.";
    MONITOR_TIMEOUT: Seconds = ours!("health-monitor-timeout"), "cloud.conf's",
        "Seconds that a check may take.";
    MONITOR_RETRIES: Retries = ours!("health-monitor-max-retries"), "cloud.conf's",
        "Passed checks before a node is used.";
    MONITOR_RETRIES_DOWN: Retries = ours!("health-monitor-max-retries-down"), "cloud.conf's",
        "Failed checks before a node is avoided.";
    FLAVOR: Option<FlavorId> = ours!("flavor-id"), "cloud.conf's",
        "At creation only. Empty overrides cloud.conf.";
    ZONE: Option<String> = ours!("availability-zone"), "cloud.conf's",
        "Octavia's availability zone. At creation only. Empty overrides cloud.conf.";
    NODE_SELECTOR: NodeSelector = ours!("node-selector"), "cloud.conf's",
        "Only nodes with all these labels are members. Empty overrides cloud.conf.";
    LOAD_BALANCER_TAGS: Tags = ours!("load-balancer-tags"), "none",
        "Added to the load balancer. A tag is never removed.";
    LISTENER_TAGS: Tags = ours!("listener-tags"), "none",
        "Added to the listeners. A tag is never removed.";
    POOL_TAGS: Tags = ours!("pool-tags"), "none",
        "Added to the pools. A tag is never removed.";
    PAUSED: bool = ours!("paused"), "false",
        "Write nothing to OpenStack for this Service, not even to delete.";
    RECREATE_ON_ERROR: bool = ours!("recreate-on-error"), "false",
        "Replace the load balancer if it goes to ERROR, keeping its floating IP.";
    ADOPT: bool = ours!("adopt"), "false",
        "Take the load balancer in `load-balancer-id` from its owner, the same Service in another cluster. Removed once done.";
    ID: Option<LoadBalancerId> = ours!("load-balancer-id"), "written by the controller",
        "Set it on a new Service to share that load balancer.";
    ADDRESS: Option<IpAddr> = ours!("load-balancer-address"), "written by the controller",
        "The Service's address.";
    RECORD: Option<super::record::Record> = ours!("controller-record"), "written by the controller",
        "Whether the Service owns its load balancer, and the settings held at takeover.";
}

/// Stands for a value that couldn't be understood, and has been reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unreadable;

/// What depends on an unreadable setting stays as it is in the cloud.
pub type Setting<T> = Result<T, Unreadable>;

/// Reads one Service's annotations, and collects what is wrong with them.
pub struct Reader<'a> {
    meta: &'a Meta,
    findings: Vec<Finding>,
}

impl<'a> Reader<'a> {
    pub fn new(meta: &'a Meta) -> Self {
        let is_known = |key: &str| REFERENCE.iter().any(|known| known.key == key);
        let unknown =
            meta.annotations.keys().filter(|key| key.starts_with(PREFIX) && !is_known(key));
        Self {
            meta,
            findings: unknown
                .take(MAX_UNKNOWN_REPORTED)
                .map(|key| unknown_annotation(key))
                .collect(),
        }
    }

    /// `fallback` if the annotation isn't there.
    pub fn read<T: Value>(&mut self, annotation: &Annotation<T>, fallback: T) -> Setting<T> {
        match self.meta.annotation(annotation.key) {
            Some(text) => self.parse(&format!("annotation {}", annotation.key), text),
            None => Ok(fallback),
        }
    }

    /// Reads text from anywhere in the Service. `subject` says where.
    pub fn parse<T: Value>(&mut self, subject: &str, text: &str) -> Setting<T> {
        T::parse(text.trim()).ok_or_else(|| {
            let reason = if subject.ends_with(METHOD.key) {
                Reason::InvalidMethod
            } else {
                Reason::InvalidConfiguration
            };
            self.report(reason.because(format!(
                "{subject} is {}; it takes {}",
                quoted(text),
                T::takes()
            )));
            Unreadable
        })
    }

    /// The value, if it is there and valid. Reports nothing.
    pub fn peek<T: Value>(&self, annotation: &Annotation<T>) -> Option<T> {
        T::parse(self.text(annotation)?.trim())
    }

    pub fn text<T>(&self, annotation: &Annotation<T>) -> Option<&'a str> {
        self.meta.annotation(annotation.key)
    }

    /// Reports values that can be read but not used.
    pub fn refuse(&mut self, message: impl Into<String>) -> Unreadable {
        self.report(Reason::InvalidConfiguration.because(message));
        Unreadable
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }
}

pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

fn unknown_annotation(key: &str) -> Finding {
    let name = |key: &'_ str| key.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let similarity = |known: &Reference| {
        strsim::sorensen_dice(&name(key), &name(known.key))
            + strsim::normalized_damerau_levenshtein(&name(key), &name(known.key))
    };
    let nearest = REFERENCE.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let nearest = nearest.map(|known| known.key).unwrap_or_default();
    Reason::UnknownAnnotation
        .because(format!("annotation {key} is unknown and has no effect; the nearest is {nearest}"))
}
