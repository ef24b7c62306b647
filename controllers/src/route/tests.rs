use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use openstack_client::network::{AddressPair, Port, Route};
use proptest::prelude::*;
use serde_json::json;

use super::{
    observe::NextHopPorts,
    ownership::{RouteOwnership, RouteTags},
    plan::plan,
    preview,
    wanted::{self, WantedRoutes},
};
use crate::{
    cluster::{AddressType, ConditionStatus, Node, NodeAddress, NodeCondition, REGION_LABEL},
    fixtures::{self, parse, seeded},
    regions::RegionNames,
};

/// A cluster, a router and the ports on its subnets.
#[derive(Debug, Clone, Default, PartialEq)]
struct World {
    nodes: Vec<Arc<Node>>,
    routes: Vec<Route>,
    ports: Vec<Port>,
    has_unreadable_nodes: bool,
}

fn cluster_ranges() -> [IpNet; 2] {
    ["10.244.0.0/16", "fd00::/48"].map(|range| range.parse().unwrap())
}

fn wanted_routes(nodes: &[Arc<Node>], existing: &[Route]) -> Vec<WantedRoutes> {
    wanted::wanted_routes(
        nodes,
        existing,
        &RegionNames { home: Some("one".into()), further: Vec::new() },
    )
}

/// Nodes and ports are all of one server, unless a test says otherwise.
fn node(name: &str, ranges: &[&str], addresses: &[&str]) -> Node {
    let internal = |ip: &&str| NodeAddress { kind: AddressType::InternalIp, address: (*ip).into() };
    let available = NodeCondition { status: ConditionStatus::False, ..NodeCondition::default() };
    Node {
        pod_cidrs: ranges.iter().map(|range| range.parse().unwrap()).collect(),
        addresses: addresses.iter().map(internal).collect(),
        network_unavailable: Some(available),
        provider_id: Some("openstack:///vm".into()),
        ..fixtures::node(name)
    }
}

fn route(destination: &str, next_hop: &str) -> Route {
    Route { destination: destination.parse().unwrap(), next_hop: next_hop.parse().unwrap() }
}

fn port(id: &str, addresses: &[&str], pairs: &[&str]) -> Port {
    parse(json!({
        "id": id, "device_id": "vm", "network_id": "n", "mac_address": "fa:16:3e:00:00:01",
        "fixed_ips": Vec::from_iter(addresses.iter().map(|ip| json!({"subnet_id": "s", "ip_address": ip}))),
        "allowed_address_pairs": Vec::from_iter(pairs.iter().map(|ip| json!({"ip_address": ip}))),
    }))
}

impl World {
    fn new<const N: usize>(nodes: [Node; N], routes: &[Route], ports: &[Port]) -> Self {
        Self {
            nodes: nodes.map(Arc::new).into(),
            routes: routes.into(),
            ports: ports.into(),
            ..Self::default()
        }
    }

    fn route_ownership(&self) -> RouteOwnership {
        RouteOwnership {
            tags: Some(RouteTags::new("us")),
            servers: self.nodes.iter().filter_map(|node| wanted::server_of(node)).collect(),
            has_unreadable_nodes: self.has_unreadable_nodes,
            ..RouteOwnership::default()
        }
    }

    fn hops(&self) -> NextHopPorts {
        let each = |port: &Port| {
            Vec::from_iter(port.fixed_ips.iter().map(|f| (f.ip_address, port.clone())))
        };
        self.ports.iter().flat_map(each).collect()
    }

    fn printed_plan(&self) -> String {
        let (wanted_routes, hops) = (wanted_routes(&self.nodes, &self.routes), self.hops());
        let plan =
            plan(&wanted_routes, &self.routes, &hops, &cluster_ranges(), &self.route_ownership());
        let removals = plan.removals.iter().map(preview::of_removal);
        let mut text = String::new();
        for preview in removals.chain(plan.nodes.iter().map(preview::of_node)) {
            let changes = preview.changes.into_iter().map(|change| change.description);
            let changes = changes.filter(|change| !change.starts_with("add tag"));
            text.extend(
                changes.chain(preview.error).map(|line| format!("{}: {line}\n", preview.name)),
            );
        }
        text
    }

    fn after_a_pass(&self) -> Self {
        let (wanted_routes, hops) = (wanted_routes(&self.nodes, &self.routes), self.hops());
        let plan =
            plan(&wanted_routes, &self.routes, &hops, &cluster_ranges(), &self.route_ownership());
        let mut next = self.clone();
        for removal in &plan.removals {
            next.routes.retain(|route| *route != removal.route);
            if let Some(port) = removal.pair {
                next.pairs(port)
                    .retain(|pair| pair.ip_address != removal.route.destination.to_string());
            }
        }
        for node in &plan.nodes {
            next.routes.extend(&node.routes);
            for (route, port) in &node.pairs {
                next.pairs(port).push(AddressPair {
                    ip_address: route.destination.to_string(),
                    mac_address: None,
                });
            }
        }
        next
    }

