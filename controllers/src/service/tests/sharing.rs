//! Single cases of several Services on one load balancer.

use load_balancer::finding::Reason;

use super::{
    others::Neighbour,
    scenarios::{addresses, reasons, served},
    world::World,
};
use crate::service::annotations as a;

/// A guest on a public load balancer, whose owner has taken its listener and tag away.
fn last_guest_of(owner: Neighbour) -> World {
    let mut world = World::new();
    let host = world.add_neighbour(owner, true);
    world.share(&host);
    world.converge();
    let tree = world.tree_of(&host);
    tree.load_balancer.tags.retain(|tag| *tag != tree.load_balancer.name);
    drop((tree.load_balancer.listeners.remove(0), tree.listeners.remove(0), tree.pools.remove(0)));
    world
}

#[test]
fn the_last_guest_removes_what_the_owner_had_to_leave() {
    let mut world = last_guest_of(Neighbour::OtherService);
    world.foreign.clear();
    world.service.meta.deleting = true;
    world.converge();
    assert_eq!((world.octavia.trees.clone(), world.neutron.floating_ips.clone()), (vec![], vec![]));
}

#[test]
fn the_last_guest_leaves_what_another_cluster_made() {
    let mut world = last_guest_of(Neighbour::OtherCluster);
    world.service.meta.deleting = true;
    world.converge();
    assert!(!world.service.has_finalizer);
    assert_eq!((world.octavia.trees.len(), world.neutron.floating_ips.len()), (1, 1));
}

#[test]
fn a_guest_that_turns_internal_lets_its_owner_follow() {
    let mut world = World::new();
    let host = world.add_neighbour(Neighbour::OtherService, true);
    world.share(&host);
    world.converge();
    world.set(&a::INTERNAL, true);
    world.converge();
    assert_eq!(reasons(&world), [Reason::SharingRefused]);
    assert!(
        world
            .tree_of(&host)
            .load_balancer
            .tags
            .contains(&"kube_internal_guest_uid_1111-2222".into())
    );
}

#[test]
fn an_internal_owner_keeps_the_detached_address_of_its_public_guest() {
    let mut world = served();
    let id = world.tree().unwrap().load_balancer.id.clone();
    world.add_guest(&id, false);
    world.set(&a::INTERNAL, true);
    world.neutron.floating_ips[0].port = None;
    world.converge();
    assert_eq!(reasons(&world), [Reason::SharingRefused]);
    assert_eq!(addresses(&world), ["203.0.113.1"]);
}
