//! Who gets through to the Service's nodes, worked out as a packet would find it, and who the
//! Service's own text asks for. Neither uses the planner.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use load_balancer::{
    resources::{ListenerPort, LoadBalancerTree},
    spec::Visibility,
    step::Action,
};
use openstack_client::{
    load_balancer::{Listener, Member, Protocol, ProvisioningStatus},
    network::{IpFamily, IpProtocol},
};

use super::{
    listener_port, of,
    world::{World, is_ovn},
};
use crate::service::annotations as a;

/// Inside and outside each range that the tests ask for. None is in the cluster's own subnets.
const CLIENTS: [&str; 8] = [
    "192.0.2.1",
    "192.0.2.200",
    "198.51.100.9",
    "100.64.0.1",
    "2001:db8::1",
    "2001:db8:ffff::1",
    "3fff::1",
    "fd99::1",
];

/// One client's way in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    client: IpAddr,
    /// Through a floating IP or a global IPv6 VIP, as opposed to a private VIP.
    is_public: bool,
    on: ListenerPort,
    is_encrypted: bool,
}

impl World {
    pub fn flows(&self) -> BTreeSet<Flow> {
        let mut flows = BTreeSet::new();
        for tree in self
            .octavia
            .trees
            .iter()
            .filter(|it| !it.load_balancer.provisioning_status.is_deleting_or_deleted())
        {
            for listener in self.own_listeners(tree).filter(|it| it.admin_state_up) {
                let admitted =
                    CLIENTS.map(of).into_iter().filter(|it| self.admits(tree, listener, *it));
                flows.extend(admitted.flat_map(|client| {
                    self.ways_to(tree, client).into_iter().map(move |is_public| Flow {
                        client,
                        is_public,
                        on: ListenerPort::of(listener),
                        is_encrypted: listener.protocol == Protocol::TerminatedHttps,
                    })
                }));
            }
        }
        flows
    }

    /// Whether each address of the client's family is public.
    fn ways_to(&self, tree: &LoadBalancerTree, client: IpAddr) -> Vec<bool> {
        let vip = tree
            .load_balancer
            .vips()
            .map(|(vip, _)| vip)
            .find(|vip| vip.is_ipv4() == client.is_ipv4());
        match (vip, client) {
            (None, _) => vec![],
            (Some(IpAddr::V6(vip)), IpAddr::V6(client)) => {
                vec![!vip.is_unique_local() && !client.is_unique_local()]
            }
            _ if self.floating_ip_on(&tree.load_balancer).is_some() => vec![false, true],
            _ => vec![false],
        }
    }

    fn admits(&self, tree: &LoadBalancerTree, listener: &Listener, client: IpAddr) -> bool {
        let members = tree.pool_of(listener).into_iter().flat_map(|pool| &pool.members);
        let mut members =
            members.filter(|it| !is_ovn(tree) || it.address.is_ipv4() == client.is_ipv4());
        let allowed = &listener.allowed_cidrs;
        let on = ListenerPort::of(listener);
        (allowed.is_empty() || allowed.iter().any(|range| range.contains(&client)))
            && members.any(|member| !is_ovn(tree) || self.node_admits(member, on, client))
    }

    /// OVN keeps the client's address, so the node's groups judge it.
    fn node_admits(&self, member: &Member, on: ListenerPort, client: IpAddr) -> bool {
        let protocol = on.protocol;
        let neutron = &self.neutron;
        neutron.ports.iter().filter(|port| port.has_address(member.address)).any(|port| {
            let groups = neutron.groups.iter().chain([&self.default_group]);
            let groups = groups.filter(|group| port.security_groups.contains(&group.id));
            let mut rules = groups.flat_map(|it| &it.rules).filter_map(|it| it.ingress.as_ref());
            !port.is_secured()
                || rules.any(|rule| {
                    rule.opens(protocol, member.protocol_port)
                        && rule.remote.is_none()
                        && rule.from.contains(&client)
                })
        })
    }

    pub fn asks_to_be_internal(&self) -> bool {
        let annotations = &self.service.meta.annotations;
        self.settings.load_balancer.force_internal == Some(true)
            || self.get(&a::INTERNAL).is_some_and(|text| text != "false")
            || (self.get(&a::INTERNAL).is_none() && annotations.contains_key(MISSPELT_INTERNAL))
    }

    fn asks_for_tls(&self, on: ListenerPort) -> bool {
        let port = self.service.spec.ports.iter().find(|port| listener_port(port) == on);
        let Some(port) = port.filter(|_| on.protocol == IpProtocol::Tcp) else { return false };
        let suffixes = [format!(".{}", port.name), format!(".{}", port.port), String::new()];
        let closest = suffixes.iter().find_map(|suffix| {
            let text = |key| self.service.meta.annotation(&format!("{key}{suffix}"));
            text(a::TLS_SECRET.key).into_iter().chain(text(a::TLS_CERTIFICATE.key)).max()
        });
        closest.is_some_and(|text| !text.is_empty())
    }

