//! Every key of cloud.conf, declared once. The reference page's tables are tested against this.

use std::{marker::PhantomData, num::NonZeroU32, path::PathBuf, time::Duration};

use controllers::service::settings::{Algorithm, NodeSelector, SubnetPattern, SubnetTags};
use openstack_client::{FlavorId, NetworkId, RouterId, SubnetId, config::Interface};
use secrecy::SecretString;
use url::Url;

use super::value::{FromText, Kind, List};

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

impl Section {
    pub const ALL: [Self; 8] = [
        Self::Global,
        Self::Networking,
        Self::Node,
        Self::Route,
        Self::Metadata,
        Self::LoadBalancer,
        Self::LoadBalancerClass,
        Self::RateLimit,
    ];

    pub fn name(self) -> &'static str {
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

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|section| section.name().eq_ignore_ascii_case(name))
    }

    pub fn keys(self) -> impl Iterator<Item = &'static Declaration> {
        let groups: &[&[Declaration]] = match self {
            Self::Global => &[GLOBAL],
            Self::Networking => &[NETWORKING],
            Self::Node => &[NODE],
            Self::Route => &[ROUTE],
            Self::Metadata => &[METADATA],
            Self::LoadBalancer => &[LOAD_BALANCER, PLACEMENT],
            Self::LoadBalancerClass => &[PLACEMENT],
            Self::RateLimit => &[RATE_LIMIT],
        };
        groups.iter().copied().flatten()
    }

    pub fn key(self, name: &str) -> Option<&'static Declaration> {
        self.keys().find(|key| key.name.eq_ignore_ascii_case(name))
    }
}

/// Sections and keys of other programs that share the file, or that upstream has retired.
pub(super) const FOREIGN_SECTIONS: [&str; 1] = ["BlockStorage"];
pub(super) const FOREIGN_KEYS: [&str; 4] =
    ["use-octavia", "secret-name", "secret-namespace", "kubeconfig-path"];

#[derive(Debug, Clone, Copy)]
pub(super) struct Declaration {
    pub name: &'static str,
    pub kind: Kind,
    /// As it would be written in the file.
    pub default: Option<&'static str>,
    /// Its names in clouds.yaml, best first.
    pub yaml: &'static [&'static str],
    /// Its environment variables, best first.
    pub variables: &'static [&'static str],
    #[cfg(test)]
    pub help: &'static str,
}

/// A key whose value is a `T`.
pub(super) struct Key<T>(pub Declaration, PhantomData<T>);

