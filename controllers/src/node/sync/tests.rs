use std::{num::NonZeroUsize, time::Duration};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    addresses::AddressError,
    observe::{Interface, ServerDetails},
    plan::{Plan, Step, plan},
};
use crate::{
    cluster::{
        AddressType, Node, NodeAddress, PROJECT_ANNOTATION, PROVIDED_NODE_IP, REGION_ANNOTATION,
        UNINITIALIZED_TAINT,
    },
    fixtures::{node, parse, seeded, taint},
    node::partition::RegionRole,
    settings::{Networking, NodeSettings},
};

fn new_node() -> Node {
    let hostname = NodeAddress { kind: AddressType::Hostname, address: "kubelet".into() };
    Node { taints: vec![taint(UNINITIALIZED_TAINT)], addresses: vec![hostname], ..node("n") }
}

fn with_node_ip(mut node: Node, text: &str) -> Node {
    node.meta.annotations.insert(PROVIDED_NODE_IP.into(), text.into());
    node
}

fn nic(network: &str, addresses: &[&str]) -> Interface {
    let fixed: Vec<Value> =
        addresses.iter().map(|ip| json!({"subnet_id": "s", "ip_address": ip})).collect();
    let port =
        json!({"id": network, "network_id": network, "status": "ACTIVE", "fixed_ips": fixed});
    let network_name = Some(network.to_owned());
    Interface { port: parse(port), is_subport: false, network_name, floating: Vec::new() }
}

/// Nova knows of the first `known` interfaces, in that order.
fn details(interfaces: Vec<Interface>, known: usize) -> ServerDetails {
    let mut server: openstack_client::compute::Server = parse(json!({
        "id": "server", "tenant_id": "project", "hostId": "host", "flavor": {"id": "42"},
        "OS-EXT-AZ:availability_zone": "Zone A",
    }));
    for nic in interfaces.iter().take(known) {
        let fixed = nic.port.fixed_ips.iter().map(|fixed| json!({"addr": fixed.ip_address}));
        let floating =
            nic.floating.iter().map(|ip| json!({"addr": ip, "OS-EXT-IPS:type": "floating"}));
        server.networks.push((nic.port.id.to_string(), fixed.chain(floating).map(parse).collect()));
    }
    ServerDetails { server, interfaces, flavor_name: Some("m1.small".into()) }
}

/// The boot NIC is on the network whose name sorts last.
fn two_nics(known: usize) -> ServerDetails {
    let mut primary = nic("zeta", &["10.0.0.5", "2001:db8::5"]);
    primary.floating.push([203, 0, 113, 5].into());
    details(vec![primary, nic("alpha", &["10.1.0.5"])], known)
}

fn settings(networking: Networking) -> NodeSettings {
    NodeSettings {
        regional: true,
        networking,
        refresh_period: Duration::MAX,
        concurrency: NonZeroUsize::MIN,
        refresh_concurrency: NonZeroUsize::MIN,
    }
}

fn plan_with(node: &Node, details: &ServerDetails, networking: Networking) -> Plan {
    plan(node, details, &settings(networking), Some("RegionOne"), RegionRole::Only)
}

fn after(node: &Node, plan: Plan) -> Node {
    let mut node = node.clone();
    for step in plan.steps {
        match step {
            Step::SetAddresses(addresses) => node.addresses = addresses,
            Step::SetProviderId(id) => node.provider_id = Some(id.to_string()),
            Step::SetLabel(key, value) => node.labels.set(key, &value),
            Step::RecordProject(id) => {
                node.meta.annotations.insert(PROJECT_ANNOTATION.into(), id.to_string());
            }
            Step::RecordRegion(name) => {
                node.meta.annotations.insert(REGION_ANNOTATION.into(), name);
            }
            Step::RemoveTaint => node.taints.clear(),
        }
    }
    node
}

fn synced(node: &Node, details: &ServerDetails) -> Node {
    after(node, plan_with(node, details, Networking::default()))
}

fn addresses(node: &Node, details: &ServerDetails, networking: Networking) -> String {
    let addresses = after(node, plan_with(node, details, networking)).addresses;
    Step::SetAddresses(addresses).to_string().replace("set addresses: ", "")
}

fn printed(plan: &Plan) -> String {
    plan.steps.iter().map(|step| format!("{step}\n")).collect()
}

