//! Single cases of traffic that must keep flowing: monitors, members, and parts that are stuck.

use std::time::Duration;

use load_balancer::{
    DefaultMonitor,
    apply::{FailureKind, History, Progress},
    finding::Reason,
    step::{Action, Change, DeleteReason},
};
use openstack_client::{
    load_balancer::{ApiVersion, MonitorType, OperatingStatus, ProvisioningStatus},
    network::{IpFamily, IpProtocol},
};

use super::{
    of,
    scenarios::{reasons, served},
    world::{Run, World},
};
use crate::{
    cluster::{AddressType, NodeAddress, SessionAffinity},
    fixtures,
    service::{annotations as a, status::reasons::condition_reason},
};

fn steps(world: &mut World) -> Vec<String> {
    world.converge().iter().filter(|step| step.is_in_cloud()).map(Action::to_string).collect()
}

fn members(world: &mut World) -> Vec<String> {
    world.tree().unwrap().pools[0].members.iter().map(|it| it.name.clone()).collect()
}

fn monitor(world: &mut World) -> Option<MonitorType> {
    world.tree().unwrap().pools[0].monitor.as_ref().map(|monitor| monitor.kind)
}

/// Its nodes take probes from their own subnet.
fn local() -> World {
    let mut world = World::new();
    world.make_local();
    world.admit("10.0.0.0/16", None);
    world
}

#[test]
fn a_local_service_gets_a_monitor_unless_that_is_turned_off_or_would_do_harm() {
    type Edit = fn(&mut World);
    let block: Edit = |world| drop(world.default_group.rules.pop());
    let cases: [(&[Edit], _, &[Reason]); 8] = [
        (&[], Some(MonitorType::Http), &[]),
        (&[|world| world.config().create_monitor = Some(false)], None, &[Reason::MonitorOff]),
        (&[|world| world.set(&a::MONITOR, false)], None, &[Reason::MonitorOff]),
        (&[block], None, &[Reason::MonitorOff]),
        (&[block, World::use_ovn], Some(MonitorType::Tcp), &[]),
        (
            &[block, |world| world.config().manage_security_groups = Some(true)],
            Some(MonitorType::Http),
            &[],
        ),
        (
            &[|world| world.feedback.refusals.monitor = Some("quota".into())],
            None,
            &[Reason::MonitorMissing],
        ),
        (
            &[|world| world.feedback.default_monitor.failed_for = Some("other".into())],
            None,
            &[Reason::MonitorMissing],
        ),
    ];
    for (edits, kind, said) in cases {
        let mut world = local();
        edits.iter().for_each(|edit| edit(&mut world));
        world.converge();
        assert_eq!((monitor(&mut world), &reasons(&world)[..]), (kind, said));
    }
}

#[test]
fn a_monitor_that_is_refused_for_a_further_port_is_left_out() {
    let mut world = local();
    world.converge();
    world.feedback.refusals.monitor = Some("quota".into());
    world.add_port(81, IpProtocol::Tcp);
    world.converge();
    assert!(world.tree().unwrap().pools.iter().map(|it| it.monitor.is_some()).eq([true, false]));
    assert_eq!(reasons(&world), [Reason::MonitorMissing]);
}

#[test]
fn a_running_service_waits_for_its_turn_at_a_monitor_and_a_new_one_does_not() {
    let (mut new, mut running) = (local(), local());
    running.run_upstream(None, false);
    for world in [&mut new, &mut running] {
        world.feedback.default_monitor.has_turn = false;
        world.converge();
    }
    assert_eq!((monitor(&mut new), monitor(&mut running)), (Some(MonitorType::Http), None));
    assert_eq!(running.plan().default_monitor, Some(DefaultMonitor::Queued));
}

#[test]
fn a_default_monitor_that_keeps_every_member_down_is_removed_for_good() {
    let mut world = local();
    world.converge();
    world.feedback.default_monitor.members_stay_down = true;
    for index in 0..2 {
        assert_eq!(world.converge(), []);
        world.tree().unwrap().pools[0].members[index].operating_status =
            Some(OperatingStatus::Error);
    }
    world.converge();
    world.feedback.default_monitor.members_stay_down = false;
    assert_eq!((world.converge(), monitor(&mut world)), (vec![], None));
    assert_eq!(reasons(&world), [Reason::MonitorMissing]);

    world.set(&a::MONITOR, true);
    world.converge();
    assert!(
        monitor(&mut world).is_some() && !world.desired().spec.claim.record.unwrap().monitor_failed
    );
}

