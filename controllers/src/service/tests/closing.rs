//! Single cases of what is closed, made internal or kept as it is, and of what never is.

use load_balancer::{
    apply::{FailureKind, History},
    finding::Reason,
    step::Action,
};
use openstack_client::{
    load_balancer::{ApiVersion, Listener, Protocol, ProvisioningStatus},
    network::{IpProtocol, RemoteGroup},
};

use super::{
    generate::CERTIFICATE,
    invariants::check_end,
    of,
    others::Neighbour,
    reachability::MISSPELT_INTERNAL,
    scenarios::{addresses, reasons, served},
    world::{Run, World},
};
use crate::service::{
    annotations as a,
    settings::{BlockedServices, Misspelling},
};

pub(super) const RANGE: &str = "192.0.2.0/24";

pub(super) fn listener(world: &mut World) -> Listener {
    world.tree().unwrap().listeners[0].clone()
}

/// What `plan` lists first.
pub(super) fn closings(world: &World) -> String {
    world
        .plan()
        .findings
        .iter()
        .filter(|it| it.shuts_out_clients)
        .map(|it| format!("{it}\n"))
        .collect()
}

pub(super) fn on_ovn(manages_groups: bool) -> World {
    let mut world = World::new();
    world.use_ovn();
    world.config().manage_security_groups = manages_groups.then_some(true);
    world
}

#[test]
fn ranges_that_nothing_enforces_close_a_running_service_until_the_cause_is_gone() {
    type Edit = fn(&mut World);
    let remedies: [Edit; 3] = [
        |world| world.unset(&a::SOURCE_RANGES),
        |world| world.set(&a::IGNORE_SOURCE_RANGES, true),
        |world| world.config().ignore_source_ranges = true,
    ];
    let mut old_amphora = World::new();
    old_amphora.version = ApiVersion(2, 4);
    for mut world in [on_ovn(false), old_amphora] {
        world.converge();
        world.tree().unwrap().listeners[0].description = "a person's".into();
        let open = listener(&mut world);
        world.set(&a::SOURCE_RANGES, RANGE);
        world.converge();
        assert!(!listener(&mut world).admin_state_up);
        assert_eq!(listener(&mut world).description, "kube_closed a person's");
        assert_eq!(reasons(&world), [Reason::SourceRangesUnenforceable]);
        for remedy in remedies {
            let mut world = world.clone();
            remedy(&mut world);
            world.converge();
            assert_eq!(
                (listener(&mut world), world.address()),
                (open.clone(), Some(of("203.0.113.1")))
            );
        }
    }
}

#[test]
fn a_listener_that_a_person_has_disabled_is_never_enabled() {
    let mut world = on_ovn(false);
    world.converge();
    world.tree().unwrap().listeners[0].admin_state_up = false;
    world.set(&a::SOURCE_RANGES, RANGE);
    assert_eq!(world.converge(), []);
    world.unset(&a::SOURCE_RANGES);
    assert_eq!((world.converge(), reasons(&world)), (vec![], vec![Reason::Disabled]));
}

#[test]
fn on_ovn_only_a_rule_that_lets_strangers_in_closes_a_service() {
    let group = |id| Some(RemoteGroup::SecurityGroup(of(id)));
    for (range, remote, closes) in [
        ("0.0.0.0/0", None, true),
        ("10.0.0.0/8", None, true),
        ("0.0.0.0/0", group("bastions"), true),
        ("0.0.0.0/0", Some(RemoteGroup::AddressGroup("offices".into())), true),
        ("0.0.0.0/0", group("default"), false),
        ("10.0.0.0/16", None, false),
        ("10.244.0.0/16", None, false),
        ("192.0.2.0/25", None, false),
        ("::/0", None, false),
    ] {
        let mut world = on_ovn(true);
        world.settings.cluster_cidrs = vec![of("10.244.0.0/16")];
        world.set(&a::SOURCE_RANGES, RANGE);
        world.converge();
        world.admit(range, remote);
        assert_eq!(closings(&world).contains("default-rule-2 of the nodes'"), closes, "{range}");
        world.converge();
        assert_eq!(listener(&mut world).admin_state_up, !closes, "{range}");
    }
}

