//! Single cases of who may read Octavia's Prometheus listener.

use openstack_client::{
    load_balancer::{Listener, Protocol},
    network::IpProtocol,
};

use super::{extras::dual_stack, invariants::check_end, of, world::World};
use crate::service::annotations as a;

const RANGE: &str = "10.0.0.0/8";

fn on_metrics_port(world: &mut World) -> Listener {
    world.tree().unwrap().listeners.iter().find(|it| it.protocol_port == 9100).unwrap().clone()
}

#[test]
fn an_internal_services_metrics_are_not_opened_to_all_of_ipv6() {
    let mut world = dual_stack();
    world.set(&a::INTERNAL, true);
    world.set(&a::METRICS, true);
    world.converge();
    assert_eq!(world.tree().unwrap().listeners[1].allowed_cidrs, [of("0.0.0.0/0")]);
}

#[test]
fn a_port_of_the_service_never_gives_its_ranges_to_the_metrics() {
    let mut world = World::new();
    world.set(&a::METRICS, true);
    world.set(&a::METRICS_RANGES, RANGE);
    world.converge();
    let before = on_metrics_port(&mut world);
    world.add_port(9100, IpProtocol::Tcp);
    world.converge();
    assert_eq!(on_metrics_port(&mut world), before);

    world.set(&a::METRICS_PORT, 9101);
    world.converge();
    check_end(&world);
    assert_eq!(on_metrics_port(&mut world).protocol, Protocol::Tcp);
}

#[test]
fn unreadable_ranges_close_only_metrics_that_are_open_to_everyone() {
    for (before, stays_open) in [("", false), (RANGE, true)] {
        let mut world = World::new();
        world.set(&a::INTERNAL, true);
        world.set(&a::METRICS, true);
        world.set(&a::METRICS_RANGES, before);
        world.converge();
        world.set(&a::METRICS_RANGES, "10.0.0.0/33");
        world.converge();
        let listeners = &world.tree().unwrap().listeners;
        assert!(listeners.iter().map(|it| it.admin_state_up).eq([true, stays_open]));

        world.set(&a::METRICS_RANGES, RANGE);
        world.converge();
        let metrics = on_metrics_port(&mut world);
        assert_eq!((metrics.admin_state_up, metrics.allowed_cidrs), (true, vec![of(RANGE)]));
    }
}