#[test]
fn a_node_that_leaves_the_pool_keeps_the_group_until_its_node_is_gone() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.converge();
    world.nodes[0].is_unreachable = true;
    assert_eq!(steps(&mut world), ["set the members of 80/TCP to 1 node (0 added, 1 removed)"]);
    world.nodes.remove(0);
    assert!(matches!(world.converge()[..], [Action::LeaveGroup(..)]));
}

#[test]
fn with_no_node_left_only_members_whose_servers_exist_stay() {
    let mut world = served();
    world.nodes.clear();
    assert_eq!(world.converge(), []);
    world.neutron.ports[0].device_id = "server-of-a-stranger".into();
    world.converge();
    assert_eq!(members(&mut world), ["node-2"]);
    world.neutron.ports.clear();
    world.converge();
    assert_eq!(members(&mut world), [""; 0]);
}

#[test]
fn with_no_subnet_named_each_member_is_on_its_nodes_and_the_group_admits_that() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.nodes[1].addresses[0].address = "10.1.0.2".into();
    world.converge();
    let pool = world.tree().unwrap().pools[0].clone();
    assert!(
        pool.members.iter().flat_map(|it| &it.subnet_id).eq(&[of("nodes-v4"), of("second-v4")])
    );
    let rules = world.neutron.groups[0].rules.iter().filter_map(|rule| rule.port_rule());
    assert!(rules.map(|rule| rule.from).eq([of("10.0.0.0/16"), of("10.1.0.0/16")]));
}

#[test]
fn a_node_whose_server_was_replaced_is_told() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.converge();
    world.neutron.ports[0].device_id = "server-new".into();
    let findings = world.plan().findings;
    assert_eq!(findings[0].server.as_deref(), Some(world.nodes[0].name()));
}

#[test]
fn what_is_too_large_for_one_request_is_sent_in_several() {
    for (nodes, ports, version) in [(200, 5, 28), (1500, 1, 28), (1500, 1, 10)] {
        let mut world = World::new();
        (world.version, world.config().max_members) = (ApiVersion(2, version), None);
        (1..ports).for_each(|port| world.add_port(port, IpProtocol::Tcp));
        world.nodes.extend((2..nodes).map(|index| {
            let mut node = fixtures::node(&format!("a-worker-with-a-name-as-long-as-most-{index}"));
            node.ready = crate::cluster::ConditionStatus::True;
            let address = format!("10.0.{}.{}", 10 + index / 200, index % 200);
            node.addresses = vec![NodeAddress { kind: AddressType::InternalIp, address }];
            node
        }));
        if version < 11 {
            world.run(8);
            world.finish_pending_work();
            let mut planned = world.planned();
            planned.retain(|action| action.change().is_some());
            assert!(
                planned.iter().all(|it| matches!(it.change(), Some(Change::CreateMember(..)))),
                "{}",
                planned[0]
            );
            continue;
        }
        assert!(world.converge().len() < 25);
        assert!(
            world
                .tree()
                .unwrap()
                .pools
                .iter()
                .map(|it| it.members.len())
                .eq(vec![nodes; ports.into()])
        );
    }
}

#[test]
fn a_listener_in_error_is_sent_again_before_its_members_change() {
    let mut world = served();
    world.tree().unwrap().listeners[0].provisioning_status = ProvisioningStatus::Error;
    world.add_node(3);
    let is_resend = |action: &Action| matches!(action.change(), Some(Change::UpdateListener(..)));
    assert_eq!(world.converge_despite(FailureKind::Failed, is_resend), []);
    assert_eq!(reasons(&world), [Reason::LoadBalancerError]);

    assert_eq!(
        steps(&mut world),
        [
            "set allowed_cidrs of the listener of 80/TCP",
            "set the members of 80/TCP to 3 nodes (1 added, 0 removed)"
        ]
    );
}