#[test]
fn a_group_that_cannot_be_read_neither_closes_nor_reopens() {
    for was_closed in [false, true] {
        let mut world = on_ovn(true);
        world.set(&a::SOURCE_RANGES, RANGE);
        world.converge();
        if was_closed {
            world.admit("0.0.0.0/0", None);
            world.converge();
        }
        world.default_group.id = of("out-of-sight");
        assert_eq!(world.converge(), []);
        assert_eq!(reasons(&world), [Reason::SourceRangesUnenforceable]);
    }
}

#[test]
fn the_wide_rule_goes_although_the_narrow_ones_are_refused_or_octavia_is_busy() {
    for status in [ProvisioningStatus::Active, ProvisioningStatus::PendingUpdate] {
        let mut world = on_ovn(true);
        world.converge();
        world.tree().unwrap().load_balancer.provisioning_status = status;
        world.set(&a::SOURCE_RANGES, RANGE);
        let refused =
            |action: &_| matches!(action, Action::AddRules(..)).then_some(FailureKind::Refused);
        Run::new(&mut world).failing(&refused).pass(&mut History::default());
        assert_eq!(world.neutron.groups[0].rules, []);
    }
}

#[test]
fn a_narrow_rule_stays_while_the_wider_one_is_refused() {
    let mut world = on_ovn(true);
    world.set(&a::SOURCE_RANGES, "192.0.2.0/25");
    world.converge();
    world.set(&a::SOURCE_RANGES, RANGE);
    let rules = world.neutron.groups[0].rules.clone();
    world.converge_despite(FailureKind::Refused, |action| matches!(action, Action::AddRules(..)));
    assert_eq!(world.neutron.groups[0].rules, rules);
}

#[test]
fn ranges_that_octavia_refuses_close_the_service_until_it_takes_them() {
    let mut world = served();
    world.set(&a::SOURCE_RANGES, RANGE);
    let sets_ranges = |action: &Action| action.to_string().starts_with("set allowed_cidrs");
    let steps = [world.converge_despite(FailureKind::Refused, sets_ranges), world.converge()];
    let verb = |step: &Action| step.to_string().split(' ').next().unwrap().to_owned();
    assert_eq!(
        steps.map(|it| Vec::from_iter(it.iter().map(verb))),
        [&["close"][..], &["set", "reopen"]]
    );
}

#[test]
fn unreadable_ranges_close_only_a_service_that_is_open_to_everyone() {
    for (before, stays_open) in [("0.0.0.0/0", false), (RANGE, true)] {
        let mut world = World::new();
        world.set(&a::SOURCE_RANGES, before);
        world.converge();
        world.set(&a::SOURCE_RANGES, "192.0.2.0/33");
        world.converge();
        assert_eq!(listener(&mut world).admin_state_up, stays_open);
    }
}

#[test]
fn a_visible_try_at_being_internal_closes_a_public_service() {
    for (key, text, closes) in [
        (a::INTERNAL.key, "ture", true),
        (MISSPELT_INTERNAL, "true", true),
        (MISSPELT_INTERNAL, "false", false),
        (a::INTERNAL.key, "flase", false),
        (a::INTERNAL.key, "", false),
    ] {
        let mut world = served();
        world.service.meta.annotations.insert(key.into(), text.into());
        world.converge();
        assert_eq!(listener(&mut world).admin_state_up, !closes, "{key}: {text}");
        assert!(world.neutron.floating_ips[0].port.is_some());
    }
}

#[test]
fn an_internal_service_on_a_public_load_balancer_closes_only_its_own_listeners() {
    let mut guest = World::new();
    let host = guest.add_neighbour(Neighbour::OtherService, true);
    guest.share(&host);
    guest.converge();
    let mut owner = served();
    let id = owner.tree().unwrap().load_balancer.id.clone();
    owner.add_guest(&id, false);
    for (mut world, enabled) in [(guest, [true, false]), (owner, [false, true])] {
        world.set(&a::INTERNAL, true);
        world.converge();
        assert!(world.tree().unwrap().listeners.iter().map(|it| it.admin_state_up).eq(enabled));
    }
}

#[test]
fn a_port_that_asks_for_tls_is_closed_until_it_has_a_certificate() {
    let mut world = World::new();
    world.add_port(443, IpProtocol::Tcp);
    world.converge();
    world.set_on("443", &a::TLS_SECRET, "later");
    world.converge();
    assert!(world.tree().unwrap().listeners.iter().map(|it| it.admin_state_up).eq([true, false]));

    world.secrets.insert("later", 0);
    world.converge();
    let listener = world.tree().unwrap().listeners[1].clone();
    assert!(listener.admin_state_up && listener.protocol == Protocol::TerminatedHttps);
}

