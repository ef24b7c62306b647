//! With a monitor, OVN sends a member traffic only while it keeps a probe for it. It loses probes in
//! several ways, and shows the members as healthy all the same.

use std::sync::Arc;

use load_balancer::{DefaultMonitor, finding::Reason, step::Action};
use openstack_client::{
    load_balancer::{ApiVersion, OperatingStatus, ProvisioningStatus},
    network::IpProtocol,
};

use super::{of, scenarios::reasons, world::World};
use crate::service::{
    annotations as a,
    backends::{PodLocations, PodState},
};

/// A running `Local` Service on ports 80 and 443, with default monitors.
fn monitored() -> World {
    let mut world = World::new();
    world.use_ovn();
    world.make_local();
    world.add_port(443, IpProtocol::Tcp);
    let pods = ["node-1", "node-2"].map(|node| (node.to_owned(), PodState::Ready));
    world.endpoints = PodLocations::Known(Arc::new(pods.into_iter().collect()));
    world.converge();
    assert_eq!(monitors(&mut world), 2);
    world
}

fn on_2024_1(world: &World) -> World {
    let mut older = world.clone();
    older.version = ApiVersion(2, 27);
    older
}

fn monitors(world: &mut World) -> usize {
    world.tree().unwrap().pools.iter().flat_map(|pool| &pool.monitor).count()
}

fn steps(world: &mut World) -> Vec<String> {
    world.converge().iter().filter(|step| step.is_in_cloud()).map(Action::to_string).collect()
}

fn show_members(world: &mut World, status: OperatingStatus) {
    let members = world.tree().unwrap().pools.iter_mut().flat_map(|pool| &mut pool.members);
    members.for_each(|member| member.operating_status = Some(status));
}

#[test]
fn offline_members_are_written_again_before_anything_else_changes() {
    let mut world = monitored();
    show_members(&mut world, OperatingStatus::Offline);
    world.add_port(8080, IpProtocol::Tcp);
    assert_eq!(
        steps(&mut world)[..2],
        [80, 443].map(|it| format!("set the members of {it}/TCP to 2 nodes (0 added, 0 removed)"))
    );
    assert_eq!(reasons(&world), []);
}

#[test]
fn a_closed_ports_offline_members_are_written_again_once_it_is_open() {
    let mut world = monitored();
    world.set(&a::SOURCE_RANGES, "192.0.2.0/24");
    world.converge();
    show_members(&mut world, OperatingStatus::Offline);
    assert_eq!(world.converge(), []);

    world.unset(&a::SOURCE_RANGES);
    world.converge();
    let mut members = world.tree().unwrap().members();
    assert!(members.all(|it| it.operating_status == Some(OperatingStatus::Online)));
}

#[test]
fn an_amphoras_offline_members_are_left_alone() {
    let mut world = World::new();
    world.converge();
    show_members(&mut world, OperatingStatus::Offline);
    assert_eq!(world.converge(), []);
}

#[test]
fn a_new_node_port_gets_a_new_monitor() {
    let mut world = monitored();
    world.service.spec.ports[0].node_port = Some(31999);
    assert_eq!(
        steps(&mut world),
        [
            "delete the monitor of 80/TCP",
            "set the members of 80/TCP to 2 nodes (2 added, 2 removed)",
            "create the TCP monitor of 80/TCP",
        ]
    );
}

#[test]
fn where_pools_share_probes_the_monitors_are_gone_while_a_port_is_removed() {
    let removal = ["delete the pool of 443/TCP", "delete the listener of 443/TCP"];
    let mut current = monitored();
    let mut older = on_2024_1(&current);
    for world in [&mut current, &mut older] {
        world.service.spec.ports.pop();
    }
    assert_eq!(steps(&mut current), removal);
    assert_eq!(
        steps(&mut older),
        [&["delete the monitor of 80/TCP"], &removal[..], &["create the TCP monitor of 80/TCP"]]
            .concat()
    );
}

#[test]
fn where_pools_share_probes_a_shared_load_balancer_has_no_default_monitor() {
    let mut current = monitored();
    let listeners = &mut current.tree().unwrap().listeners;
    let mut others = listeners[0].clone();
    (others.id, others.protocol_port, others.default_pool_id) = (of("others"), 8080, None);
    (others.name, others.tags) = ("listener_0_other".into(), vec!["kube_service_a_b_c".into()]);
    listeners.push(others.clone());
    current.tree().unwrap().load_balancer.listeners.push(others.id);
    let mut older = on_2024_1(&current);
    for (world, expected) in [(&mut current, 2), (&mut older, 0)] {
        world.converge();
        assert_eq!(monitors(world), expected);
    }
    assert_eq!(reasons(&older), [Reason::MonitorOff]);
}

#[test]
fn a_monitor_in_error_is_never_made_to_look_healthy_and_a_default_one_is_removed() {
    let mut default = monitored();
    let monitor = default.tree().unwrap().pools[0].monitor.as_mut().unwrap();
    monitor.provisioning_status = ProvisioningStatus::Error;
    let mut asked_for = default.clone();
    asked_for.set(&a::MONITOR, true);

    assert_eq!(
        (steps(&mut asked_for), reasons(&asked_for)),
        (vec![], vec![Reason::LoadBalancerError])
    );
    default.converge();
    assert_eq!(monitors(&mut default), 0);
    assert_eq!(default.plan().default_monitor, Some(DefaultMonitor::Failed));
}

#[test]
fn a_monitor_is_not_blamed_for_the_members_of_a_closed_port() {
    let mut world = monitored();
    world.set(&a::SOURCE_RANGES, "192.0.2.0/24");
    world.converge();
    assert!(world.tree().unwrap().listeners.iter().all(|it| !it.admin_state_up));
    show_members(&mut world, OperatingStatus::Error);
    world.feedback.default_monitor.members_stay_down = true;
    assert_eq!((world.converge(), monitors(&mut world)), (vec![], 2));
}
