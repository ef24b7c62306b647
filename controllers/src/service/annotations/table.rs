//! Every Service annotation, declared once with its type, default and help.

use std::{marker::PhantomData, net::IpAddr};

use kube_support::Meta;
use load_balancer::{
    record::Record,
    spec::{AddressKind, Namespaces, SettingNames},
    subnet_filter::{SubnetPattern, SubnetTags},
};
use openstack_client::{
    FlavorId, LoadBalancerId, NetworkId, PortId, SubnetId, load_balancer::Algorithm,
};

use super::{
    node_selector::NodeSelector,
    syntax::Syntax,
    values::{ConnectionLimit, Hostname, Number, Proxy, Ranges, SecretNames, Tags, UrlPath, Value},
};

pub const PREFIX: &str = "loadbalancer.openstack.org/";

/// Octavia's own limits.
type Milliseconds = Number<0, 2_073_600_000>;
type Seconds = Number<0, 2_147_483_647>;
type Retries = Number<1, 10>;
type PortNumber = Number<1, 65_535>;

pub struct Annotation<T> {
    pub key: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Annotation<Option<T>> {
    /// The value, if it is there and valid.
    pub fn on(&self, meta: &Meta) -> Option<T> {
        T::parse(meta.annotation(self.key)?.trim())
    }
}

/// A row of the reference page, and of the admission policy's table.
pub struct AnnotationInfo {
    pub key: &'static str,
    pub takes: fn() -> String,
    pub syntax: fn() -> Syntax,
    /// Whether the text can be read as a value.
    pub accepts: fn(&str) -> bool,
    pub default: &'static str,
    pub help: &'static str,
}

impl AnnotationInfo {
    /// Whether the key can have a port's number or name as a suffix.
    pub fn is_per_port(&self) -> bool {
        PER_PORT.contains(&self.key)
    }
}

macro_rules! ours {
    ($name:literal) => {
        concat!("loadbalancer.openstack.org/", $name)
    };
}

macro_rules! annotations {
    ($($name:ident: $type:ty = $key:expr, $default:literal, $help:literal;)*) => {
        $(pub const $name: Annotation<$type> = Annotation { key: $key, value: PhantomData };)*

        pub const ANNOTATIONS: &[AnnotationInfo] = &[$(AnnotationInfo {
            key: $key,
            takes: <$type>::takes,
            syntax: <$type>::syntax,
            accepts: |text| <$type as Value>::parse(text.trim()).is_some(),
            default: $default,
            help: $help,
        },)*];
    };
}

annotations! {
    INTERNAL: bool = "service.beta.kubernetes.io/openstack-internal-load-balancer", "false",
        "No floating IP. Can be switched either way.";
    SOURCE_RANGES: Ranges = "service.beta.kubernetes.io/load-balancer-source-ranges", "everyone",
        "Who may connect, when `spec.loadBalancerSourceRanges` is empty.";
    IGNORE_SOURCE_RANGES: bool = ours!("ignore-source-ranges"), "cloud.conf's",
        "Serve everyone where source ranges can't be enforced.";
    CLASS: Option<String> = ours!("class"), "none",
        "A `[LoadBalancerClass]` of cloud.conf. Its floating settings beat the annotations, and so do its VIP subnet and network unless the Service is internal.";
    SUBNET: Option<SubnetId> = ours!("subnet-id"), "cloud.conf's, else a node's subnet",
        "Where the VIP goes. A change takes a replacement.";
    NETWORK: Option<NetworkId> = ours!("network-id"), "cloud.conf's",
        "The VIP goes on a subnet of this network that has the Service's family. A change takes a replacement.";
    PORT: Option<PortId> = ours!("port-id"), "none",
        "An unused port to be the VIP. A change takes a replacement.";
    MEMBER_SUBNET: Option<SubnetId> = ours!("member-subnet-id"), "the class's, cloud.conf's, a `subnet-id`, else each node's own",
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
    INGRESS_HOSTNAME: bool = ours!("enable-ingress-hostname"), "cloud.conf's",
        "With the PROXY protocol, publish the address as a host name under `ingress-hostname-suffix`.";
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
        "Speak the PROXY protocol to nodes, on TCP ports. Not with `x-forwarded-*`.";
    FORWARDED_FOR: bool = ours!("x-forwarded-for"), "false",
        "Serve TCP ports as HTTP and insert `X-Forwarded-For`.";
    FORWARDED_PORT: Option<bool> = ours!("x-forwarded-port"), "the header is left as it is",
        "Serve TCP ports as HTTP and insert `X-Forwarded-Port`.";
    FORWARDED_PROTO: Option<bool> = ours!("x-forwarded-proto"), "the header is left as it is",
        "Serve TCP ports as HTTP and insert `X-Forwarded-Proto`.";
    TLS_SECRET: SecretNames = ours!("tls-secret"), "none",
        "Terminate TLS on TCP ports with the first of these `kubernetes.io/tls` Secrets, and the others by SNI. Empty turns it off.";
    TLS_CERTIFICATE: Option<String> = ours!("default-tls-container-ref"), "cloud.conf's",
        "Terminate TLS on TCP ports with this Barbican `containers/` or `secrets/` URL. Empty turns it off.";
    MONITOR: bool = ours!("enable-health-monitor"), "cloud.conf's `create-monitor`, else true for `externalTrafficPolicy: Local` or a subset of the nodes",
        "Check the health of nodes.";
    MONITOR_PATH: Option<UrlPath> = ours!("health-monitor-http-path"), "none",
        "Check TCP ports with a GET of this path, which must answer 200. Turns the monitor on.";
    MONITOR_DELAY: Seconds = ours!("health-monitor-delay"), "cloud.conf's",
        "Seconds between checks. Octavia usually wants at least 3 on UDP.";
    MONITOR_TIMEOUT: Seconds = ours!("health-monitor-timeout"), "cloud.conf's",
        "Seconds that a check may take.";
    MONITOR_RETRIES: Retries = ours!("health-monitor-max-retries"), "cloud.conf's",
        "Passed checks before a node is used.";
    MONITOR_RETRIES_DOWN: Retries = ours!("health-monitor-max-retries-down"), "cloud.conf's",
        "Failed checks before a node is avoided.";
    METRICS: bool = ours!("metrics-enable"), "false",
        "Serve Octavia's own Prometheus metrics on the load balancer's address.";
    METRICS_PORT: PortNumber = ours!("metrics-port"), "9100",
        "The port of those metrics.";
    METRICS_RANGES: Ranges = ours!("metrics-allow-cidrs"), "the source ranges, if internal",
        "Who may read those metrics. Required on a public address.";
    PROVIDER: Option<String> = ours!("lb-provider"), "cloud.conf's",
        "Octavia's provider, such as `amphora` or `ovn`. A change takes a replacement.";
    FLAVOR: Option<FlavorId> = ours!("flavor-id"), "cloud.conf's",
        "Another takes a replacement. Empty overrides cloud.conf.";
    ZONE: Option<String> = ours!("availability-zone"), "cloud.conf's",
        "Octavia's availability zone. Another takes a replacement. Empty overrides cloud.conf.";
    NODE_SELECTOR: NodeSelector = ours!("node-selector"), "cloud.conf's",
        "Only nodes with all these labels are members. Empty overrides cloud.conf.";
    NODE_ADDRESS_TYPE: AddressKind = ours!("node-address-type"), "InternalIP",
        "The kind of address at which nodes are reached, where they have one.";
    LOAD_BALANCER_TAGS: Tags = ours!("load-balancer-tags"), "none",
        "Added to the load balancer. A tag is never removed.";
    LISTENER_TAGS: Tags = ours!("listener-tags"), "none",
        "Added to the listeners. A tag is never removed.";
    POOL_TAGS: Tags = ours!("pool-tags"), "none",
        "Added to the pools. A tag is never removed.";
    PAUSED: bool = ours!("paused"), "false",
        "Write nothing to OpenStack for this Service, not even to delete.";
    RECREATE_ON_ERROR: bool = ours!("recreate-on-error"), "false",
        "Replace the load balancer if it goes to ERROR, keeping its address.";
    ALLOW_REPLACEMENT: bool = ours!("allow-replacement"), "false",
        "Replace the load balancer behind its floating IP when its provider, flavor, zone or VIP placement changes, or it goes to ERROR. Open connections reset.";
    SHARE_WITH: Option<Namespaces> = ours!("share-with-namespaces"), "only its own",
        "Services of these namespaces may join this Service's load balancer. Those that have joined stay.";
    ADOPT: bool = ours!("adopt"), "false",
        "Take the load balancer in `load-balancer-id` from its owner, the same Service in another cluster. Removed once done.";
    ID: Option<LoadBalancerId> = ours!("load-balancer-id"), "written by the controller",
        "Set it on a new Service to share that load balancer.";
    ADDRESS: Option<IpAddr> = ours!("load-balancer-address"), "written by the controller",
        "The Service's address.";
    RECORD: Option<Record> = ours!("controller-record"), "written by the controller",
        "What neither the Service nor the cloud can tell later, such as the settings held at takeover.";
}

const PER_PORT: &[&str] = &[
    CONNECTION_LIMIT.key,
    TIMEOUT_CLIENT_DATA.key,
    TIMEOUT_MEMBER_CONNECT.key,
    TIMEOUT_MEMBER_DATA.key,
    TIMEOUT_TCP_INSPECT.key,
    METHOD.key,
    PROXY_PROTOCOL.key,
    FORWARDED_FOR.key,
    FORWARDED_PORT.key,
    FORWARDED_PROTO.key,
    TLS_SECRET.key,
    TLS_CERTIFICATE.key,
    MONITOR.key,
    MONITOR_PATH.key,
    MONITOR_DELAY.key,
    MONITOR_TIMEOUT.key,
    MONITOR_RETRIES.key,
    MONITOR_RETRIES_DOWN.key,
    LISTENER_TAGS.key,
    POOL_TAGS.key,
];

/// Without one of these, a Service may be public, unencrypted, on a wider network, or lose its
/// address. A near miss of one therefore counts as a value that can't be read.
pub const SAFEGUARDS: &[&str] = &[
    INTERNAL.key,
    SOURCE_RANGES.key,
    METRICS_RANGES.key,
    TLS_SECRET.key,
    TLS_CERTIFICATE.key,
    KEEP_FLOATING_IP.key,
    CLASS.key,
    SUBNET.key,
    NETWORK.key,
    PORT.key,
    FLOATING_NETWORK.key,
    FLOATING_SUBNET.key,
    FLOATING_SUBNET_PATTERN.key,
    FLOATING_SUBNET_TAGS.key,
];

/// The annotation that a key is, and the port that its suffix names.
pub fn split(key: &str) -> Option<(&'static AnnotationInfo, Option<&str>)> {
    ANNOTATIONS.iter().find_map(|known| match key.strip_prefix(known.key)? {
        "" => Some((known, None)),
        rest => Some((known, Some(rest.strip_prefix('.').filter(|port| !port.is_empty())?))),
    })
}

/// The annotations that the controller writes.
pub const WRITTEN_BY_US: [&str; 3] = [ID.key, ADDRESS.key, RECORD.key];

pub const SETTING_NAMES: SettingNames = SettingNames {
    id: ID.key,
    address: ADDRESS.key,
    adopt: ADOPT.key,
    share_with: SHARE_WITH.key,
    internal: INTERNAL.key,
    source_ranges: SOURCE_RANGES.key,
    ignore_source_ranges: IGNORE_SOURCE_RANGES.key,
    tls_secret: TLS_SECRET.key,
    algorithm: METHOD.key,
    provider: PROVIDER.key,
    monitor: MONITOR.key,
    metrics: METRICS.key,
    metrics_ranges: METRICS_RANGES.key,
    recreate_on_error: RECREATE_ON_ERROR.key,
    allow_replacement: ALLOW_REPLACEMENT.key,
};