#[test]
fn a_takeover_does_not_hold_a_port_in_the_clear() {
    let mut world = World::new();
    world.run_upstream(None, false);
    world.set(&a::TLS_SECRET, "front");
    assert!(closings(&world).contains("asks for TLS"));
    world.converge();
    assert_eq!(listener(&mut world).protocol, Protocol::TerminatedHttps);
}

/// As upstream leaves it, and as the first release held it.
fn public_against_its_word() -> [World; 2] {
    let mut world = World::new();
    world.set(&a::INTERNAL, "True");
    world.run_upstream(None, false);
    let mut held = world.clone();
    held.set(&a::RECORD, r#"{"id":"new-lb-1","owner":true,"held":{"exposure":"True"}}"#);
    [world, held]
}

#[test]
fn a_takeover_makes_a_service_internal_and_one_edit_brings_its_address_back() {
    for mut world in public_against_its_word() {
        assert!(closings(&world).contains("stays allocated; to keep it public"));
        world.converge();
        assert_eq!(world.address(), world.tree().unwrap().load_balancer.vip_address);
        assert_eq!(
            (reasons(&world), &world.neutron.floating_ips[0].port),
            (vec![Reason::AddressReserved], &None)
        );

        let mut deleted = world.clone();
        deleted.service.meta.deleting = true;
        deleted.converge();
        assert_eq!(addresses(&deleted), [""; 0]);

        world.set(&a::INTERNAL, false);
        world.converge();
        check_end(&world);
        assert_eq!((world.address(), reasons(&world)), (Some(of("203.0.113.1")), vec![]));
    }
}

#[test]
fn an_address_stays_reserved_through_the_loss_of_the_load_balancer() {
    for status in [ProvisioningStatus::Error, ProvisioningStatus::PendingDelete] {
        let [_, mut world] = public_against_its_word();
        world.tree().unwrap().load_balancer.provisioning_status = status;
        world.set(&a::RECREATE_ON_ERROR, true);
        world.converge();
        assert_eq!(world.desired().spec.claim.reserved(), Some(of("203.0.113.1")));
        assert_eq!(world.neutron.floating_ips[0].port, None);
    }
}

#[test]
fn no_floating_ip_comes_while_the_amphora_may_lack_the_ranges() {
    let mut world = World::new();
    world.set(&a::INTERNAL, true);
    world.set(&a::SOURCE_RANGES, RANGE);
    world.converge();
    world.tree().unwrap().listeners[0].provisioning_status = ProvisioningStatus::Error;
    world.set(&a::INTERNAL, false);
    assert!(!world.planned().iter().any(|it| matches!(it, Action::AllocateAddress { .. })));
}

#[test]
fn a_missing_internal_lb_exposes_nothing_until_someone_says_so() {
    for is_from_first_release in [false, true] {
        let mut world = World::new();
        world.config().force_internal = Some(true);
        world.converge();
        if is_from_first_release {
            world.set(&a::RECORD, r#"{"id":"new-lb-1","owner":true}"#);
        }
        world.config().force_internal = None;
        assert!(!world.converge().iter().any(Action::is_in_cloud));
        assert_eq!(reasons(&world), [Reason::KeyMissing]);

        let mut by_annotation = world.clone();
        by_annotation.set(&a::INTERNAL, false);
        world.config().force_internal = Some(false);
        for mut world in [world, by_annotation] {
            world.converge();
            assert_eq!((addresses(&world).len(), reasons(&world)), (1, vec![]));
        }
    }
}

#[test]
fn removing_the_internal_annotation_still_makes_a_service_public() {
    let mut world = World::new();
    world.set(&a::INTERNAL, true);
    world.converge();
    world.unset(&a::INTERNAL);
    world.converge();
    assert_eq!(world.address(), Some(of("203.0.113.1")));
}

#[test]
fn missing_keys_delete_no_group_and_unencrypt_nothing() {
    let mut world = World::new();
    world.config().manage_security_groups = Some(true);
    world.config().default_tls_container_ref = Some(Some(CERTIFICATE.into()));
    world.converge();
    (world.config().manage_security_groups, world.config().default_tls_container_ref) =
        (None, None);
    assert_eq!((world.converge(), reasons(&world)), (vec![], vec![Reason::KeyMissing; 2]));

    world.config().manage_security_groups = Some(false);
    world.config().default_tls_container_ref = Some(None);
    world.converge();
    assert_eq!(
        (listener(&mut world).protocol, world.neutron.groups.clone()),
        (Protocol::Tcp, vec![])
    );
}

#[test]
fn a_misspelling_in_cloud_conf_blocks_only_what_it_might_have_prevented() {
    let misspell = |world: &mut World, blocks| {
        world.config().misspellings = vec![Misspelling { message: "line 3".into(), blocks }];
    };
    for (blocks, internal, is_served) in [
        (BlockedServices::PublicServices, false, false),
        (BlockedServices::PublicServices, true, true),
        (BlockedServices::AllServices, true, false),
    ] {
        let mut world = World::new();
        world.set(&a::INTERNAL, internal);
        misspell(&mut world, blocks);
        assert_eq!(!world.converge().is_empty(), is_served);
    }
    let mut world = served();
    misspell(&mut world, BlockedServices::AllServices);
    world.add_node(3);
    assert_eq!((world.converge().len(), reasons(&world)), (1, vec![]));
}

#[test]
fn a_takeover_keeps_the_address_of_a_shared_load_balancer_whose_services_are_all_internal() {
    let [mut world, _] = public_against_its_word();
    let id = world.tree().unwrap().load_balancer.id.clone();
    let mut with_internal_guest = world.clone();
    with_internal_guest.add_guest(&id, true);
    world.add_guest(&id, false);
    world.converge();

    let guests_marks = with_internal_guest.tree().unwrap().load_balancer.tags.clone();
    let tags = &mut world.tree().unwrap().load_balancer.tags;
    tags.extend(guests_marks.into_iter().filter(|it| !tags.contains(it)).collect::<Vec<_>>());
    world.converge();
    assert_eq!(world.desired().spec.claim.reserved(), Some(of("203.0.113.1")));
    assert_eq!(world.neutron.floating_ips[0].port, None);
}

#[test]
fn another_services_address_is_taken_neither_as_a_floating_ip_nor_as_a_vip() {
    for (internal, address) in [(false, "203.0.113.1"), (true, "10.0.9.9")] {
        let mut world = World::new();
        world.foreign_ip("", None);
        world.set(&a::INTERNAL, internal);
        world.service.spec.load_balancer_ip = address.into();
        world.address_holder = Some("web/back".into());
        world.converge();
        assert_eq!((world.address(), reasons(&world)), (None, vec![Reason::AddressUnavailable]));
    }
}

#[test]
fn a_restriction_of_one_port_closes_a_service_that_is_open_to_everyone() {
    for (key, for_all, for_one) in
        [(a::SOURCE_RANGES.key, "0.0.0.0/0", RANGE), (a::INTERNAL.key, "false", "true")]
    {
        for for_all in [None, Some(for_all)] {
            let mut world = served();
            let annotations = &mut world.service.meta.annotations;
            annotations.extend(for_all.map(|text| (key.into(), text.into())));
            annotations.insert(format!("{key}.80"), for_one.into());
            world.converge();
            assert!(!listener(&mut world).admin_state_up, "{key}, and {for_all:?} for all");
        }
    }
}

#[test]
fn a_restriction_of_one_port_leaves_that_of_the_whole_service_in_force() {
    let mut world = served();
    for (key, text) in [(a::SOURCE_RANGES.key, RANGE), (a::INTERNAL.key, "true")] {
        let keys = [key.to_owned(), format!("{key}.80")];
        world.service.meta.annotations.extend(keys.map(|key| (key, text.into())));
    }
    world.converge();
    let Listener { admin_state_up, allowed_cidrs, .. } = listener(&mut world);
    assert_eq!((admin_state_up, allowed_cidrs, addresses(&world)), (true, vec![of(RANGE)], vec![]));
}

#[test]
fn a_service_is_not_called_closed_while_octavia_is_too_busy_to_close_it() {
    let mut world = served();
    world.set(&a::INTERNAL, "ture");
    assert!(closings(&world).starts_with("the Service is closed"));
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::PendingUpdate;
    let findings = world.plan().findings;
    let closing = findings.iter().find(|it| it.message.contains("is closed")).unwrap();
    assert!(closing.message.starts_with("once Octavia is done"), "{closing}");
}
