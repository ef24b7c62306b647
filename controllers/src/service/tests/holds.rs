//! Single cases of the settings that a takeover holds back.

use load_balancer::{finding::Reason, step::Action};
use openstack_client::load_balancer::ProvisioningStatus;

use super::{
    scenarios::{addresses, reasons},
    world::World,
};
use crate::service::{annotations as a, backends::PodLocations};

#[test]
fn a_hold_outlasts_a_moment_without_nodes_and_ends_with_an_edit() {
    let mut world = World::new();
    world.run_upstream(None, false);
    world.set(&a::MEMBER_SUBNET, "second-v4");
    world.converge();
    let nodes = std::mem::take(&mut world.nodes);
    world.converge();
    world.nodes = nodes;
    assert_eq!(world.converge(), []);
    assert_eq!(reasons(&world), [Reason::HeldAtTakeover]);

    world.unset(&a::MEMBER_SUBNET);
    world.converge();
    world.set(&a::MEMBER_SUBNET, "second-v4");
    world.converge();
    assert_eq!(world.tree().unwrap().pools[0].members[0].address.to_string(), "10.1.0.1");
}

#[test]
fn a_hold_outlasts_the_loss_of_the_record() {
    let mut world = World::new();
    world.set(&a::PROXY_PROTOCOL, "True");
    world.run_upstream(None, false);
    world.converge();
    world.unset(&a::RECORD);
    assert!(!world.converge().iter().any(Action::is_in_cloud));
    assert_eq!(reasons(&world), [Reason::HeldAtTakeover]);
}

#[test]
fn a_hold_outlasts_the_replacement_of_a_load_balancer_that_was_in_error_at_takeover() {
    let mut world = World::new();
    world.run_upstream(None, false);
    world.service.spec.load_balancer_ip = "198.51.100.1".into();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::RECREATE_ON_ERROR, true);
    world.converge();
    assert_eq!(reasons(&world), [Reason::HeldAtTakeover]);
    assert_eq!(addresses(&world), ["203.0.113.1"]);
    assert!(world.neutron.floating_ips[0].port.is_some());
}

#[test]
fn a_setting_is_held_although_something_else_is_wrong_at_the_takeover() {
    type Edit = fn(&mut World);
    const MISSPELT_TLS: &str = "loadbalancer.openstack.org/tls-secrets";
    let proxy: Edit = |world| world.set(&a::PROXY_PROTOCOL, "True");
    let cases: [(Edit, Edit, Edit); 5] = [
        (
            |world| world.set(&a::MEMBER_SUBNET, "second-v4"),
            |world| {
                world.make_local();
                world.endpoints = PodLocations::NotReadYet;
            },
            |world| world.endpoints = PodLocations::NotWatched,
        ),
        (
            proxy,
            |world| {
                world.tree().unwrap().listeners[0].provisioning_status = ProvisioningStatus::Error
            },
            |world| {
                world.tree().unwrap().listeners[0].provisioning_status = ProvisioningStatus::Active
            },
        ),
        (proxy, |world| world.set(&a::METHOD, "fastest"), |world| world.unset(&a::METHOD)),
        (
            proxy,
            |world| {
                drop(world.service.meta.annotations.insert(MISSPELT_TLS.into(), "front".into()))
            },
            |world| drop(world.service.meta.annotations.remove(MISSPELT_TLS)),
        ),
        (
            |world| world.service.spec.load_balancer_ip = "198.51.100.1".into(),
            |world| world.set(&a::INTERNAL, "flase"),
            |world| world.unset(&a::INTERNAL),
        ),
    ];
    for (case, (disagree, spoil, repair)) in cases.into_iter().enumerate() {
        let mut world = World::new();
        world.run_upstream(None, false);
        disagree(&mut world);
        spoil(&mut world);
        world.converge();
        repair(&mut world);
        assert_eq!(world.converge_and_list_interruptions(), [], "case {case}");
        assert!(reasons(&world).contains(&Reason::HeldAtTakeover), "case {case}");
    }
}