    fn has_port(&self, on: ListenerPort) -> bool {
        self.service.spec.ports.iter().any(|it| listener_port(it) == on && it.node_port.is_some())
    }

    fn ignores_ranges(&self) -> bool {
        let is_ignored = self.get(&a::IGNORE_SOURCE_RANGES).is_some()
            || self.settings.load_balancer.ignore_source_ranges;
        is_ignored && (self.has_ovn() || self.version.1 < 12)
    }

    /// None where the ranges can't be read, and whoever they last let in may go on.
    fn is_in_ranges(&self, client: IpAddr) -> Option<bool> {
        let Some(text) = self.get(&a::SOURCE_RANGES) else { return Some(true) };
        let ranges: Vec<IpNet> =
            text.split(',').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        Some(ranges.iter().any(|range| range.contains(&client)))
    }

    /// Whether the flow is one that the Service, or an explicit setting, has asked for.
    fn allows(&self, flow: &Flow, if_unreadable: bool) -> bool {
        let is_admitted =
            self.is_in_ranges(flow.client).unwrap_or(if_unreadable) || self.ignores_ranges();
        let is_opened_on_purpose = flow.client.is_ipv6()
            && (self.get(&a::SOURCE_RANGES).is_some() || self.ignores_ranges());
        is_admitted
            && (!flow.is_public || !self.asks_to_be_internal() || is_opened_on_purpose)
            && (flow.is_encrypted || !self.asks_for_tls(flow.on))
    }
}

pub const MISSPELT_INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-loadbalancer";

/// No step lets anyone in who wasn't in before and isn't asked for. A replacement shuts nobody out.
pub fn check_step(before: &World, step: &Action, after: &World) {
    let old = before.flows();
    if let Action::MoveAddress { .. } = step {
        let (new, mut asked_for) = (after.flows(), old.iter().filter(|it| after.allows(it, false)));
        let is_lost = |flow: &&Flow| !new.contains(flow) && after.has_port(flow.on);
        assert_eq!(
            asked_for.find(|it| is_lost(it) && it.is_encrypted == after.asks_for_tls(it.on)),
            None,
            "{step}: lost"
        );
    }
    let mut new = after.flows().into_iter().filter(|flow| !old.contains(flow));
    assert_eq!(new.find(|flow| !after.allows(flow, true)), None, "{step}: not asked for");
}

/// Returns false if the controller has no way to see to it.
pub fn check_nobody_else_is_in(world: &World) -> bool {
    let trees = &world.octavia.trees;
    // One in ERROR takes no change, and a second one that is in use is left to a person.
    let is_out_of_reach =
        trees.iter().any(|it| it.load_balancer.provisioning_status == ProvisioningStatus::Error)
            || trees.iter().filter(|tree| world.own_listeners(tree).next().is_some()).count() > 1;
    if is_out_of_reach || !world.service.wants_load_balancer() {
        return false;
    }
    assert_eq!(
        world.flows().iter().find(|flow| !world.allows(flow, true)),
        None,
        "it is still let in"
    );
    true
}

/// At the end nobody is in who isn't asked for and, unless the Service is told why not, all are.
pub fn check_end(world: &World) {
    if !check_nobody_else_is_in(world) {
        return;
    }
    let (trees, flows) = (&world.octavia.trees, world.flows());
    let is_ready = world.plan().findings.iter().all(|it| it.reason.is_warning());
    let has_way_to_nodes =
        !world.has_ovn() || world.neutron.groups.iter().any(|it| world.is_ours(&it.id));
    if !is_ready || !has_way_to_nodes {
        return;
    }
    let tree = trees
        .iter()
        .find(|tree| world.get(&a::ID) == Some(tree.load_balancer.id.as_str()))
        .unwrap();
    let served = world.served(tree);
    for client in CLIENTS.map(of).into_iter().filter(|it| served.contains(&IpFamily::of(*it))) {
        for (port, is_public) in world
            .service
            .spec
            .ports
            .iter()
            .zip(world.ways_to(tree, client).pop().into_iter().cycle())
        {
            let on = listener_port(port);
            let flow = Flow { client, is_public, on, is_encrypted: world.asks_for_tls(on) };
            let is_asked_for = world.is_in_ranges(client) == Some(true)
                && world.allows(&flow, false)
                && !(is_public
                    && matches!(
                        world.desired().spec.address.visibility,
                        Visibility::Internal { .. }
                    ));
            let is_in =
                flows.iter().any(|it| (it.client, it.is_public, it.on) == (client, is_public, on));
            assert!(is_in || !is_asked_for, "{flow:?} is asked for, Ready, and kept out");
        }
    }
}
