//! Replacing a load balancer behind its floating IP. Every step is also held to the invariants.

use load_balancer::{
    apply::FailureKind, feedback::ReplacementProgress, finding::Reason, plan::ReplacementStage,
    resources::LoadBalancerTree, step::Action,
};
use openstack_client::{
    LoadBalancerId,
    load_balancer::{Listener, OperatingStatus, ProvisioningStatus},
    network::IpFamily,
};

use super::{
    invariants::check_end,
    of,
    scenarios::{addresses, reasons, served},
    world::World,
};
use crate::service::{annotations as a, backends::PodLocations};

type Edit = fn(&mut World);

const RANGE: &str = "192.0.2.0/25";
const WAITING: ReplacementProgress = ReplacementProgress { has_turn: true, has_waited: false };

fn consenting() -> World {
    let mut world = served();
    world.set(&a::ALLOW_REPLACEMENT, true);
    world
}

/// The load balancer that clients reach.
fn serving(world: &World) -> LoadBalancerId {
    let mut all = world.octavia.trees.iter().map(|tree| &tree.load_balancer);
    all.find(|it| world.floating_ip_on(it).is_some()).unwrap().id.clone()
}

fn newest(world: &mut World) -> &mut LoadBalancerTree {
    world.octavia.trees.last_mut().unwrap()
}

/// A new load balancer with another flavor is complete, and its probes have yet to have their time.
fn being_probed() -> (World, LoadBalancerId) {
    let mut world = consenting();
    world.feedback.replacement = WAITING;
    world.set(&a::FLAVOR, "large");
    world.converge();
    assert!(matches!(world.plan().replacement, Some(ReplacementStage::Probing { .. })));
    let old = serving(&world);
    assert_eq!((world.octavia.trees.len(), world.get(&a::ID)), (2, Some(old.as_str())));
    (world, old)
}

fn just_moved() -> (World, LoadBalancerId) {
    let (mut world, old) = being_probed();
    world.feedback.replacement = ReplacementProgress::UNHINDERED;
    assert!(matches!(world.run(1)[..], [Action::MoveAddress { .. }]));
    world.feedback.replacement = WAITING;
    world.converge();
    assert_eq!(world.plan().replacement, Some(ReplacementStage::Keeping(old.clone())));
    (world, old)
}

fn assert_ends_with_only(world: &mut World, id: &LoadBalancerId) {
    world.converge();
    check_end(world);
    assert_eq!((world.octavia.trees.len(), &serving(world)), (1, id));
    assert_eq!((reasons(world), addresses(world)), (vec![], vec!["203.0.113.1".to_owned()]));
    assert!(world.desired().spec.claim.record.unwrap().is_redundant());
}

