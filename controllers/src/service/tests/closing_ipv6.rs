//! Single cases of narrowing or closing IPv6, which has no floating IP to take away.

use load_balancer::finding::Reason;
use openstack_client::{load_balancer::ProvisioningStatus, network::IpFamily};

use super::{
    closing::{closings, listener, on_ovn},
    of,
    scenarios::reasons,
    world::World,
};
use crate::service::annotations as a;

fn internal_on_global_ipv6(mut world: World, families: &[IpFamily]) -> World {
    world.make_ipv6_global();
    world.service.spec.ip_families = families.into();
    world.settings.cluster_cidrs = vec![of("10.244.0.0/16"), of("2001:db8:244::/48")];
    world.set(&a::INTERNAL, true);
    world.converge();
    world
}

#[test]
fn an_internal_services_global_ipv6_vip_admits_only_its_surroundings() {
    let near = ["2001:db8:1::/64", "2001:db8:244::/48", "fc00::/7"].map(of);
    let mut world = internal_on_global_ipv6(World::new(), &[IpFamily::V6]);
    assert_eq!(listener(&mut world).allowed_cidrs, near);
    let mut world = internal_on_global_ipv6(World::new(), &[IpFamily::V4, IpFamily::V6]);
    assert_eq!(listener(&mut world).allowed_cidrs, [&[of("0.0.0.0/0")], &near[..]].concat());

    let mut unique_local = World::new();
    unique_local.service.spec.ip_families = vec![IpFamily::V6];
    unique_local.set(&a::INTERNAL, true);
    unique_local.converge();
    assert_eq!(listener(&mut unique_local).allowed_cidrs, [of("::/0")]);
}

#[test]
fn where_nothing_can_narrow_the_ipv6_vip_only_ipv6_is_closed() {
    let mut world = internal_on_global_ipv6(on_ovn(false), &[IpFamily::V6, IpFamily::V4]);
    let tree = world.tree().unwrap().clone();
    assert!(tree.listeners[0].admin_state_up);
    assert!(tree.pools[0].members.iter().map(|it| it.address.is_ipv4()).eq([true; 2]));
    assert_eq!(
        (world.service.ingress.len(), reasons(&world)),
        (1, vec![Reason::SourceRangesUnenforceable])
    );

    world.set(&a::SOURCE_RANGES, "0.0.0.0/0,::/0");
    world.converge();
    assert_eq!((world.tree().unwrap().pools[0].members.len(), world.service.ingress.len()), (4, 2));
}

#[test]
fn an_annotation_that_turns_unreadable_keeps_the_ipv6_vip_narrow() {
    for text in ["", "flase", "ture"] {
        let mut world = internal_on_global_ipv6(World::new(), &[IpFamily::V6]);
        world.set(&a::INTERNAL, text);
        assert_eq!(world.converge(), [], "{text:?}");
    }
}

#[test]
fn closed_ipv6_stays_closed_while_the_groups_or_the_ranges_cannot_be_read() {
    type Edit = fn(&mut World);
    let losses: [Edit; 2] = [
        |world| world.default_group.id = of("out-of-sight"),
        |world| world.set(&a::SOURCE_RANGES, "192.0.2.0/33"),
    ];
    for lose in losses {
        let mut world = on_ovn(true);
        world.service.spec.ip_families = vec![IpFamily::V4, IpFamily::V6];
        world.set(&a::SOURCE_RANGES, "192.0.2.0/24,2001:db8:a::/48");
        world.admit("::/0", None);
        world.converge();
        lose(&mut world);
        world.converge();
        let members = &world.tree().unwrap().pools[0].members;
        assert!(members.iter().map(|it| it.address.is_ipv4()).eq([true; 2]));
    }
}

/// A dual-stack Service whose IPv6 ranges have just lost their effect.
fn with_ipv6_open() -> World {
    let mut world = on_ovn(true);
    world.service.spec.ip_families = vec![IpFamily::V4, IpFamily::V6];
    world.set(&a::SOURCE_RANGES, "192.0.2.0/24,2001:db8:a::/48");
    world.converge();
    world.admit("::/0", None);
    world
}

#[test]
fn closing_ipv6_also_removes_the_member_of_a_node_that_cannot_be_read() {
    let mut world = with_ipv6_open();
    world.unreadable_nodes = vec![world.nodes.remove(0).meta.key];
    world.converge();
    let members = &world.tree().unwrap().pools[0].members;
    assert!(members.iter().map(|it| it.address.is_ipv4()).eq([true; 2]));
}

#[test]
fn ipv6_members_that_cannot_be_removed_close_their_port() {
    let mut world = with_ipv6_open();
    world.tree().unwrap().pools[0].pool.provisioning_status = ProvisioningStatus::Error;
    assert!(closings(&world).contains("port 80/TCP is closed"));
    world.converge();
    let tree = world.tree().unwrap();
    assert!(tree.listeners[0].admin_state_up);
    assert!(tree.pools[0].members.iter().all(|it| it.address.is_ipv4()));
}

#[test]
fn what_only_ipv6_exposes_costs_a_load_balancer_in_error_no_floating_ip() {
    let mut world = with_ipv6_open();
    let tree = world.tree().unwrap();
    tree.load_balancer.provisioning_status = ProvisioningStatus::Error;
    tree.pools[0].pool.provisioning_status = ProvisioningStatus::Error;
    world.converge();
    assert!(world.neutron.floating_ips[0].port.is_some());
}
