//! What a provider can do, at a version of Octavia's API.

use openstack_client::{
    load_balancer::{Algorithm, ApiVersion},
    network::IpProtocol,
};

use crate::spec::ProviderChoice;

const AMPHORA: &str = "amphora";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    pub tags: bool,
    pub additive_batches: bool,
    pub flavors: bool,
    pub zones: bool,
    pub timeouts: bool,
    pub connection_limit: bool,
    pub allowed_cidrs: bool,
    /// Whether a request for a whole load balancer may have `allowed_cidrs`.
    pub populated_cidrs: bool,
    pub metrics: bool,
    pub session_persistence: bool,
    /// HTTP, TLS and the PROXY protocol.
    pub http: bool,
    pub http_monitors_on_udp: bool,
    sctp_monitors: bool,
    backup_members: bool,
    /// Whether members see the client's address, so that their security groups can filter by it.
    pub keeps_client_address: bool,
    pub changes_algorithm: bool,
    pub usual_algorithm: Algorithm,
    algorithms: &'static [Algorithm],
    /// Whether every write makes a proxy reload its configuration.
    pub reloads_on_write: bool,
    /// Whether naming a member's subnet gives the load balancer a port or an address on it.
    pub plugs_member_subnets: bool,
    /// Whether all the monitors of a subnet probe from one port, which the first of them makes.
    pub shares_monitor_port: bool,
    /// Whether a monitored member gets traffic only while the provider keeps a probe for its address.
    /// A new monitor makes the probes, and a member's removal deletes the one for its address.
    pub probes_by_address: bool,
    /// Whether that removal also deletes a probe that other pools of the protocol need.
    pub pools_share_probes: bool,
    /// Whether a member that was shown OFFLINE gets no traffic until it is written again.
    pub drops_offline_members: bool,
    /// Whether the VIP's port is leaked when a request for a whole load balancer is refused.
    pub leaks_port_on_refusal: bool,
    /// Whether an update of a pool gets stuck unless it has `admin_state_up`.
    pub pool_updates_need_admin_state: bool,
    /// Set if a newer version would have all that is missing.
    limiting_version: Option<ApiVersion>,
}

impl Capabilities {
    /// Any provider but OVN is taken to be like amphora.
    pub fn new(version: ApiVersion, provider: &str) -> Self {
        use Algorithm::{LeastConnections, RoundRobin, SourceIp, SourceIpPort};
        let is_proxy = provider != "ovn";
        let since = |first| is_proxy && version >= first;
        Self {
            tags: version >= ApiVersion::TAGS,
            additive_batches: version >= ApiVersion::ADDITIVE_BATCHES,
            flavors: since(ApiVersion::FLAVORS),
            zones: since(ApiVersion::ZONES),
            timeouts: since(ApiVersion::TIMEOUTS),
            connection_limit: is_proxy,
            allowed_cidrs: since(ApiVersion::ALLOWED_CIDRS),
            populated_cidrs: since(ApiVersion::POPULATED_CIDRS),
            metrics: since(ApiVersion::PROMETHEUS),
            session_persistence: is_proxy || version >= ApiVersion::OVN_PERSISTENCE,
            http: is_proxy,
            http_monitors_on_udp: since(ApiVersion::HTTP_MONITORS_ON_UDP),
            sctp_monitors: is_proxy,
            // A provider that ignores the field would send its backup members traffic.
            backup_members: is_same_provider(provider, AMPHORA)
                && version >= ApiVersion::BACKUP_MEMBERS,
            keeps_client_address: !is_proxy,
            changes_algorithm: is_proxy,
            usual_algorithm: if is_proxy { RoundRobin } else { SourceIpPort },
            algorithms: if is_proxy {
                &[RoundRobin, LeastConnections, SourceIp]
            } else {
                &[SourceIpPort, SourceIp]
            },
            reloads_on_write: is_proxy,
            plugs_member_subnets: is_proxy,
            shares_monitor_port: !is_proxy,
            probes_by_address: !is_proxy,
            pools_share_probes: !is_proxy && version < ApiVersion::OVN_PROBES_BY_POOL,
            drops_offline_members: !is_proxy,
            leaks_port_on_refusal: !is_proxy,
            pool_updates_need_admin_state: !is_proxy,
            limiting_version: is_proxy.then_some(version),
        }
    }

    pub fn supports_monitor(self, protocol: IpProtocol) -> bool {
        protocol != IpProtocol::Sctp || self.sctp_monitors
    }

    pub fn http_monitor(self, protocol: IpProtocol) -> bool {
        if protocol == IpProtocol::Tcp { self.http } else { self.http_monitors_on_udp }
    }

    /// Whether a pool's `backup` members get traffic only while all the others are down. A UDP check
    /// takes silence for health, so it can't tell.
    pub fn supports_backup_members(self, protocol: IpProtocol) -> bool {
        self.backup_members && protocol == IpProtocol::Tcp
    }

    pub fn balances_by(self, algorithm: Algorithm) -> bool {
        self.algorithms.contains(&algorithm)
    }

    /// Whether we refuse the algorithm ourselves, because the provider's refusal would leak a port.
    pub fn rejects_algorithm(self, algorithm: Algorithm) -> bool {
        self.leaks_port_on_refusal && !self.balances_by(algorithm)
    }

    /// Says why a feature that is false here is missing.
    pub fn why_missing(self) -> String {
        match self.limiting_version {
            None => "the OVN provider has none".to_owned(),
            Some(version) => format!("Octavia's API {version} is too old for it"),
        }
    }
}

/// Amphora has three names, and a load balancer shows any of them.
pub fn is_same_provider(one: &str, other: &str) -> bool {
    let is_amphora = |name| matches!(name, AMPHORA | "amphorav2" | "octavia");
    one == other || (is_amphora(one) && is_amphora(other))
}

/// The provider of a new load balancer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Provider<'a> {
    /// With none, the request leaves the choice to the cloud.
    pub asked: Option<&'a str>,
    /// None if the cloud's default can't be known.
    pub expected: Option<&'a str>,
}

impl<'a> Provider<'a> {
    /// `offered` is empty if Octavia doesn't list its providers.
    pub fn choose(choice: &'a ProviderChoice, offered: &'a [String]) -> Self {
        let named = |name| Self { asked: Some(name), expected: Some(name) };
        match (choice, offered) {
            (ProviderChoice::Named(name), _) => named(name),
            (ProviderChoice::Unset, _) if named(AMPHORA).is_among(offered) => named(AMPHORA),
            (_, [only]) => Self { asked: None, expected: Some(only) },
            _ => Self { asked: None, expected: None },
        }
    }

    /// Whether Octavia would accept the request, as far as its list tells.
    pub fn is_among(self, offered: &[String]) -> bool {
        offered.is_empty() || self.asked.is_none_or(|name| offered.iter().any(|it| it == name))
    }
}
