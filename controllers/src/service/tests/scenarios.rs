//! Single cases of ownership, addresses and holds. Every step is also held to the invariants.

use insta::assert_snapshot;
use load_balancer::{
    apply::{FailureKind, History},
    finding::Reason,
    step::{Action, Change, ServiceChange},
};
use openstack_client::load_balancer::{ApiVersion, MonitorType, ProvisioningStatus};

use super::{
    invariants::check_end,
    of,
    others::Neighbour,
    world::{Run, World},
};
use crate::{
    cluster::{ServiceType, TrafficPolicy},
    service::annotations as a,
};

pub(super) fn served() -> World {
    let mut world = World::new();
    world.converge();
    world
}

pub(super) fn reasons(world: &World) -> Vec<Reason> {
    world.plan().findings.iter().map(|finding| finding.reason).collect()
}

pub(super) fn addresses(world: &World) -> Vec<String> {
    world.neutron.floating_ips.iter().map(|ip| ip.address.to_string()).collect()
}

#[test]
fn the_life_of_a_service() {
    let mut world = World::new();
    world.config().cascade_delete = false;
    let mut lines = Vec::new();
    let mut after = |event: &str, change: fn(&mut World)| {
        change(&mut world);
        lines.push(format!("{event}:"));
        lines.extend(world.converge().iter().map(|step| format!("  {step}")));
    };
    after("upstream is replaced", |world| drop(world.run_upstream(None, false)));
    after("a node joins", |world| world.add_node(3));
    after("x-forwarded-for is set", |world| world.set(&a::FORWARDED_FOR, true));
    after("the cluster is renamed", |world| world.settings.cluster_name = "live".into());
    after("an address is asked for", |world| {
        world.service.spec.load_balancer_ip = "198.51.100.1".into();
    });
    after("the load balancer is deleted by hand", |world| {
        world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::PendingDelete;
    });
    after("it turns internal", |world| world.set(&a::INTERNAL, true));
    after("it turns into a ClusterIP", |world| world.service.spec.kind = ServiceType::Other);
    assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_restored_backup_takes_the_load_balancer_only_when_told_to() {
    let mut world = served();
    world.service.meta.uid = "3333".into();
    world.cluster = Some("restored".into());
    assert!(matches!(
        world.converge()[..],
        [Action::Service(ServiceChange::Record { claim: false, .. })]
    ));
    assert_eq!(reasons(&world), [Reason::NotOwned]);

    world.set(&a::ADOPT, true);
    assert_eq!(world.converge_and_list_interruptions(), []);
    assert_eq!(world.get(&a::ADOPT), None);
    assert_eq!(
        world.tree().unwrap().load_balancer.tags,
        ["kube_service_prod_web_front", "kube_owner_uid_3333", "kube_cluster_id_restored"]
    );
}

#[test]
fn a_restored_backup_leaves_the_address_of_a_load_balancer_that_is_being_replaced() {
    let mut world = served();
    world.service.meta.uid = "3333".into();
    world.cluster = Some("restored".into());
    world.converge();
    world.octavia.trees.clear();
    world.neutron.floating_ips[0].port = None;
    assert_eq!((world.converge(), reasons(&world)), (vec![], vec![Reason::LoadBalancerMissing]));

    world.service.meta.deleting = true;
    assert!(!world.converge().iter().any(Action::is_in_cloud));
}

#[test]
fn a_guest_of_a_service_of_its_name_in_another_cluster_stays_a_guest() {
    let mut world = World::new();
    let host = world.add_neighbour(Neighbour::OtherCluster, true);
    let before = (world.tree_of(&host).listeners.clone(), world.neutron.floating_ips.clone());
    world.share(&host);
    world.run_upstream(Some(host.clone()), false);
    world.set(&a::KEEP_FLOATING_IP, true);
    world.converge();
    world.service.meta.deleting = true;
    world.converge();
    assert_eq!(
        (world.tree_of(&host).listeners.clone(), world.neutron.floating_ips.clone()),
        before
    );
}

#[test]
fn a_deleted_service_leaves_another_clusters_memberless_load_balancer() {
    let mut world = served();
    let theirs = world.add_neighbour(Neighbour::SameNameOnUpstream, true);
    world.tree_of(&theirs).pools[0].members.clear();
    world.service.meta.deleting = true;
    world.converge();
    assert_eq!(
        world.octavia.trees.iter().map(|it| &it.load_balancer.id).collect::<Vec<_>>(),
        [&theirs]
    );
}

#[test]
fn a_load_balancer_that_cannot_be_recognized_is_not_made_again_and_again() {
    let mut world = World::new();
    world.version = ApiVersion(2, 4);
    world.config().serial_calls = true;
    world.config().placement.subnet = Some(of("nodes-v4"));
    world.neutron.ports.retain(|port| port.network_id != of("nodes"));
    world.converge();
    assert_eq!((world.octavia.trees.len(), reasons(&world)), (1, vec![Reason::NotOwned]));

    world.set(&a::ID, "new-lb-1");
    world.set(&a::ADOPT, true);
    world.converge();
    assert_eq!(world.tree().unwrap().pools[0].members.len(), 2);
}

#[test]
fn the_monitor_stays_while_its_members_cannot_follow() {
    let mut world = World::new();
    world.set(&a::MONITOR, true);
    world.converge();
    world.set(&a::NODE_SELECTOR, "none");
    world.service.spec.external_traffic_policy = TrafficPolicy::Local;
    world.service.spec.health_check_node_port = Some(32000);
    assert_eq!(world.converge(), []);

    world.unset(&a::NODE_SELECTOR);
    world.converge();
    assert_eq!(world.tree().unwrap().pools[0].monitor.as_ref().unwrap().kind, MonitorType::Http);
}

#[test]
fn a_move_that_is_redirected_at_any_point_leaks_no_address() {
    for (writes, next) in (1..8).flat_map(|writes| [(writes, ""), (writes, "198.51.100.2")]) {
        let mut world = served();
        world.service.spec.load_balancer_ip = "198.51.100.1".into();
        world.run(writes);
        world.service.spec.load_balancer_ip = next.into();
        world.converge();
        check_end(&world);
        assert_eq!(addresses(&world), [world.address().unwrap().to_string()], "{writes} {next}");
    }
}

#[test]
fn an_internal_service_does_not_publish_the_address_that_it_gives_up() {
    let mut world = served();
    world.unset(&a::ADDRESS);
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::RECREATE_ON_ERROR, true);
    world.set(&a::INTERNAL, true);
    assert!(
        !world
            .planned()
            .iter()
            .any(|step| matches!(step, Action::Service(ServiceChange::Publish(_))))
    );
}