#[test]
fn from_amphora_to_ovn_and_back_with_source_ranges() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.set(&a::SOURCE_RANGES, RANGE);
    world.set(&a::ALLOW_REPLACEMENT, true);
    world.converge();
    let mut lines = Vec::new();
    for provider in ["ovn", "amphora"] {
        world.set(&a::PROVIDER, provider);
        lines.push(format!("to {provider}:"));
        lines.extend(world.converge().iter().map(|step| format!("  {step}")));
        check_end(&world);
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn each_setting_takes_the_services_consent_also_in_cloud_conf() {
    let edits: [Edit; 6] = [
        |world| world.set(&a::FLAVOR, "large"),
        |world| world.set(&a::ZONE, "west"),
        |world| world.set(&a::SUBNET, "second-v4"),
        |world| world.config().flavor = Some(of("large")),
        |world| world.config().placement.subnet = Some(of("second-v4")),
        |world| world.use_ovn(),
    ];
    for edit in edits {
        let mut world = served();
        world.admit("0.0.0.0/0", None);
        edit(&mut world);
        assert_eq!(world.converge(), []);

        world.set(&a::ALLOW_REPLACEMENT, true);
        let old = serving(&world);
        world.converge();
        let new = serving(&world);
        assert_ne!(new, old);
        assert_ends_with_only(&mut world, &new);
    }
}

#[test]
fn consent_alone_replaces_nothing_even_where_the_cloud_has_filled_in_a_flavor() {
    let mut world = consenting();
    newest(&mut world).load_balancer.flavor_id = Some(of("default"));
    assert_eq!((world.converge(), reasons(&world)), (vec![], vec![]));
}

#[test]
fn nothing_is_made_or_moved_out_of_turn() {
    let out_of_turn = ReplacementProgress { has_turn: false, has_waited: true };
    let mut wanting = consenting();
    wanting.set(&a::FLAVOR, "large");
    for mut world in [wanting, being_probed().0] {
        world.feedback.replacement = out_of_turn;
        assert_eq!(world.converge(), []);
        assert!(reasons(&world).contains(&Reason::Replacing));
    }
}

#[test]
fn the_address_stays_until_every_member_that_has_worked_passes_its_probes() {
    for status in [Some(OperatingStatus::Error), Some(OperatingStatus::Unknown), None] {
        let (mut world, _) = being_probed();
        world.feedback.replacement = ReplacementProgress::UNHINDERED;
        newest(&mut world).pools[0].members[0].operating_status = status;
        assert_eq!(world.converge(), []);
        assert!(world.plan().findings.iter().any(|it| it.message.contains("fails its probes")));
    }
}

#[test]
fn the_old_load_balancer_follows_the_nodes_meanwhile() {
    let (mut world, old) = being_probed();
    newest(&mut world).load_balancer.provisioning_status = ProvisioningStatus::PendingUpdate;
    world.add_node(3);
    assert!(
        matches!(&world.planned()[..], [it @ Action::Octavia(id, _)] if *id == old && it.changes_members())
    );
}

#[test]
fn a_change_that_is_reverted_ends_on_the_old_load_balancer_before_the_move_and_after_it() {
    for (mut world, old) in [being_probed(), just_moved()] {
        world.unset(&a::FLAVOR);
        world.unset(&a::ALLOW_REPLACEMENT);
        assert_ends_with_only(&mut world, &old);
    }
}

#[test]
fn a_new_load_balancer_that_fails_leaves_the_address_with_the_old_one() {
    for (mut world, old) in [being_probed(), just_moved()] {
        let failed = &mut newest(&mut world).load_balancer;
        failed.provisioning_status = ProvisioningStatus::Error;
        let failed = failed.id.clone();
        world.converge();
        assert_eq!(serving(&world), old);
        assert!(world.octavia.trees.iter().all(|tree| tree.load_balancer.id != failed));
    }
}

#[test]
fn without_quota_the_old_load_balancer_stays_even_in_error() {
    for status in [ProvisioningStatus::Active, ProvisioningStatus::Error] {
        let mut world = consenting();
        world.set(&a::RECREATE_ON_ERROR, true);
        world.set(&a::FLAVOR, "large");
        newest(&mut world).load_balancer.provisioning_status = status;
        let taken =
            world.converge_despite(FailureKind::OverQuota, |it| matches!(it, Action::Create(_)));
        assert!(!taken.iter().any(Action::is_in_cloud), "{taken:?}");
    }
}

#[test]
fn one_in_error_is_deleted_last_unless_its_vip_is_the_address() {
    for is_internal in [false, true] {
        let mut world = World::new();
        world.set(&a::INTERNAL, is_internal);
        world.set(&a::RECREATE_ON_ERROR, true);
        world.converge();
        let address = world.address();
        newest(&mut world).load_balancer.provisioning_status = ProvisioningStatus::Error;
        let first = world.converge().into_iter().find(Action::is_in_cloud).unwrap();
        assert_eq!((first.is_removal(), world.address()), (is_internal, address));
        check_end(&world);
    }
}

#[test]
fn one_in_error_that_was_changed_by_hand_is_kept_even_if_its_vip_is_the_address() {
    let mut world = World::new();
    world.set(&a::INTERNAL, true);
    world.set(&a::RECREATE_ON_ERROR, true);
    by_hand(&mut world).client_ca_tls_container_ref = Some("theirs".into());
    newest(&mut world).load_balancer.provisioning_status = ProvisioningStatus::Error;
    assert_eq!(world.converge(), []);
    assert!(world.plan().findings.iter().any(|it| it.message.contains("done by hand")));
}

#[test]
fn the_monitor_of_the_trial_does_not_become_one_whose_probes_are_blocked() {
    let mut world = World::new();
    world.make_local();
    world.set(&a::ALLOW_REPLACEMENT, true);
    world.converge();
    assert!(newest(&mut world).pools[0].monitor.is_none());

    world.set(&a::FLAVOR, "large");
    world.converge();
    let new = newest(&mut world);
    assert_eq!((&new.load_balancer.flavor_id, &new.pools[0].monitor), (&Some(of("large")), &None));
}

#[test]
fn a_new_load_balancer_waits_while_the_endpoints_are_unread() {
    let (mut world, _) = being_probed();
    world.feedback.replacement = ReplacementProgress::UNHINDERED;
    world.make_local();
    world.endpoints = PodLocations::NotReadYet;
    assert_eq!((world.converge(), world.octavia.trees.len()), (vec![], 2));
}

#[test]
fn deleting_the_service_takes_both_load_balancers() {
    for (mut world, _) in [being_probed(), just_moved()] {
        world.service.meta.deleting = true;
        world.converge();
        check_end(&world);
        assert!(world.octavia.trees.is_empty() && addresses(&world).is_empty());
    }
}

#[test]
fn the_old_load_balancer_outlasts_its_time_while_the_new_one_is_no_good() {
    let (mut world, old) = just_moved();
    world.feedback.replacement = ReplacementProgress::UNHINDERED;
    newest(&mut world).load_balancer.provisioning_status = ProvisioningStatus::Error;
    world.set(&a::METHOD, "typo");
    assert_eq!(world.converge(), []);

    world.unset(&a::METHOD);
    assert!(matches!(world.run(1)[..], [Action::MoveAddress { .. }]));
    assert_eq!(serving(&world), old);
}

#[test]
fn the_move_is_undone_if_only_the_old_load_balancer_has_healthy_members_in_the_end() {
    let (mut world, old) = just_moved();
    world.config().create_monitor = Some(true);
    world.converge();
    for member in &mut newest(&mut world).pools[0].members {
        member.operating_status = Some(OperatingStatus::Error);
    }
    world.feedback.replacement = ReplacementProgress::UNHINDERED;
    world.converge();
    assert_eq!(serving(&world), old);
}

#[test]
fn a_busy_ovn_load_balancer_leaves_the_rules_of_a_standby_amphora() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.set(&a::SOURCE_RANGES, RANGE);
    world.set(&a::PROVIDER, "ovn");
    world.converge();
    world.set(&a::ALLOW_REPLACEMENT, true);
    world.set(&a::PROVIDER, "amphora");
    world.feedback.replacement = WAITING;
    world.converge();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::PendingUpdate;
    assert_eq!(world.planned(), []);
}