macro_rules! keys {
    ($($group:ident {$(
        $(#[doc = $help:literal])+
        $key:ident: $type:ty = $name:literal
        $(, default $default:literal)? $(, yaml $yaml:tt, env $variables:tt)?;
    )+})+) => {$(
        $(
            $(#[doc = $help])+
            pub(super) const $key: Key<$type> = Key(
                Declaration {
                    name: $name,
                    kind: <$type>::KIND,
                    default: keys!(@first $(Some($default),)? None),
                    yaml: keys!(@first $(&$yaml,)? &[]),
                    variables: keys!(@first $(&$variables,)? &[]),
                    #[cfg(test)]
                    help: concat!($($help),+),
                },
                PhantomData,
            );
        )+
        pub(super) const $group: &[Declaration] = &[$($key.0),+];
    )+};
    (@first $first:expr $(, $other:expr)?) => { $first };
}

keys! {
    GLOBAL {
        /// Keystone, with or without `/v3`. Required.
        AUTH_URL: Url = "auth-url", yaml ["auth_url"], env ["OS_AUTH_URL"];
        /// The region whose endpoints are used. Needed if the catalog has several.
        REGION: String = "region", yaml ["region_name"], env ["OS_REGION_NAME"];
        /// Another region that has nodes. Needs `region`, which keeps the load balancers and routes.
        REGIONS: List = "regions";
        /// Which of the catalog's endpoints are used: `public`, `internal` or `admin`.
        ENDPOINT_TYPE: Interface = "os-endpoint-type", default "public",
            yaml ["endpoint_type", "interface"], env ["OS_INTERFACE", "OS_ENDPOINT_TYPE"];
        /// An application credential, by ID.
        CREDENTIAL_ID: String = "application-credential-id",
            yaml ["application_credential_id"], env ["OS_APPLICATION_CREDENTIAL_ID"];
        /// An application credential, by name. Needs its user too.
        CREDENTIAL_NAME: String = "application-credential-name",
            yaml ["application_credential_name"], env ["OS_APPLICATION_CREDENTIAL_NAME"];
        /// The application credential's secret.
        CREDENTIAL_SECRET: SecretString = "application-credential-secret",
            yaml ["application_credential_secret"], env ["OS_APPLICATION_CREDENTIAL_SECRET"];
        /// The user, by ID.
        USER_ID: String = "user-id", yaml ["user_id"], env ["OS_USER_ID"];
        /// The user, by name.
        USERNAME: String = "username", yaml ["username"], env ["OS_USERNAME"];
        /// The user's password.
        PASSWORD: SecretString = "password", yaml ["password"], env ["OS_PASSWORD"];
        /// A Keystone token. It can't be renewed, so it suits only short runs.
        TOKEN: SecretString = "token", yaml ["token"], env ["OS_TOKEN", "OS_AUTH_TOKEN"];
        /// The project, by ID.
        TENANT_ID: String = "tenant-id",
            yaml ["project_id", "tenant_id"], env ["OS_PROJECT_ID", "OS_TENANT_ID"];
        /// The project, by name.
        TENANT_NAME: String = "tenant-name",
            yaml ["project_name", "tenant_name"], env ["OS_PROJECT_NAME", "OS_TENANT_NAME"];
        /// The domain of the user and the project, by ID, where they have none of their own.
        DOMAIN_ID: String = "domain-id", yaml ["domain_id"], env ["OS_DOMAIN_ID"];
        /// The same, by name.
        DOMAIN_NAME: String = "domain-name", default "Default",
            yaml ["domain_name"], env ["OS_DOMAIN_NAME"];
        /// The user's domain, by ID.
        USER_DOMAIN_ID: String = "user-domain-id",
            yaml ["user_domain_id"], env ["OS_USER_DOMAIN_ID"];
        /// The user's domain, by name.
        USER_DOMAIN_NAME: String = "user-domain-name",
            yaml ["user_domain_name"], env ["OS_USER_DOMAIN_NAME"];
        /// The project's domain, by ID.
        TENANT_DOMAIN_ID: String = "tenant-domain-id",
            yaml ["project_domain_id"], env ["OS_PROJECT_DOMAIN_ID"];
        /// The project's domain, by name.
        TENANT_DOMAIN_NAME: String = "tenant-domain-name",
            yaml ["project_domain_name"], env ["OS_PROJECT_DOMAIN_NAME"];
        /// A Keystone trust, which takes the place of the project.
        TRUST_ID: String = "trust-id", yaml ["trust_id"], env ["OS_TRUST_ID"];
        /// With a trust, used in place of `user-id`.
        TRUSTEE_ID: String = "trustee-id";
        /// With a trust, used in place of `password`.
        TRUSTEE_PASSWORD: SecretString = "trustee-password";
        /// PEM certificates to trust, in place of the system's.
        CA_FILE: PathBuf = "ca-file", yaml ["cacert"], env ["OS_CACERT"];
        /// A PEM client certificate, with its chain.
        CERT_FILE: PathBuf = "cert-file", yaml ["cert"], env ["OS_CERT"];
        /// The client certificate's PEM key, unless `cert-file` holds it.
        KEY_FILE: PathBuf = "key-file", yaml ["key"], env ["OS_KEY"];
        /// Exactly `true` turns certificate checks off. No other spelling does.
        TLS_INSECURE: String = "tls-insecure", default "false";
        /// Fill what this section leaves unset from clouds.yaml.
        USE_CLOUDS: bool = "use-clouds", default "false";
        /// Where clouds.yaml is.
        CLOUDS_FILE: PathBuf = "clouds-file";
        /// The entry of clouds.yaml. Naming one implies `use-clouds`.
        CLOUD: String = "cloud";
    }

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

    METADATA {
        /// The deadline of each OpenStack request.
        REQUEST_TIMEOUT: Duration = "request-timeout", default "60s";
        /// No effect: the controller reads neither the metadata service nor a config drive.
        SEARCH_ORDER: String = "search-order";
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
        METHOD: Algorithm = "lb-method";
        /// Only `v2`.
        VERSION: String = "lb-version", default "v2";
        /// The Octavia flavor of new load balancers.
        FLAVOR_ID: FlavorId = "flavor-id";
        /// The Octavia availability zone of new load balancers.
        AVAILABILITY_ZONE: String = "availability-zone";
        /// Only Nodes with all these labels are members: `key=value` or `key`, comma-separated.
        NODE_SELECTOR: NodeSelector = "node-selector";
        /// Make every Service internal, whatever its annotations say. Only `false` undoes that.
        INTERNAL: bool = "internal-lb";
        /// Serve everyone where a Service's source ranges, or the limits on an internal Service's
        /// global IPv6 address, can't be enforced.
        IGNORE_SOURCE_RANGES: bool = "ignore-source-ranges", default "false";
        /// Give each pool a health monitor. If unset, only `externalTrafficPolicy: Local` gets one.
        CREATE_MONITOR: bool = "create-monitor";
        /// The time between a monitor's probes.
        MONITOR_DELAY: Duration = "monitor-delay", default "5s";
        /// How long a probe may take.
        MONITOR_TIMEOUT: Duration = "monitor-timeout", default "3s";
        /// Good probes before a member is up.
        MONITOR_MAX_RETRIES: u32 = "monitor-max-retries", default "1";
        /// Failed probes before a member is down.
        MONITOR_MAX_RETRIES_DOWN: u32 = "monitor-max-retries-down", default "3";
        /// Open each Service's node ports with a security group of its own. Only `false` deletes those.
        MANAGE_SECURITY_GROUPS: bool = "manage-security-groups";
        /// The certificate with which listeners terminate TLS. Only the empty value undoes that.
        TLS_CONTAINER_REF: String = "default-tls-container-ref";
        /// `barbican`, where a certificate is looked up before use, or `external`.
        CONTAINER_STORE: String = "container-store", default "barbican";
        /// How many Services may share a load balancer.
        MAX_SHARED: usize = "max-shared-lb", default "2";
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
        FLOATING_SUBNET: SubnetPattern = "floating-subnet";
        /// Subnets of floating IPs, by tag: `a,b` either, `&a,b` both, `!a,b` not both, `!&a,b`
        /// neither.
        FLOATING_SUBNET_TAGS: SubnetTags = "floating-subnet-tags";
    }

    RATE_LIMIT {
        /// The most requests in flight to one service.
        CONCURRENCY: NonZeroU32 = "concurrency", default "10";
        /// The most requests a second to one service.
        REQUESTS_PER_SECOND: NonZeroU32 = "requests-per-second", default "100";
    }
}
