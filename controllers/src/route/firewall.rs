//! Whether the nodes' security groups let pods' packets in. Without that, routes carry nothing.
//!
//! The groups are the operator's, so a missing rule is reported and never added.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    time::Duration,
};

use ipnet::IpNet;
use load_balancer::naming::GROUP_PREFIX;
use openstack_client::{
    NetworkId, Result, SecurityGroupId,
    network::{IngressRule, IpFamily, IpProtocol, Neutron, RemoteGroup, Route, SecurityGroup},
};
use tokio::time::Instant;

use super::{observe::NextHopPorts, wanted::WantedRoutes};

/// How often the rules are read while no node's port changes.
const INTERVAL: Duration = Duration::from_secs(300);
const INTERVAL_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// The rule that a node needs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingRule {
    /// None if the port has no group that could take it.
    pub group: Option<SecurityGroupId>,
    pub range: IpNet,
}

/// The command that adds it.
impl fmt::Display for MissingRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (family, range) = (IpFamily::of(self.range.addr()), self.range);
        let group =
            self.group.as_ref().map_or("<a group that you add to the port>", |it| it.as_str());
        write!(
            f,
            "openstack security group rule create --ingress --ethertype {family} \
             --protocol any --remote-ip {range} {group}"
        )
    }
}

/// What filters the packets of one route.
#[derive(Debug, Clone, PartialEq, Eq)]
struct PortSecurity {
    network: NetworkId,
    groups: BTreeSet<SecurityGroupId>,
    is_secured: bool,
}

type PortSecurityByRoute = BTreeMap<Route, PortSecurity>;
pub(super) type MissingRules = HashMap<Route, MissingRule>;

/// Learns the nodes' groups from the ports that passes read anyway.
#[derive(Default)]
pub(super) struct Firewall {
    filters: PortSecurityByRoute,
    /// None when the rules are to be read at once.
    next_read: Option<Instant>,
}

impl Firewall {
    pub fn observe(&mut self, wanted_routes: &[WantedRoutes], hops: &NextHopPorts) {
        let mut earlier = std::mem::take(&mut self.filters);
        for (node_routes, route) in
            wanted_routes.iter().flat_map(|it| it.routes.iter().map(move |r| (it, r)))
        {
            let known = earlier.remove(route);
            let filter = match hops.get(&route.next_hop) {
                Some(port) => node_routes.owns(port).then(|| PortSecurity {
                    network: port.network_id.clone(),
                    groups: port.security_groups.iter().cloned().collect(),
                    is_secured: port.is_secured(),
                }),
                None => known.clone(),
            };
            if filter != known {
                self.next_read = None;
            }
            self.filters.extend(filter.map(|filter| (*route, filter)));
        }
    }

    pub fn is_due(&self) -> bool {
        self.next_read.is_none_or(|at| at <= Instant::now())
    }

    pub async fn missing_rules(
        &mut self,
        neutron: &Neutron,
        cluster: &[IpNet],
    ) -> Result<MissingRules> {
        let missing = self.read(neutron, cluster).await;
        let interval = if missing.is_ok() { INTERVAL } else { INTERVAL_AFTER_FAILURE };
        self.next_read = Some(Instant::now() + interval);
        missing
    }

    async fn read(&self, neutron: &Neutron, cluster: &[IpNet]) -> Result<MissingRules> {
        if self.filters.is_empty() || !neutron.has_extension("security-group").await? {
            return Ok(MissingRules::new());
        }
        let filters = &self.filters;
        let ids = Vec::from_iter(filters.values().flat_map(|it| it.groups.iter().cloned()));
        let groups = neutron.security_groups(&ids).await?;
        let [on_ovn, elsewhere] = [RemoteGroups::FixedIpsOnly, RemoteGroups::WithAddressPairs]
            .map(|remote| find_missing_rules(filters, &groups, cluster, remote));
        let networks = Vec::from_iter(filters.values().map(|it| it.network.clone()));
        let is_ovn = on_ovn != elsewhere && neutron.looks_like_ovn(&networks).await?;
        Ok(if is_ovn { on_ovn } else { elsewhere })
    }
}

/// Which addresses of its ports a remote group stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RemoteGroups {
    /// As in OVN, where Neutron's default group therefore admits no pod.
    FixedIpsOnly,
    /// As with the Open vSwitch and Linux bridge agents.
    WithAddressPairs,
}

