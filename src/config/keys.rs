//! The controller manager's keys, declared once. The reference page is tested against them.

use std::time::Duration;

use cloud_config::{
    keys,
    keys::{GLOBAL, METADATA, RATE_LIMIT},
    schema::{self, Declaration},
    value::{List, Parsed},
};
use controllers::service::settings::NodeSelector;
use load_balancer::subnet_filter::{SubnetPattern, SubnetTags};
use openstack_client::{FlavorId, NetworkId, RouterId, SubnetId, load_balancer::Algorithm};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Section {
    Global,
    Networking,
    Node,
    Route,
    Metadata,
    LoadBalancer,
    LoadBalancerClass,
    RateLimit,
}

impl schema::Section for Section {
    const ALL: &[Self] = &[
        Self::Global,
        Self::Networking,
        Self::Node,
        Self::Route,
        Self::Metadata,
        Self::LoadBalancer,
        Self::LoadBalancerClass,
        Self::RateLimit,
    ];
    const GLOBAL: Self = Self::Global;
    const METADATA: Self = Self::Metadata;
    const RATE_LIMIT: Self = Self::RateLimit;
    const FOREIGN: &[&str] = &["BlockStorage"];

    fn name(self) -> &'static str {
        match self {
            Self::Global => "Global",
            Self::Networking => "Networking",
            Self::Node => "Node",
            Self::Route => "Route",
            Self::Metadata => "Metadata",
            Self::LoadBalancer => "LoadBalancer",
            Self::LoadBalancerClass => "LoadBalancerClass",
            Self::RateLimit => "RateLimit",
        }
    }

    fn groups(self) -> &'static [&'static [Declaration]] {
        match self {
            Self::Global => &[GLOBAL],
            Self::Networking => &[NETWORKING],
            Self::Node => &[NODE],
            Self::Route => &[ROUTE],
            Self::Metadata => &[METADATA],
            Self::LoadBalancer => &[LOAD_BALANCER, PLACEMENT],
            Self::LoadBalancerClass => &[PLACEMENT],
            Self::RateLimit => &[RATE_LIMIT],
        }
    }

    fn needs_name(self) -> bool {
        self == Self::LoadBalancerClass
    }
}