#[test]
fn a_load_balancer_in_error_is_replaced_only_on_request_and_keeps_its_address() {
    let mut world = served();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    assert_eq!(world.converge(), []);
    assert_eq!(reasons(&world), [Reason::LoadBalancerError]);

    world.set(&a::RECREATE_ON_ERROR, true);
    world.converge();
    check_end(&world);
    assert_eq!((reasons(&world), addresses(&world)), (vec![], vec!["203.0.113.1".to_owned()]));
}

#[test]
fn a_load_balancer_in_error_stays_if_no_other_could_be_made() {
    let mut world = served();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::RECREATE_ON_ERROR, true);
    world.set(&a::SOURCE_RANGES, "2001:db8::/32");
    assert!(matches!(world.clone().converge()[..], [Action::DetachAddress { .. }]));

    world.unset(&a::SOURCE_RANGES);
    let mut internal = world.clone();
    internal.set(&a::INTERNAL, true);
    internal.service.spec.load_balancer_ip = "203.0.113.1".into();
    assert!(!internal.converge().iter().any(|step| matches!(step, Action::Octavia(..))));

    world.nodes.clear();
    assert_eq!(world.converge(), []);
}

#[test]
fn serial_mode_removes_the_last_member_only_once_a_new_one_exists() {
    let mut world = served();
    world.config().serial_calls = true;
    world.set(&a::MEMBER_SUBNET, "second-v4");
    let is_create = |it: &Action| matches!(it.change(), Some(Change::CreateMember(..)));
    let mut refusing = world.clone();
    refusing.converge_despite(FailureKind::OverQuota, is_create);
    assert!(!refusing.tree().unwrap().pools[0].members.is_empty());
    assert_eq!(world.converge_and_list_interruptions().len(), 2);
}

#[test]
fn a_new_internal_service_does_not_inherit_a_public_address() {
    let mut world = World::new();
    let new = world.service.clone();
    world.run_upstream(None, false);
    world.service = new;
    world.set(&a::INTERNAL, "True");
    world.converge();
    check_end(&world);
    assert_eq!((reasons(&world), addresses(&world)), (vec![], vec![]));
}

