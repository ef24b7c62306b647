//! Members follow a `Local` Service's pods, and are a subset of a large cluster's nodes.

use std::{num::NonZeroUsize, sync::Arc};

use load_balancer::{
    finding::Reason,
    step::{Action, Change},
};
use openstack_client::network::{IpFamily, IpProtocol};

use super::{
    closing::{RANGE, on_ovn},
    of,
    scenarios::reasons,
    world::World,
};
use crate::{
    cluster::ConditionStatus,
    service::{
        annotations as a,
        backends::{PodLocations, PodState},
    },
};

/// Each pool's members by their nodes' numbers, with the backup ones in brackets.
fn pools(world: &mut World) -> Vec<String> {
    world.converge();
    let of_pool = |members: &[openstack_client::load_balancer::Member]| {
        let mut members = members.to_vec();
        members.sort_by_key(|it| it.address);
        let names = members.iter().map(|it| (it.name.trim_start_matches("node-"), it.backup));
        names.map(|(name, backup)| if backup { format!("[{name}]") } else { name.into() }).collect()
    };
    world.tree().unwrap().pools.iter().map(|pool| of_pool(&pool.members)).collect()
}

fn place_pods(world: &mut World, pods: &[(u8, PodState)]) {
    let pods = pods.iter().map(|(node, state)| (format!("node-{node}"), *state));
    world.endpoints = PodLocations::Known(Arc::new(pods.collect()));
}

fn local_on_tcp_and_udp() -> World {
    let mut world = World::new();
    world.make_local();
    world.admit("10.0.0.0/8", None);
    world.add_port(53, IpProtocol::Udp);
    world.add_node(3);
    world
}

#[test]
fn only_an_amphoras_tcp_pools_have_the_nodes_without_a_pod_as_backups() {
    let mut amphora = local_on_tcp_and_udp();
    place_pods(&mut amphora, &[(2, PodState::Ready)]);
    let mut ovn = amphora.clone();
    ovn.use_ovn();
    assert_eq!([pools(&mut amphora), pools(&mut ovn)], [["[1]2[3]", "2"], ["2", "2"]]);

    for world in [&mut amphora, &mut ovn] {
        world.add_node(4);
        place_pods(world, &[(2, PodState::Terminating), (3, PodState::Ready)]);
    }
    assert_eq!([pools(&mut amphora), pools(&mut ovn)], [["[1][2]3[4]", "3"], ["3", "3"]]);
    assert_eq!([reasons(&amphora), reasons(&ovn)], [[]; 2]);
}

#[test]
fn members_stay_while_no_pod_is_left_and_all_nodes_return_once_pods_cannot_be_watched() {
    let mut world = local_on_tcp_and_udp();
    world.use_ovn();
    place_pods(&mut world, &[(2, PodState::Ready)]);
    world.converge();

    place_pods(&mut world, &[]);
    assert_eq!(world.converge(), []);
    world.endpoints = PodLocations::NotWatched;
    assert_eq!(pools(&mut world), ["123"; 2]);
}

#[test]
fn members_and_backups_stay_until_the_endpoints_have_been_read() {
    let mut world = local_on_tcp_and_udp();
    place_pods(&mut world, &[(2, PodState::Ready)]);
    world.converge();
    world.endpoints = PodLocations::NotReadYet;
    assert_eq!(world.converge(), []);
}

#[test]
fn pods_that_move_keep_a_pool_within_the_limit_and_their_last_node_as_a_backup() {
    let mut world = World::new();
    world.make_local();
    world.admit("10.0.0.0/8", None);
    world.config().max_members = NonZeroUsize::new(3);
    (3..=9).for_each(|number| world.add_node(number));
    for node in 2..=9 {
        place_pods(&mut world, &[(node - 1, PodState::Terminating), (node, PodState::Ready)]);
        let pool = pools(&mut world).remove(0);
        let is_right =
            pool.contains(&format!("[{}]{node}", node - 1)) && pool.matches('[').count() == 2;
        assert!(is_right, "{pool}");
    }
}

#[test]
fn a_new_node_joins_once_it_is_ready() {
    let mut world = World::new();
    world.converge();
    world.add_node(3);
    world.nodes.iter_mut().skip(1).for_each(|node| node.ready = ConditionStatus::False);
    assert_eq!(pools(&mut world), ["12"]);
    world.nodes[2].ready = ConditionStatus::True;
    assert_eq!(pools(&mut world), ["123"]);
}

#[test]
fn beyond_the_limit_the_pools_share_a_subset_and_get_monitors() {
    let mut world = World::new();
    world.config().max_members = NonZeroUsize::new(6);
    world.add_port(443, IpProtocol::Tcp);
    world.add_node(3);
    assert_eq!(pools(&mut world), ["123"; 2]);
    assert!(world.tree().unwrap().pools.iter().all(|pool| pool.monitor.is_none()));

    (4..9).for_each(|number| world.add_node(number));
    assert_eq!(pools(&mut world), ["123"; 2]);
    assert!(world.tree().unwrap().pools.iter().all(|pool| pool.monitor.is_some()));

    world.nodes[0].is_cordoned = true;
    let after = pools(&mut world);
    assert!(after[0] == after[1] && after[0].len() == 3 && after[0].starts_with("23"), "{after:?}");
    world.nodes[0].is_cordoned = false;
    assert_eq!(world.converge(), []);
}

#[test]
fn each_new_member_of_a_dual_stack_service_names_its_own_subnet_on_a_further_network() {
    let mut world = World::new();
    world.config().placement.subnet = None;
    world.service.spec.ip_families = vec![IpFamily::V4, IpFamily::V6];
    world.converge();
    for number in [3, 4] {
        world.add_node(number);
        let address = format!("10.1.0.{number}");
        world.nodes.last_mut().unwrap().addresses[0].address.clone_from(&address);
        world.converge();
        let members = &world.tree().unwrap().pools[0].members;
        let member = members.iter().find(|it| it.address.to_string() == address).unwrap();
        assert_eq!(member.subnet_id, Some(of("second-v4")));
    }
}

#[test]
fn pods_on_an_unsecured_node_alone_cost_that_member_however_large_the_cluster() {
    let mut world = on_ovn(true);
    world.make_local();
    world.config().max_members = NonZeroUsize::new(2);
    world.set(&a::SOURCE_RANGES, RANGE);
    (3..=20).for_each(|number| world.add_node(number));
    place_pods(&mut world, &[(1, PodState::Ready)]);
    world.converge();
    world.neutron.ports[0].port_security_enabled = Some(false);
    assert_eq!(reasons(&world), [Reason::NodeSkipped]);
    let is_removal =
        |it: &Action| matches!(it.change(), Some(Change::SetMembers { removed: 1, .. }));
    assert!(world.planned().iter().any(is_removal));
}