    fn pairs(&mut self, port: &Port) -> &mut Vec<AddressPair> {
        let port = self.ports.iter_mut().find(|other| other.id == port.id).unwrap();
        port.allowed_address_pairs.get_or_insert_default()
    }
}

#[test]
fn a_dual_stack_node_gets_both_ranges_on_its_one_port() {
    let addresses = ["10.0.0.5", "2001:db8::5"];
    let node = node("a", &["10.244.1.0/24", "fd00:0:0:1::/64"], &addresses);
    let world = World::new(
        [Node { network_unavailable: None, ..node }],
        &[],
        &[port("p", &addresses, &[])],
    );
    insta::assert_snapshot!(world.printed_plan(), @"
    a: add route 10.244.1.0/24 via 10.0.0.5
    a: add route fd00:0:0:1::/64 via 2001:db8::5
    a: add address pair 10.244.1.0/24 to port p
    a: add address pair fd00:0:0:1::/64 to port p
    a: set NetworkUnavailable to False
    ");
}

#[test]
fn a_range_that_goes_to_a_new_node_leaves_the_old_port() {
    let range = "10.244.1.0/24";
    let world = World::new(
        [node("new", &[range], &["10.0.0.6"])],
        &[route(range, "10.0.0.5"), route("10.0.0.0/8", "10.0.0.5")],
        &[port("old", &["10.0.0.5"], &[range, "10.0.0.0/8"]), port("new", &["10.0.0.6"], &[])],
    );
    insta::assert_snapshot!(world.printed_plan(), @"
    10.244.1.0/24: remove address pair 10.244.1.0/24 from port old
    10.244.1.0/24: remove route 10.244.1.0/24 via 10.0.0.5
    new: add route 10.244.1.0/24 via 10.0.0.6
    new: add address pair 10.244.1.0/24 to port new
    ");
}

#[test]
fn a_pair_stays_when_its_route_moves_within_the_port() {
    let range = "10.244.1.0/24";
    let world = World::new(
        [node("a", &[range], &["10.0.0.6"])],
        &[route(range, "10.0.0.5")],
        &[port("p", &["10.0.0.5", "10.0.0.6"], &[range])],
    );
    insta::assert_snapshot!(world.printed_plan(), @"
    10.244.1.0/24: remove route 10.244.1.0/24 via 10.0.0.5
    a: add route 10.244.1.0/24 via 10.0.0.6
    ");
}

#[test]
fn a_working_route_survives_reordered_or_missing_addresses() {
    let range = "10.244.1.0/24";
    let ports = [port("p", &["10.0.0.5"], &[range]), port("q", &["10.0.0.6"], &[])];
    for addresses in [&["10.0.0.6", "10.0.0.5"][..], &[]] {
        let world =
            World::new([node("a", &[range], addresses)], &[route(range, "10.0.0.5")], &ports);
        assert_eq!(world.after_a_pass(), world);
    }
}

#[test]
fn a_ready_node_wins_a_range_that_two_nodes_have() {
    let range = "10.244.1.0/24";
    let ready = Node { ready: ConditionStatus::True, ..node("new", &[range], &["10.0.0.6"]) };
    let world = World::new(
        [node("gone", &[range], &["10.0.0.5"]), ready],
        &[route(range, "10.0.0.5")],
        &[port("new", &["10.0.0.6"], &[])],
    );
    assert_eq!(world.after_a_pass().routes, [route(range, "10.0.0.6")]);
    assert!(
        world.printed_plan().contains("gone: no route to 10.244.1.0/24: node new has the same")
    );
}

#[test]
fn a_strangers_port_at_a_nodes_old_address_is_not_touched() {
    let node = node("a", &["10.244.1.0/24"], &["10.0.0.5"]);
    let node = Node { provider_id: Some("openstack:///deleted".into()), ..node };
    let world = World::new([node], &[], &[port("stranger", &["10.0.0.5"], &[])]);
    assert_eq!(world.after_a_pass(), world);
}

#[test]
fn a_port_that_filters_nothing_or_knows_no_pairs_gets_none() {
    let plain = port("p", &["10.0.0.5"], &[]);
    let unsecured = Port { port_security_enabled: Some(false), ..plain.clone() };
    for port in [unsecured, Port { allowed_address_pairs: None, ..plain }] {
        let world = World::new([node("a", &["10.244.1.0/24"], &["10.0.0.5"])], &[], &[port]);
        assert_eq!(world.printed_plan(), "a: add route 10.244.1.0/24 via 10.0.0.5\n");
    }
}

#[test]
fn another_providers_node_elsewhere_is_passed_over_quietly() {
    let node = node("a", &["10.244.1.0/24"], &["192.0.2.1"]);
    let node = Node { provider_id: Some("static://a".into()), ..node };
    assert_eq!(World::new([node], &[], &[]).printed_plan(), "");
}

#[test]
fn another_regions_node_is_passed_over_quietly() {
    let mut labelled = node("a", &["10.244.1.0/24"], &["192.0.2.1"]);
    let named = Node { provider_id: Some("openstack://two/vm".into()), ..labelled.clone() };
    labelled.labels.set(REGION_LABEL, "two");
    for node in [named, labelled] {
        assert_eq!(World::new([node], &[], &[]).printed_plan(), "");
    }
}

#[test]
fn a_node_without_our_provider_id_needs_the_system_uuid_of_the_ports_server() {
    for provider_id in [Some("k3s://a"), None] {
        for (uuid, is_routed) in [(Some("VM"), true), (Some("other"), false), (None, false)] {
            let node = Node {
                provider_id: provider_id.map(Into::into),
                system_uuid: uuid.map(Into::into),
                ..node("a", &["10.244.1.0/24"], &["10.0.0.5"])
            };
            let world = World::new([node], &[], &[port("p", &["10.0.0.5"], &[])]);
            assert_eq!(world.after_a_pass() != world, is_routed, "{provider_id:?} {uuid:?}");
        }
    }
}

#[test]
fn a_route_that_cannot_be_replaced_stays_while_it_reaches_the_nodes_server() {
    let range = "10.244.1.0/24";
    let mut world = World::new(
        [node("a", &[range], &["192.0.2.1"])],
        &[route(range, "10.0.0.5")],
        &[port("p", &["10.0.0.5"], &[range])],
    );
    assert_eq!(world.after_a_pass(), world);
    assert!(world.printed_plan().contains("no port with the address 192.0.2.1"));

    let unlisted = World { ports: Vec::new(), ..world.clone() };
    assert_eq!(unlisted.after_a_pass(), unlisted);

    world.ports[0] = elsewhere(world.ports[0].clone(), "us", range);
    assert_eq!(world.after_a_pass().routes, []);
}

/// The port of a server that is no node, to which `cluster` has routed `range`.
fn elsewhere(port: Port, cluster: &str, range: &str) -> Port {
    let tags = vec![RouteTags::new(cluster).of(range.parse().unwrap())];
    Port { device_id: "elsewhere".into(), tags, ..port }
}

#[test]
fn a_route_to_a_live_server_goes_only_with_our_tag_for_that_range() {
    let (range, other) = ("10.244.1.0/24", "10.244.2.0/24");
    for (cluster, tagged, goes) in
        [("us", range, true), ("us", other, false), ("them", range, false)]
    {
        let port = elsewhere(port("p", &["10.0.0.5"], &[range]), cluster, tagged);
        let world = World::new([], &[route(range, "10.0.0.5")], &[port]);
        assert_eq!(world.after_a_pass() != world, goes, "{cluster} {tagged}");
    }
}

#[test]
fn an_untagged_route_goes_with_its_server_and_one_to_a_virtual_ip_stays() {
    let range = "10.244.1.0/24";
    let unbound = |pairs| Port { device_id: String::new(), ..port("p", &["10.0.0.5"], pairs) };
    let pair = [range];
    for (ports, goes) in [(vec![], true), (vec![unbound(&pair)], true), (vec![unbound(&[])], false)]
    {
        let world = World::new([], &[route(range, "10.0.0.5")], &ports);
        assert_eq!(world.after_a_pass().routes.is_empty(), goes, "{ports:?}");
    }
}

#[test]
fn a_route_that_was_seen_leading_to_its_node_stays_ours_when_the_address_is_reused() {
    let (range, ports) = ("10.244.1.0/24", [port("p", &["10.0.0.5"], &[])]);
    let routes = [route(range, "10.0.0.5")];
    let world = World::new([node("a", &[range], &["10.0.0.5"])], &routes, &ports);
    let mut route_ownership = RouteOwnership::default();
    route_ownership.remember(&wanted_routes(&world.nodes, &routes), &routes, &world.hops());
    let reused = Port { device_id: "stranger".into(), ..ports[0].clone() };
    assert!(route_ownership.may_remove(&routes[0], Some(&reused)));

    route_ownership.remember(&[], &[], &NextHopPorts::new());
    assert!(!route_ownership.may_remove(&routes[0], Some(&reused)));
}

#[test]
fn no_route_is_added_beside_a_strangers_even_outside_the_clusters_range() {
    for range in ["10.244.1.0/24", "192.168.1.0/24"] {
        let theirs = elsewhere(port("theirs", &["10.0.0.9"], &[range]), "them", range);
        let world = World::new(
            [node("a", &[range], &["10.0.0.5"])],
            &[route(range, "10.0.0.9")],
            &[port("p", &["10.0.0.5"], &[]), theirs],
        );
        assert_eq!(world.after_a_pass(), world);
        assert!(world.printed_plan().contains("a route to that range via 10.0.0.9"));
    }
}

#[test]
fn a_route_that_may_be_an_unreadable_nodes_stays() {
    let range = "10.244.1.0/24";
    let port = elsewhere(port("p", &["10.0.0.5"], &[range]), "us", range);
    let world = World::new([], &[route(range, "10.0.0.5")], &[port]);
    let world = World { has_unreadable_nodes: true, ..world };
    assert_eq!(world.after_a_pass(), world);
}

#[test]
fn the_stored_tag_is_stable() {
    let (tags, range) = (RouteTags::new("us"), "fd00:0:0:1::/64".parse().unwrap());
    assert_eq!(tags.of(range), "kube_route_79adb2a2fce5_fd00:0:0:1::_64");
    let port = Port { tags: vec!["mine".into(), tags.of(range)], ..port("p", &[], &[]) };
    assert_eq!(tags.ranges_on(&port), [range]);
}

#[test]
fn a_wider_route_stays_even_if_it_begins_in_the_clusters_range() {
    let routes = ["10.244.0.0/14", "fd00::/32"].map(|range| route(range, "10.0.0.5"));
    let world = World::new([], &routes, &[]);
    assert_eq!(world.after_a_pass(), world);
}

const RANGE: &str = "10\\.244\\.[1-4]\\.0/24";
const ANY_RANGE: &str = "10\\.244\\.[1-4]\\.0/24|10\\.0\\.0\\.0/8|192\\.168\\.0\\.0/24";
const ADDRESS: &str = "10\\.0\\.0\\.[1-6]";

prop_compose! {
    fn any_world()(
        nodes in prop::collection::vec((RANGE, prop::collection::vec(ADDRESS, 0..3), any::<bool>()), 0..5),
        routes in prop::collection::btree_set((ANY_RANGE, ADDRESS), 0..6),
        ports in prop::collection::btree_map(ADDRESS, prop::collection::btree_set(ANY_RANGE, 0..3), 0..7),
    ) -> World {
        let nodes = nodes.iter().enumerate().map(|(n, (range, addresses, ready))| {
            let ready = if *ready { ConditionStatus::True } else { ConditionStatus::Unknown };
            let addresses = Vec::from_iter(addresses.iter().map(String::as_str));
            Arc::new(Node { ready, ..node(&n.to_string(), &[range], &addresses) })
        });
        let ports = ports.iter().enumerate().map(|(n, (address, pairs))| {
            port(&n.to_string(), &[address], &Vec::from_iter(pairs.iter().map(String::as_str)))
        });
        let routes = routes.iter().map(|(range, hop)| route(range, hop));
        World { nodes: nodes.collect(), routes: routes.collect(), ports: ports.collect(), ..World::default() }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn passes_converge_on_one_complete_route_for_each_range(world in any_world()) {
        // A range that two nodes have may change hands once, when its holder can't be routed to.
        let settled = world.after_a_pass().after_a_pass();
        prop_assert_eq!(&settled.after_a_pass(), &settled);

        let hops = settled.hops();
        for wanted in wanted_routes(&settled.nodes, &settled.routes).iter().flat_map(|node_routes| &node_routes.routes) {
            if let Some(port) = hops.get(&wanted.next_hop) {
                let same_range = settled.routes.iter().filter(|r| r.destination == wanted.destination);
                prop_assert_eq!(Vec::from_iter(same_range), [wanted]);
                prop_assert!(port.allows(wanted.destination));
            }
        }
    }

    #[test]
    fn nothing_is_removed_but_our_routes_and_their_own_pairs(world in any_world()) {
        let next = world.after_a_pass();
        let removed: BTreeSet<(IpNet, IpAddr)> = (world.routes.iter())
            .filter(|route| !next.routes.contains(route))
            .map(|route| (route.destination, route.next_hop))
            .collect();
        prop_assert!(removed.iter().all(|(range, _)| cluster_ranges()[0].contains(range)));
        for (before, after) in world.ports.iter().zip(&next.ports) {
            for pair in before.allowed_address_pairs.iter().flatten() {
                let range = pair.ip_address.parse().unwrap();
                prop_assert!(after.allows(range) || removed.contains(&(range, before.fixed_ips[0].ip_address)));
            }
        }
    }
}