#[test]
fn an_address_swapped_before_the_takeover_stays_whatever_else_has_drifted() {
    let mut world = World::new();
    world.run_upstream(None, false);
    let port = world.neutron.floating_ips[0].port.take();
    let swapped = world.floating_ip("", port);
    world.tree().unwrap().listeners[0].connection_limit = Some(5);
    assert_eq!(world.converge_and_list_interruptions(), []);
    assert_eq!(world.address(), Some(swapped));
}

#[test]
fn the_old_address_goes_back_when_the_new_one_cannot_be_attached() {
    let mut world = served();
    let unreachable = world.foreign_ip("", None);
    world.service.spec.load_balancer_ip = unreachable.to_string();
    assert!(matches!(world.run(1)[..], [Action::DetachAddress { .. }]));
    world.feedback.refusals.attach = Some((unreachable, "no router".into()));
    world.converge();
    assert!(world.neutron.floating_ips[0].port.is_some());
    assert_eq!(world.address(), Some(of("203.0.113.1")));
    assert_eq!(reasons(&world), [Reason::AddressUnavailable]);
}

#[test]
fn another_clusters_load_balancer_that_only_its_guest_still_uses_is_not_adopted() {
    let mut world = World::new();
    let theirs = world.add_neighbour(Neighbour::SameNameOnUpstream, true);
    world.add_guest(&theirs, false);
    let tree = world.tree_of(&theirs);
    drop((tree.load_balancer.listeners.remove(0), tree.listeners.remove(0), tree.pools.remove(0)));
    world.converge();
    assert_ne!(world.get(&a::ID), Some(theirs.as_str()));
}

#[test]
fn a_service_deleted_before_it_was_served_leaves_another_clusters_memberless_one() {
    let mut world = World::new();
    world.run(1);
    let theirs = world.add_neighbour(Neighbour::SameNameOnUpstream, true);
    world.tree_of(&theirs).pools[0].members.clear();
    world.service.meta.deleting = true;
    world.converge();
    assert_eq!(
        world.octavia.trees.iter().map(|it| &it.load_balancer.id).collect::<Vec<_>>(),
        [&theirs]
    );
    assert!(!world.service.has_finalizer);
}

/// An internal Service whose load balancer has been deleted by hand.
fn without_load_balancer() -> World {
    let mut world = World::new();
    world.set(&a::INTERNAL, true);
    world.converge();
    world.octavia.trees.clear();
    world
}

#[test]
fn a_replacement_gives_up_the_vip_only_if_it_is_taken_and_says_so() {
    let mut world = without_load_balancer();
    let asked = |world: &World| match &world.planned()[..] {
        [Action::Create(new)] => (new.vip_address, reasons(world)),
        steps => panic!("{steps:?}"),
    };
    world.feedback.refusals.create = true;
    assert_eq!(asked(&world), (world.address(), vec![]));
    world.feedback.refusals.vips.extend(world.address());
    assert_eq!(asked(&world), (None, vec![Reason::AddressChanged]));
}

#[test]
fn a_replacement_that_ends_in_error_is_made_again() {
    let mut world = without_load_balancer();
    let address = world.address();
    world.run(1);
    world.octavia.trees[0].load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.converge();
    assert_eq!((world.address(), reasons(&world)), (address, vec![]));
}

#[test]
fn on_ovn_a_new_node_without_port_security_does_not_defeat_the_ranges() {
    let mut world = World::new();
    world.use_ovn();
    world.config().manage_security_groups = Some(true);
    world.set(&a::SOURCE_RANGES, "192.0.2.0/24");
    world.converge();
    world.add_node(3);
    world.neutron.ports.retain(|port| port.device_id != "server-3");
    assert_eq!(
        (world.converge(), reasons(&world)),
        (vec![], vec![Reason::NodeSkipped, Reason::MemberPortMissing])
    );
}

#[test]
fn a_listener_that_ovn_leaves_pending_holds_nothing_up_but_one_being_made_does() {
    let mut world = served();
    world.add_node(3);
    world.tree().unwrap().listeners[0].provisioning_status = ProvisioningStatus::PendingCreate;
    assert!(
        Run::new(&mut world).pass(&mut History::default()).applied.done.is_empty()
            && world.plan().wait.is_some()
    );
    world.tree().unwrap().listeners[0].provisioning_status = ProvisioningStatus::PendingUpdate;
    assert_eq!(world.converge().len(), 1);
}
