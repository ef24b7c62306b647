//! Single cases of closing a load balancer in ERROR, whose listeners can't be changed.

use load_balancer::step::Action;
use openstack_client::{load_balancer::ProvisioningStatus, network::IpFamily};

use super::{
    closing::{RANGE, closings},
    invariants::check_end,
    scenarios::{addresses, served},
    world::World,
};
use crate::service::annotations as a;

#[test]
fn a_load_balancer_in_error_is_closed_by_detaching_and_gets_its_address_back() {
    let mut world = served();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::SOURCE_RANGES, RANGE);
    assert!(matches!(world.converge()[..], [Action::DetachAddress { .. }]));
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Active;
    world.converge();
    check_end(&world);
    assert_eq!(addresses(&world), ["203.0.113.1"]);
}

#[test]
fn undoing_the_setting_reopens_a_load_balancer_that_is_still_in_error() {
    let mut world = served();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::SOURCE_RANGES, RANGE);
    world.converge();
    world.unset(&a::SOURCE_RANGES);
    assert!(matches!(world.converge()[..], [Action::AttachAddress { .. }]));
}

#[test]
fn a_load_balancer_in_error_loses_whichever_floating_ip_it_has_and_says_what_stays_open() {
    let mut world = World::new();
    world.service.spec.ip_families = vec![IpFamily::V4, IpFamily::V6];
    world.converge();
    let port = world.neutron.floating_ips[0].port.take();
    world.floating_ip("", port);
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::SOURCE_RANGES, RANGE);
    assert!(closings(&world).contains("can't be closed, but floating IP"));
    world.converge();
    assert!(world.neutron.floating_ips.iter().all(|ip| ip.port.is_none()));
}

#[test]
fn an_unclaimed_floating_ip_that_is_detached_in_error_comes_back_after_the_repair() {
    let mut world = served();
    world.unset(&a::ADDRESS);
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::SOURCE_RANGES, RANGE);
    world.converge();
    assert_eq!(world.neutron.floating_ips[0].port, None);
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Active;
    world.converge();
    check_end(&world);
    assert_eq!(addresses(&world), ["203.0.113.1"]);
}