fn by_hand(world: &mut World) -> &mut Listener {
    world.converge();
    &mut newest(world).listeners[0]
}

#[test]
fn a_replacement_that_would_lose_something_is_refused_with_the_reason() {
    let cases: [(&str, Edit); 14] = [
        ("TLS", |world| world.set(&a::TLS_SECRET, "front")),
        ("PROXY", |world| world.set(&a::PROXY_PROTOCOL, true)),
        ("ranges", |world| world.set(&a::SOURCE_RANGES, RANGE)),
        ("ranges that may be ignored", |world| {
            world.set(&a::SOURCE_RANGES, RANGE);
            world.set(&a::IGNORE_SOURCE_RANGES, true);
        }),
        ("internal", |world| world.set(&a::INTERNAL, true)),
        ("dual-stack", |world| world.service.spec.ip_families.push(IpFamily::V6)),
        ("shared", |world| {
            world.converge();
            world.add_guest(&serving(world), false);
        }),
        ("a person's listener", |world| {
            world.converge();
            world.foreign_listener(&serving(world), None, 9000);
        }),
        ("a disabled listener", |world| by_hand(world).admin_state_up = false),
        ("SNI", |world| by_hand(world).sni_container_refs.push("theirs".into())),
        ("mutual TLS", |world| by_hand(world).client_ca_tls_container_ref = Some("theirs".into())),
        ("an L7 policy", |world| by_hand(world).l7policies.push(of("theirs"))),
        ("held PROXY", |world| {
            world.set(&a::PROXY_PROTOCOL, true);
            world.run_upstream(None, false);
            world.unset(&a::PROXY_PROTOCOL);
        }),
        ("node ports closed to clients", |_| {}),
    ];
    let refusal = |(name, prepare): (&str, Edit)| {
        let mut world = World::new();
        prepare(&mut world);
        world.converge();
        world.set(&a::ALLOW_REPLACEMENT, true);
        world.set(&a::PROVIDER, "ovn");
        assert_eq!(world.converge(), [], "{name}");
        let refusal =
            world.plan().findings.into_iter().find(|it| it.reason == Reason::ReplacementRefused);
        format!("{name}: {}", refusal.unwrap())
    };
    insta::assert_snapshot!(cases.map(refusal).join("\n"));
}

#[test]
fn a_certificate_stays_while_a_busy_standby_may_present_it() {
    let mut world = consenting();
    world.set(&a::TLS_SECRET, "front");
    world.feedback.replacement = WAITING;
    world.converge();
    world.set(&a::FLAVOR, "large");
    world.converge();
    world.secrets.insert("front", 1);
    // The renewal is stored, and the current load balancer switches to it.
    world.run(2);
    world.finish_pending_work();
    newest(&mut world).load_balancer.provisioning_status = ProvisioningStatus::PendingUpdate;
    assert!(!world.planned().iter().any(|it| matches!(it, Action::DeleteCertificate(_))));
    world.converge();
    assert_eq!(world.certificates().len(), 1);
}

#[test]
fn a_replacement_begins_as_soon_as_there_is_a_floating_ip_to_move() {
    let mut world = World::new();
    world.set(&a::INTERNAL, true);
    world.set(&a::ALLOW_REPLACEMENT, true);
    world.converge();
    world.set(&a::FLAVOR, "large");
    world.set(&a::INTERNAL, false);
    world.converge();
    assert_eq!(newest(&mut world).load_balancer.flavor_id, Some(of("large")));
}
