//! Single cases of several Services on one load balancer.

use std::sync::Arc;

use kube_support::Object;
use load_balancer::{apply::FailureKind, finding::Reason, step::Action};
use openstack_client::network::IpProtocol;
use serde_json::json;

use super::{
    others::Neighbour,
    scenarios::{addresses, reasons, served},
    world::World,
};
use crate::{cluster::Service, fixtures, service::annotations as a};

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

const SHOP: &str = "kube_service_prod_shop_back";
const MARKED: &[&str] = &[SHOP, "kube_owner_uid_3333", "kube_cluster_id_prod-uid"];

/// The Service, in the namespace `web`, asks to join a load balancer with this name and tags.
fn asking_to_join(name: &str, tags: &[&str]) -> World {
    let mut world = World::new();
    let host = world.add_neighbour(Neighbour::Person, true);
    let it = &mut world.tree_of(&host).load_balancer;
    (it.name, it.tags) = (name.into(), tags.iter().map(|&tag| tag.to_owned()).collect());
    world.share(&host);
    world
}

/// Adds a Service that names the same load balancer, and has a record that calls it the owner.
fn add_service(world: &mut World, [namespace, name, uid]: [&str; 3], shares_with: &str) {
    let id = world.get(&a::ID).unwrap();
    let record = json!({"id": id, "owner": true}).to_string();
    let annotations = json!({a::ID.key: id, a::RECORD.key: record, a::SHARE_WITH.key: shares_with});
    let wire = json!({
        "metadata": {"namespace": namespace, "name": name, "uid": uid, "annotations": annotations},
        "spec": {"type": "LoadBalancer"},
    });
    world.others.push(Arc::new(Service::from_wire(fixtures::parse(wire)).unwrap()));
}

/// Also checks that a refused Service is told so, and that nothing is written for it.
fn joins(mut world: World) -> bool {
    let taken = world.converge();
    let has_joined = world.address().is_some();
    if !has_joined {
        assert_eq!(reasons(&world), [Reason::SharingRefused]);
        assert_eq!(taken, []);
    }
    has_joined
}

#[test]
fn another_namespace_joins_only_if_the_owner_lists_it() {
    let hosts = [
        (SHOP, MARKED),
        ("renamed by hand", MARKED),
        (SHOP, &[SHOP][..]),
        ("kube_service_former_shop_back", &[][..]),
        ("a3333", &[][..]),
    ];
    let lists =
        [("", false), ("blog,webs", false), ("web,!", false), ("blog, web", true), ("*", true)];
    for (name, tags) in hosts {
        for (listed, expected) in lists {
            let mut world = asking_to_join(name, tags);
            add_service(&mut world, ["shop", "back", "3333"], listed);
            assert_eq!(joins(world), expected, "{name} {tags:?} {listed:?}");
        }
    }
}

#[test]
fn only_the_owner_can_share() {
    for tags in [MARKED, &[SHOP][..]] {
        let mut world = asking_to_join(SHOP, tags);
        world.set(&a::SHARE_WITH, "*");
        add_service(&mut world, ["web", "other", "4444"], "*");
        add_service(&mut world, ["shop", "back", "3333"], "");
        assert!(!joins(world), "{tags:?}");
    }
}

#[test]
fn a_load_balancer_without_its_owner_takes_no_new_namespace() {
    let ours = "kube_cluster_id_prod-uid";
    for (name, tags, expected) in [
        (SHOP, MARKED, false),
        (SHOP, &[ours, "kube_service_prod_blog_guest"][..], false),
        (SHOP, &[ours, "kube_service_staging_web_guest"][..], false),
        (SHOP, &[][..], false),
        ("a0123456789abcdef0123456789abcde", &[][..], false),
        (SHOP, &[ours, "kube_service_prod_web_guest"][..], true),
        ("kube_service_prod_web_back", &[ours][..], true),
    ] {
        assert_eq!(joins(asking_to_join(name, tags)), expected, "{name} {tags:?}");
    }
}

#[test]
fn any_namespace_joins_what_a_person_or_another_cluster_made() {
    for (name, tags) in [
        ("by hand", &["kube_service_prod_blog_guest"][..]),
        ("kube_service_staging_shop_back", &[][..]),
        (SHOP, &[SHOP, "kube_owner_uid_twin", "kube_cluster_id_twin"][..]),
    ] {
        assert!(joins(asking_to_join(name, tags)), "{name} {tags:?}");
    }
}

#[test]
fn a_guest_that_upstream_let_in_needs_no_permission() {
    let mut world = asking_to_join(SHOP, &[SHOP]);
    add_service(&mut world, ["shop", "back", "3333"], "");
    let host = world.tree().unwrap().load_balancer.id.clone();
    world.run_upstream(Some(host), false);
    world.converge();
    world.add_port(81, IpProtocol::Tcp);
    world.converge();
    assert_eq!(reasons(&world), []);
    assert_eq!(world.tree().unwrap().listeners.len(), 3);
}

#[test]
fn a_guest_whose_tag_is_refused_shows_no_address() {
    let mut world = World::new();
    let host = world.add_neighbour(Neighbour::OtherService, false);
    world.share(&host);
    world.set(&a::INTERNAL, true);
    world.set(&a::ADDRESS, "203.0.113.9");
    world.converge_despite(FailureKind::Refused, Action::is_in_cloud);
    assert_eq!(world.service.ingress, []);
}
