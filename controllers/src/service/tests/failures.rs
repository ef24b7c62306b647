//! Single cases of one failure staying one, and of the pace of writes.

use std::time::Duration;

use load_balancer::{
    apply::{FailureKind, History},
    finding::Reason,
    step::{Action, Change},
};
use openstack_client::{load_balancer::ProvisioningStatus, network::IpProtocol};
use tokio::time::advance;

use super::{
    of,
    others::Neighbour,
    scenarios::{reasons, served},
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

#[test]
fn no_address_is_added_in_front_of_a_listener_that_could_not_be_closed() {
    let mut world = World::new();
    world.set(&a::INTERNAL, true);
    world.converge();
    world.set(&a::INTERNAL, false);
    world.set(&a::TLS_SECRET, "missing");
    world.converge_despite(FailureKind::Failed, |it| {
        matches!(it.change(), Some(Change::CloseListener(..)))
    });
    assert_eq!(world.neutron.floating_ips, []);
}

#[test]
fn a_guest_shows_no_address_until_it_has_joined() {
    let mut world = World::new();
    let host = world.add_neighbour(Neighbour::OtherCluster, true);
    world.share(&host);
    world.converge_despite(FailureKind::Failed, Action::is_in_cloud);
    assert_eq!(world.address(), None);
    world.converge();
    assert!(world.address().is_some() && reasons(&world).is_empty());
}

/// The verbs of what is done to three ports whose narrowing fails in the first `passes`.
fn narrowing_after_errors(passes: usize, closing_fails_too: bool) -> Vec<String> {
    let mut world = World::new();
    (1..3).for_each(|port| world.add_port(port, IpProtocol::Tcp));
    world.converge();
    world.set(&a::SOURCE_RANGES, "192.0.2.0/24");
    let (mut history, mut verbs) = (History::default(), Vec::new());
    for pass in 0..passes + 20 {
        let fails = |it: &Action| {
            let narrows = matches!(it.change(), Some(Change::UpdateListener(..)));
            (pass < passes && (narrows || closing_fails_too)).then_some(FailureKind::Failed)
        };
        let outcome = Run::new(&mut world).failing(&fails).pass(&mut history);
        verbs.extend(outcome.done().map(|it| it.action.to_string()[..3].to_owned()));
        world.finish_pending_work();
    }
    verbs.dedup();
    verbs
}

#[test]
fn only_a_narrowing_that_keeps_failing_closes_its_port() {
    assert_eq!(narrowing_after_errors(2, false), ["set"]);
    assert_eq!(narrowing_after_errors(12, false), ["clo", "set", "reo"]);
    assert_eq!(narrowing_after_errors(5, true), ["set"], "an outage is no refusal");
}

#[test]
fn working_members_stay_until_the_group_admits_those_that_replace_them() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.set(&a::NODE_SELECTOR, "number=1");
    world.converge();
    world.set(&a::NODE_SELECTOR, "number=2");
    assert_eq!(
        world.converge_despite(FailureKind::Failed, |it| matches!(it, Action::JoinGroup(..))),
        []
    );
}

#[test]
fn a_member_that_stays_in_error_holds_up_no_monitor() {
    let mut world = served();
    world.set(&a::MONITOR, true);
    let mut history = History::default();
    for _ in 0..4 {
        world.tree().unwrap().pools[0].members[0].provisioning_status = ProvisioningStatus::Error;
        Run::new(&mut world).pass(&mut history);
        world.finish_pending_work();
    }
    assert!(world.tree().unwrap().pools[0].monitor.is_some());
}

#[test]
fn giving_up_the_group_of_serving_nodes_counts_as_an_interruption() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.converge();
    world.config().manage_security_groups = Some(false);
    assert!(matches!(world.converge_and_list_interruptions()[..], [Action::LeaveGroup(..)]));
}