#[test]
fn a_pool_a_member_and_a_monitor_in_error_are_sent_again() {
    let mut world = World::new();
    world.set(&a::MONITOR, true);
    world.converge();
    let pool = &mut world.tree().unwrap().pools[0];
    pool.pool.provisioning_status = ProvisioningStatus::Error;
    pool.members[0].provisioning_status = ProvisioningStatus::Error;
    pool.monitor.as_mut().unwrap().provisioning_status = ProvisioningStatus::Error;
    assert_eq!((steps(&mut world).len(), reasons(&world)), (3, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pending_member_holds_up_octavias_steps_for_a_while_and_neutrons_never() {
    for status in [ProvisioningStatus::PendingCreate, ProvisioningStatus::PendingDelete] {
        let mut world = World::new();
        world.config().manage_security_groups = Some(true);
        world.converge();
        world.tree().unwrap().pools[0].members[0].provisioning_status = status;
        world.add_node(3);
        let mut history = History::default();
        let mut run = Run::new(&mut world);
        let waits = run.pass(&mut history).applied.progress;
        assert!(matches!((&run.taken[..], waits), ([Action::JoinGroup(..)], Progress::Waiting(_))));

        tokio::time::advance(Duration::from_secs(120)).await;
        run.pass(&mut history);
        world.converge();
        assert_eq!((members(&mut world).len(), reasons(&world)), (3, vec![]));
    }
}

#[test]
fn a_first_family_whose_vip_has_no_address_gets_a_load_balancer_of_its_own() {
    let mut world = World::new();
    world.service.spec.ip_families = vec![IpFamily::V6, IpFamily::V4];
    world.run(1);
    world.finish_pending_work();
    world.octavia.trees[0].load_balancer.additional_vips[0].ip_address = None;
    assert!(matches!(
        world.run(1)[..],
        [Action::Octavia(_, Change::Delete { why: DeleteReason::LacksVip, .. })]
    ));
    world.feedback.refusals.second_vip = true;
    world.converge();
    assert!(world.address().unwrap().is_ipv6() && world.octavia.trees.len() == 1);
}

#[test]
fn what_ovn_ignores_is_reported() {
    type Edit = fn(&mut World);
    let edits: [(Edit, _); 3] = [
        (
            |world| world.service.spec.session_affinity = SessionAffinity::ClientIp,
            Some("PartlyApplied"),
        ),
        (|world| world.set(&a::TIMEOUT_CLIENT_DATA, 1000), None),
        (|world| world.set(&a::CONNECTION_LIMIT, 10), None),
    ];
    for (edit, condition) in edits {
        let mut world = World::new();
        world.use_ovn();
        world.version = ApiVersion(2, 26);
        edit(&mut world);
        world.converge();
        let conditions: Vec<_> = reasons(&world).into_iter().map(condition_reason).collect();
        assert_eq!(conditions, [condition]);
    }
}

#[test]
fn no_member_makes_an_amphora_plug_its_additional_vips_subnet() {
    for is_ovn in [false, true] {
        let mut world = World::new();
        if is_ovn {
            world.use_ovn();
        }
        world.service.spec.ip_families = vec![IpFamily::V6, IpFamily::V4];
        world.converge();
        world.add_node(3);
        world.converge();
        let members = &world.tree().unwrap().pools[0].members;
        assert_eq!(members.len(), 6);
        assert!(
            members.iter().all(|it| it.subnet_id.is_some() == (is_ovn || it.address.is_ipv4()))
        );
    }
}

#[test]
fn a_member_that_has_cost_an_amphora_its_additional_vip_is_reported() {
    let mut world = World::new();
    world.service.spec.ip_families = vec![IpFamily::V4, IpFamily::V6];
    world.converge();
    let tree = &mut world.octavia.trees[0];
    let member = tree.pools[0].members.iter_mut().find(|it| it.address.is_ipv6()).unwrap();
    member.subnet_id = Some(tree.load_balancer.additional_vips[0].subnet_id.clone());

    let reasons: Vec<_> = world.plan().findings.iter().map(|it| it.reason).collect();

    assert_eq!(reasons, [Reason::DualStackUnavailable]);
}