keys! {
    NETWORKING {
        /// Leave IPv6 addresses out of Nodes.
        IPV6_DISABLED: bool = "ipv6-support-disabled", default "false";
        /// A network whose addresses are ExternalIP.
        PUBLIC_NETWORKS: List = "public-network-name";
        /// A network whose addresses are InternalIP. With any, other networks are left out.
        INTERNAL_NETWORKS: List = "internal-network-name";
        /// Comma-separated ranges. A Node's addresses are sorted by the first that holds them.
        SORT_ORDER: String = "address-sort-order";
    }

    NODE {
        /// Delete a Node that is not Ready once its server is gone.
        DELETE_MISSING: bool = "delete-missing", default "true";
        /// Taint a Node `out-of-service` once its server has been shut down this long, so that its
        /// pods and volumes move. `0` is never.
        OUT_OF_SERVICE_AFTER: Duration = "out-of-service-after", default "0";
    }

    ROUTE {
        /// The router that gets a route to each Node's pods. Without it there are no routes.
        ROUTER_ID: RouterId = "router-id";
    }

    LOAD_BALANCER {
        /// `false` leaves all Services to another implementation.
        ENABLED: bool = "enabled", default "true";
        /// Serve the Services with this spec.loadBalancerClass, in place of those that have none.
        LOAD_BALANCER_CLASS: String = "load-balancer-class";
        /// Octavia's provider. Without it, `amphora` where the cloud has that. Empty is the
        /// cloud's default.
        PROVIDER: String = "lb-provider";
        /// `ROUND_ROBIN`, `LEAST_CONNECTIONS`, `SOURCE_IP` or `SOURCE_IP_PORT`. Without it, the
        /// first, or on OVN the last.
        METHOD: Parsed<Algorithm> = "lb-method";
        /// Only `v2`.
        VERSION: String = "lb-version", default "v2";
        /// The Octavia flavor of new load balancers.
        FLAVOR_ID: FlavorId = "flavor-id";
        /// The Octavia availability zone of new load balancers.
        AVAILABILITY_ZONE: String = "availability-zone";
        /// Only Nodes with all these labels are members: `key=value` or `key`, comma-separated.
        NODE_SELECTOR: Parsed<NodeSelector> = "node-selector";
        /// Make every Service internal, whatever its annotations say. Only `false` undoes that.
        INTERNAL: bool = "internal-lb";
        /// Serve everyone where a Service's source ranges, or the limits on an internal Service's
        /// global IPv6 address, can't be enforced.
        IGNORE_SOURCE_RANGES: bool = "ignore-source-ranges", default "false";
        /// Give each pool a health monitor. If unset, only a Service with
        /// `externalTrafficPolicy: Local` or a subset of the nodes gets one.
        CREATE_MONITOR: bool = "create-monitor";
        /// The time between a monitor's probes.
        MONITOR_DELAY: Duration = "monitor-delay", default "5s";
        /// How long a probe may take.
        MONITOR_TIMEOUT: Duration = "monitor-timeout", default "3s";
        /// Good probes before a member is up.
        MONITOR_MAX_RETRIES: u32 = "monitor-max-retries", default "1";
        /// Failed probes before a member is down.
        MONITOR_MAX_RETRIES_DOWN: u32 = "monitor-max-retries-down", default "3";
        /// Open each Service's node ports with a security group of its own. Only `false` deletes
        /// those.
        MANAGE_SECURITY_GROUPS: bool = "manage-security-groups";
        /// The certificate with which listeners terminate TLS. Only the empty value undoes that.
        TLS_CONTAINER_REF: String = "default-tls-container-ref";
        /// `barbican`, where a certificate is looked up before use, or `external`.
        CONTAINER_STORE: String = "container-store", default "barbican";
        /// How many Services may share a load balancer.
        MAX_SHARED: usize = "max-shared-lb", default "2";
        /// The members of all of a Service's pools together. Beyond it, a `Cluster` Service uses a subset of the nodes. `0` is no limit.
        MAX_MEMBERS: usize = "max-members", default "300";
        /// How long a replaced load balancer is kept, so that the move can be undone.
        REPLACEMENT_KEEP_PERIOD: Duration = "replacement-keep-period", default "1m";
        /// With the PROXY protocol, publish `<address>.<suffix>` in place of the address.
        ENABLE_INGRESS_HOSTNAME: bool = "enable-ingress-hostname", default "false";
        /// That suffix.
        INGRESS_HOSTNAME_SUFFIX: String = "ingress-hostname-suffix", default "nip.io";
        /// Delete a load balancer and its parts in one request.
        CASCADE_DELETE: bool = "cascade-delete", default "true";
        /// Create parts and members one request at a time, for providers that need it.
        SERIAL_CALLS: bool = "provider-requires-serial-api-calls", default "false";
        /// How often each load balancer is checked for drift. `0` is never.
        RESYNC_PERIOD: Duration = "resync-period", default "5m";
    }

    PLACEMENT {
        /// The subnet of the VIP. Without it or a network, the Nodes' subnet.
        SUBNET_ID: SubnetId = "subnet-id";
        /// The network of the VIP.
        NETWORK_ID: NetworkId = "network-id";
        /// The subnet on which the load balancer reaches the Nodes.
        MEMBER_SUBNET_ID: SubnetId = "member-subnet-id";
        /// The external network of floating IPs. Without it, one is looked for.
        FLOATING_NETWORK_ID: NetworkId = "floating-network-id";
        /// The subnet of floating IPs.
        FLOATING_SUBNET_ID: SubnetId = "floating-subnet-id";
        /// Subnets of floating IPs, by name, glob or `~regex`. A leading `!` negates.
        FLOATING_SUBNET: Parsed<SubnetPattern> = "floating-subnet";
        /// Subnets of floating IPs, by tag: `a,b` either, `&a,b` both, `!a,b` not both, `!&a,b`
        /// neither.
        FLOATING_SUBNET_TAGS: Parsed<SubnetTags> = "floating-subnet-tags";
    }

}