fn find_missing_rules(
    filters: &PortSecurityByRoute,
    groups: &[SecurityGroup],
    cluster: &[IpNet],
    remote: RemoteGroups,
) -> MissingRules {
    let groups: HashMap<_, _> = groups.iter().map(|group| (&group.id, group)).collect();
    let missing_rule = |filter: &PortSecurity, family: IpFamily| {
        // A group that we can't see may admit anything.
        let own: Vec<_> = filter.groups.iter().map(|id| groups.get(id)).collect::<Option<_>>()?;
        let rules = own.iter().flat_map(|group| &group.rules).filter_map(|it| it.ingress.as_ref());
        let rules: Vec<_> =
            rules.filter(|it| *it.ports.start() <= 1 && *it.ports.end() == u16::MAX).collect();
        let (refused, _) = (filters.iter())
            .filter(|(source, _)| IpFamily::of(source.next_hop) == family)
            .find(|(source, its)| !rules_admit(&rules, source.destination, its, remote))?;
        let range = cluster.iter().find(|range| range.contains(&refused.destination));
        // The service controller would remove the rule from a group of its own.
        let group = own.iter().find(|group| !group.name.starts_with(GROUP_PREFIX));
        Some(MissingRule {
            group: group.map(|group| group.id.clone()),
            range: *range.unwrap_or(&refused.destination),
        })
    };
    // Most nodes have the same groups.
    let mut verdicts = HashMap::new();
    let mut missing = MissingRules::new();
    for (route, filter) in filters.iter().filter(|(_, filter)| filter.is_secured) {
        let family = IpFamily::of(route.next_hop);
        let verdict = verdicts
            .entry((&filter.groups, family))
            .or_insert_with(|| missing_rule(filter, family));
        missing.extend(verdict.clone().map(|rule| (*route, rule)));
    }
    missing
}

/// Whether rules for all ports let in TCP and UDP from `range`, which is behind `source`.
fn rules_admit(
    rules: &[&IngressRule],
    range: IpNet,
    source: &PortSecurity,
    remote: RemoteGroups,
) -> bool {
    let covers = |rule: &IngressRule| {
        rule.from.contains(&range)
            && match &rule.remote {
                // An address group isn't read, so it gets the benefit of the doubt.
                None | Some(RemoteGroup::AddressGroup(_)) => true,
                Some(RemoteGroup::SecurityGroup(id)) => {
                    remote == RemoteGroups::WithAddressPairs && source.groups.contains(id)
                }
            }
    };
    [IpProtocol::Tcp, IpProtocol::Udp]
        .into_iter()
        .all(|protocol| rules.iter().any(|rule| rule.opens(protocol, u16::MAX) && covers(rule)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::parse;

    /// Whether a node in the group `nodes` with these rules is reported, on OVN and elsewhere.
    fn is_reported(rules: Value, edit: impl Fn(&mut PortSecurity)) -> [bool; 2] {
        let mut group = json!({"id": "nodes", "security_group_rules": rules});
        for rule in group["security_group_rules"].as_array_mut().unwrap() {
            (rule["id"], rule["direction"]) = (json!("rule"), json!("ingress"));
        }
        let groups = BTreeSet::from(["nodes".parse().unwrap()]);
        let mut filter = PortSecurity { network: "n".parse().unwrap(), groups, is_secured: true };
        edit(&mut filter);
        let route = parse(json!({"destination": "10.244.1.0/24", "nexthop": "10.0.0.5"}));
        let (filters, groups) = (PortSecurityByRoute::from([(route, filter)]), [parse(group)]);
        [RemoteGroups::FixedIpsOnly, RemoteGroups::WithAddressPairs]
            .map(|remote| !find_missing_rules(&filters, &groups, &[], remote).is_empty())
    }

    #[test]
    fn rules_must_admit_tcp_and_udp_from_the_pod_range_to_every_port() {
        let all =
            |protocol| json!({"protocol": protocol, "port_range_min": 1, "port_range_max": 65535});
        for (rules, expected) in [
            (json!([]), [true, true]),
            (json!([{}]), [false, false]),
            (json!([{"ethertype": "IPv6"}]), [true, true]),
            (json!([{"remote_ip_prefix": "10.244.0.0/16"}]), [false, false]),
            (json!([{"remote_ip_prefix": "10.0.0.0/24"}]), [true, true]),
            (json!([all("tcp")]), [true, true]),
            (json!([all("tcp"), all("udp")]), [false, false]),
            (json!([{"remote_group_id": "nodes"}]), [true, false]),
            (json!([{"remote_group_id": "other"}]), [true, true]),
            (json!([{"remote_address_group_id": "pods"}]), [false, false]),
        ] {
            assert_eq!(is_reported(rules.clone(), |_| {}), expected, "{rules}");
        }
    }

    #[test]
    fn a_port_without_security_or_with_a_hidden_group_is_not_reported() {
        assert_eq!(is_reported(json!([]), |it| it.is_secured = false), [false; 2]);
        assert_eq!(is_reported(json!([]), |it| it.groups.extend("hidden".parse())), [false; 2]);
        assert_eq!(is_reported(json!([{}]), |it| it.groups.clear()), [true; 2]);
    }
}