#[test]
fn a_new_node_gets_everything_before_its_taint_goes() {
    insta::assert_snapshot!(printed(&plan_with(&new_node(), &two_nics(2), Networking::default())), @"
    set addresses: internal 10.0.0.5, internal 2001:db8::5, internal 10.1.0.5, external 203.0.113.5, name kubelet
    set provider ID openstack://RegionOne/server
    set label node.kubernetes.io/instance-type=m1.small
    set label beta.kubernetes.io/instance-type=m1.small
    set label topology.kubernetes.io/zone=Zone-A
    set label failure-domain.beta.kubernetes.io/zone=Zone-A
    set label topology.kubernetes.io/region=RegionOne
    set label failure-domain.beta.kubernetes.io/region=RegionOne
    set label topology.openstack.org/host-id=host
    set annotation node.openstack.org/project-id=project
    remove taint node.cloudprovider.kubernetes.io/uninitialized
    ");
}

#[test]
fn among_several_regions_each_is_recorded_and_a_further_one_is_in_the_provider_id() {
    let settings = NodeSettings { regional: false, ..settings(Networking::default()) };
    for (role, id, recorded) in [
        (RegionRole::Only, "openstack:///server", None),
        (RegionRole::Home, "openstack:///server", Some("r")),
        (RegionRole::Further, "openstack://r/server", Some("r")),
    ] {
        let planned = |node: &Node| plan(node, &two_nics(2), &settings, Some("r"), role);
        let node = after(&new_node(), planned(&new_node()));
        assert_eq!(node.provider_id.as_deref(), Some(id));
        assert_eq!(node.meta.annotation(REGION_ANNOTATION), recorded);
        assert_eq!(planned(&node), Plan::default());
    }
}

#[test]
fn after_initialization_only_the_host_label_follows_the_server() {
    let mut moved = two_nics(2);
    let node = synced(&new_node(), &moved);
    (moved.server.host_id, moved.server.zone) = ("other".into(), "other".into());
    moved.flavor_name = Some("other".into());
    insta::assert_snapshot!(printed(&plan_with(&node, &moved, Networking::default())), @"set label topology.openstack.org/host-id=other");
}

#[test]
fn a_flavor_without_a_usable_name_is_labelled_by_its_id() {
    for flavor_name in [None, Some("4 cores".to_owned())] {
        let node = synced(&new_node(), &ServerDetails { flavor_name, ..two_nics(2) });
        assert_eq!(node.labels.get("node.kubernetes.io/instance-type"), Some("42"));
    }
}

#[test]
fn networking_settings_decide_types_and_order_even_while_nova_lags() {
    let names = |name: &str| vec![name.to_owned()];
    let ranges = ["10.1.0.0/16", "2001:db8::/32"].map(|range| range.parse().unwrap());
    for (networking, expected) in [
        (
            Networking { ipv6_disabled: true, ..Networking::default() },
            "internal 10.0.0.5, internal 10.1.0.5, external 203.0.113.5, name kubelet",
        ),
        (
            Networking { public_networks: names("alpha"), ..Networking::default() },
            "internal 10.0.0.5, internal 2001:db8::5, external 10.1.0.5, external 203.0.113.5, name kubelet",
        ),
        (
            Networking { internal_networks: names("alpha"), ..Networking::default() },
            "internal 10.1.0.5, external 203.0.113.5, name kubelet",
        ),
        (
            Networking { sort_order: ranges.into(), ..Networking::default() },
            "internal 10.1.0.5, internal 2001:db8::5, internal 10.0.0.5, external 203.0.113.5, name kubelet",
        ),
    ] {
        for known in [2, 1] {
            assert_eq!(addresses(&new_node(), &two_nics(known), networking.clone()), expected);
        }
    }
}

#[test]
fn access_addresses_the_hostname_and_subports_are_listed() {
    let subport = Interface { is_subport: true, ..nic("vlan", &["10.9.0.5"]) };
    let mut details = details(vec![nic("net", &["10.0.0.5"]), subport], 1);
    details.server.access_ipv4 = Some([192, 0, 2, 1].into());
    details.server.metadata.hostname = Some("from-nova".into());
    assert_eq!(
        addresses(&new_node(), &details, Networking::default()),
        "internal 10.0.0.5, internal 10.9.0.5, external 192.0.2.1, name from-nova"
    );
}

#[test]
fn provided_addresses_come_first_and_alone_of_their_type() {
    let node = with_node_ip(new_node(), "2001:DB8::5, 10.1.0.5");
    assert_eq!(
        addresses(&node, &two_nics(2), Networking::default()),
        "internal 2001:db8::5, internal 10.1.0.5, external 203.0.113.5, name kubelet"
    );
}

#[test]
fn a_node_whose_addresses_are_in_doubt_keeps_its_taint() {
    for node_ip in ["10.9.9.9", "10.0.0.5,10.1.0.5", "nonsense", "10.0.0.5,"] {
        let plan =
            plan_with(&with_node_ip(new_node(), node_ip), &two_nics(2), Networking::default());
        assert!(plan.steps.is_empty() && plan.blocked.is_some(), "{node_ip}: {plan:?}");
    }
    let plan = plan_with(&new_node(), &details(Vec::new(), 0), Networking::default());
    assert_eq!(plan, Plan { steps: Vec::new(), blocked: Some(AddressError::NoAddress) });
}

#[test]
fn addresses_stay_when_the_ports_go_down_or_vanish() {
    let mut stopped = two_nics(2);
    let node = synced(&new_node(), &stopped);
    stopped.interfaces.iter_mut().for_each(|nic| nic.port.status = Default::default());
    assert_eq!(synced(&node, &stopped), node);
    assert_eq!(synced(&node, &details(Vec::new(), 0)), node);
}

#[test]
fn only_replacing_a_first_address_interrupts_traffic() {
    let node = synced(&new_node(), &two_nics(2));
    let without = |gone: &str| {
        Step::SetAddresses(node.addresses.iter().filter(|a| a.address != gone).cloned().collect())
    };
    assert!(without("10.0.0.5").interrupts_traffic(&node));
    assert!(!without("10.1.0.5").interrupts_traffic(&node));
}

prop_compose! {
    fn any_machine()(
        nics in prop::collection::vec(any::<[bool; 4]>(), 1..5),
        known in 0..5_usize,
    ) -> ServerDetails {
        let build = |(n, [dual_stack, down, floating, is_subport]): (u8, [bool; 4])| {
            let addresses = [format!("10.{n}.0.5"), format!("2001:db8:{n}::5")];
            let addresses: Vec<_> = addresses.iter().map(String::as_str).take(1 + usize::from(dual_stack)).collect();
            let mut nic = Interface { is_subport, ..nic(&format!("net-{}", n * 3 % 5), &addresses) };
            nic.floating.extend(floating.then_some(std::net::IpAddr::from([203, 0, 113, n])));
            if down {
                nic.port.status = Default::default();
            }
            nic
        };
        details((1..).zip(nics).map(build).collect(), known)
    }
}

prop_compose! {
    fn any_networking()(
        ipv6_disabled: bool,
        public_networks in prop::collection::vec("net-[0-4]", 0..2),
        internal_networks in prop::collection::vec("net-[0-4]", 0..3),
        ranges in prop::collection::vec("10\\.[1-4]\\.0\\.0/16|2001:db8::/32", 0..3),
    ) -> Networking {
        let sort_order = ranges.iter().map(|range| range.parse().unwrap()).collect();
        Networking { ipv6_disabled, public_networks, internal_networks, sort_order }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn one_plan_is_enough_from_any_earlier_state(
        earlier in prop::option::of(any_machine()),
        details in any_machine(),
        networking in any_networking(),
        node_ip in "|10\\.1\\.0\\.5",
    ) {
        let node = with_node_ip(new_node(), &node_ip);
        let node = earlier.map_or(node.clone(), |earlier| synced(&node, &earlier));
        let node = after(&node, plan_with(&node, &details, networking.clone()));
        prop_assert_eq!(plan_with(&node, &details, networking).steps, []);
    }

    #[test]
    fn the_order_of_ports_changes_nothing(details in any_machine(), networking in any_networking()) {
        let mut reversed = details.clone();
        reversed.interfaces.reverse();
        let node = new_node();
        prop_assert_eq!(plan_with(&node, &details, networking.clone()), plan_with(&node, &reversed, networking));
    }

    #[test]
    fn a_first_address_that_still_exists_stays_first(earlier in any_machine(), details in any_machine()) {
        let node = synced(&new_node(), &earlier);
        let later = synced(&node, &details);
        if let Some(first) = node.addresses.first().filter(|_| node.taints.is_empty()) {
            prop_assert!(later.addresses[0] == *first || !later.addresses.contains(first));
        }
    }
}
