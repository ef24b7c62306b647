//! Single cases of one failure staying one, and of the pace of writes.

use std::time::Duration;

use load_balancer::{
    apply::{FailureKind, History},
    finding::Reason,
    step::Change,
};
use openstack_client::network::IpProtocol;
use tokio::time::advance;

use super::{
    of,
    scenarios::served,
    world::{Run, World},
};
use crate::service::annotations as a;

fn members(world: &mut World) -> Vec<usize> {
    world.tree().unwrap().pools.iter().map(|it| it.members.len()).collect()
}

#[test]
fn a_refused_tag_keeps_neither_ranges_from_narrowing_nor_members_from_following() {
    for kind in [FailureKind::Refused, FailureKind::Failed, FailureKind::OverQuota] {
        let mut world = served();
        world.set(&a::LOAD_BALANCER_TAGS, "red");
        world.set(&a::SOURCE_RANGES, "192.0.2.0/24");
        world.add_node(3);
        world.converge_despite(kind, |it| matches!(it.change(), Some(Change::Update(_))));
        assert_eq!(world.tree().unwrap().listeners[0].allowed_cidrs, [of("192.0.2.0/24")]);
        assert_eq!(members(&mut world), [3]);
    }
}

#[test]
fn a_pool_whose_members_are_refused_holds_up_no_other() {
    let mut world = World::new();
    (1..6).for_each(|port| world.add_port(port, IpProtocol::Tcp));
    world.converge();
    world.add_node(3);
    world.converge_despite(FailureKind::Refused, |it| it.to_string().contains(" 2/TCP"));
    assert_eq!(members(&mut world), [3, 3, 2, 3, 3, 3]);
}

#[test]
fn members_of_many_ports_are_written_without_a_new_plan_for_each() {
    let mut world = World::new();
    (1..6).for_each(|port| world.add_port(port, IpProtocol::Tcp));
    world.converge();
    world.add_node(3);
    let (mut history, mut whole_plans) = (History::default(), 0);
    for _ in 0..6 {
        let outcome = Run::new(&mut world).pass(&mut history);
        whole_plans += usize::from(!outcome.plan.is_partial);
        world.finish_pending_work();
    }
    assert_eq!((members(&mut world), whole_plans), (vec![3; 6], 1));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_does_not_stick_is_reported_and_repeated_ever_more_slowly() {
    let mut world = served();
    world.set(&a::CONNECTION_LIMIT, 10);
    let (mut history, mut writes, mut is_reported) = (History::default(), 0, false);
    for _ in 0..600 {
        let outcome = Run::new(&mut world.clone()).pass(&mut history);
        writes += outcome.applied.done.len();
        is_reported |= outcome.findings().iter().any(|it| it.reason == Reason::WriteIgnored);
        advance(Duration::from_secs(1)).await;
    }
    assert!(is_reported && (3..10).contains(&writes), "{writes}");
}
