//! Single cases of what upstream lacks: two families, TLS Secrets and monitor paths.

use load_balancer::{apply::FailureKind, step::Action};
use openstack_client::{
    Error,
    config::Service,
    load_balancer::{ApiVersion, Listener, ProvisioningStatus},
    network::{AddressMode, IpFamily, IpProtocol},
};
use serde_json::json;

use super::{invariants::check_end, of, others::Neighbour, world::World};
use crate::{
    cluster::{AddressType, NodeAddress, TrafficPolicy},
    fixtures::parse,
    service::annotations as a,
};

pub(super) fn dual_stack() -> World {
    let mut world = World::new();
    world.service.spec.ip_families = vec![IpFamily::V6, IpFamily::V4];
    world
}

fn said(world: &World) -> String {
    world.plan().findings.iter().map(|finding| format!("{finding}\n")).collect()
}

fn steps(world: &mut World) -> Vec<String> {
    world.converge().iter().filter(|step| step.is_in_cloud()).map(Action::to_string).collect()
}

fn listener(world: &mut World) -> Listener {
    world.tree().unwrap().listeners[0].clone()
}

#[test]
fn the_first_family_is_served_where_a_second_vip_is_not_to_be_had() {
    type Obstacle = fn(&mut World);
    let obstacles: [(Obstacle, &str); 3] = [
        (|world| world.version = ApiVersion(2, 25), "needs Octavia's API 2.26"),
        (|world| world.set(&a::PORT, "spare"), "port-id"),
        (
            |world| {
                world
                    .nodes
                    .iter_mut()
                    .for_each(|it| it.addresses.retain(|it| it.address.contains(':')))
            },
            "no node has an IPv4",
        ),
    ];
    for (obstacle, reason) in obstacles {
        let mut world = dual_stack();
        obstacle(&mut world);
        assert!(said(&world).contains(reason), "{}", said(&world));
        world.converge();
        assert!(world.address().unwrap().is_ipv6() && world.service.ingress.len() == 1);
    }
}

#[test]
fn neither_a_takeover_nor_a_repair_adds_a_family() {
    let mut world = dual_stack();
    world.run_upstream(None, false);
    assert_eq!(steps(&mut world).len(), 1);
    let ingress = world.service.ingress.clone();
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::PendingDelete;
    world.converge();
    assert_eq!(
        (world.service.ingress.clone(), world.neutron.floating_ips.clone()),
        (ingress, vec![])
    );
}

#[test]
fn a_family_without_source_ranges_is_closed() {
    let mut world = dual_stack();
    world.set(&a::SOURCE_RANGES, "0.0.0.0/0");
    world.converge();
    assert_eq!(listener(&mut world).allowed_cidrs, [of("0.0.0.0/0")]);
    assert!(said(&world).contains("nobody may connect to the IPv6 address"));
    world.tree().unwrap().listeners[0].allowed_cidrs.clear();
    assert_eq!(steps(&mut world), ["set allowed_cidrs of the listener of 80/TCP"]);

    let mut world = dual_stack();
    world.set(&a::SOURCE_RANGES, "0.0.0.0/0");
    world.use_ovn();
    world.converge();
    assert!(world.tree().unwrap().pools[0].members.iter().all(|it| it.address.is_ipv4()));
}

#[test]
fn an_ipv6_load_balancer_ip_chooses_the_second_vip() {
    let mut world = dual_stack();
    world.service.spec.load_balancer_ip = "fd00::77".into();
    world.converge();
    assert_eq!(world.service.ingress[0].ip.as_deref(), Some("fd00::77"));
    assert!(world.address().unwrap().is_ipv4() && said(&world).is_empty(), "{}", said(&world));
}

#[test]
fn a_bad_secret_keeps_its_old_certificate_while_another_is_renewed() {
    let mut world = World::new();
    world.set(&a::TLS_SECRET, "front,shop");
    world.converge();
    let before = listener(&mut world);
    world.secrets.remove("shop");
    world.secrets.insert("front", 1);
    assert_eq!(
        steps(&mut world),
        [
            "store the certificate of Secret front in Barbican",
            "set default_tls_container_ref of the listener of 80/TCP",
            "delete the unused certificate new-certificate-1 from Barbican",
        ]
    );
    assert_eq!(listener(&mut world).sni_container_refs, before.sni_container_refs);
}

#[test]
fn a_guest_has_no_metrics_and_takes_its_certificates_along_when_it_leaves() {
    let mut world = World::new();
    let host = world.add_neighbour(Neighbour::OtherService, true);
    world.share(&host);
    world.set(&a::TLS_SECRET, "front");
    world.set(&a::METRICS, true);
    world.converge();
    assert!(said(&world).contains("only the owner") && world.certificates().len() == 1);
    world.service.meta.deleting = true;
    world.converge();
    check_end(&world);
}

#[test]
fn a_monitor_is_replaced_when_both_its_path_and_its_port_change() {
    let mut world = World::new();
    world.service.spec.external_traffic_policy = TrafficPolicy::Local;
    world.service.spec.health_check_node_port = Some(32000);
    world.set(&a::MONITOR, true);
    world.converge();
    world.set(&a::MONITOR_PATH, "/ready");
    let steps = steps(&mut world);
    assert_eq!(
        [&steps[0], &steps[2]],
        ["delete the monitor of 80/TCP", "create the HTTP monitor of 80/TCP"]
    );
}

#[test]
fn settings_that_upstream_ignored_wait_for_an_edit_if_they_would_interrupt() {
    let mut world = World::new();
    let external = NodeAddress { kind: AddressType::ExternalIp, address: "192.0.2.7".into() };
    world.nodes[0].addresses.push(external);
    world.run_upstream(None, false);
    world.set(&a::NODE_ADDRESS_TYPE, "ExternalIP");
    world.set_on("80", &a::FORWARDED_PROTO, "true");
    assert_eq!(steps(&mut world).len(), 1);
    world.set(&a::NODE_ADDRESS_TYPE, "externalip");
    assert_eq!(steps(&mut world), ["set the members of 80/TCP to 2 nodes (1 added, 1 removed)"]);
}

#[test]
fn ovn_keeps_the_method_of_a_pool_and_says_so() {
    let mut world = World::new();
    world.use_ovn();
    world.converge();
    world.set(&a::METHOD, "SOURCE_IP");
    assert!(steps(&mut world).is_empty() && said(&world).contains("can't change"));
}

fn delete_by_hand(world: &mut World) {
    world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::PendingDelete;
    world.finish_pending_work();
}

fn vips(world: &mut World) -> Vec<String> {
    world.tree().unwrap().load_balancer.vips().map(|(vip, _)| vip.to_string()).collect()
}

#[test]
fn behind_a_host_name_a_replacement_has_the_same_vips_and_no_more() {
    for was_upstreams in [false, true] {
        let mut world = World::new();
        world.service.spec.ip_families.push(IpFamily::V6);
        world.set(&a::INTERNAL, true);
        if was_upstreams {
            world.run_upstream(None, false);
        }
        world.set(&a::HOSTNAME, "front.example");
        world.converge();
        let before = vips(&mut world);
        delete_by_hand(&mut world);
        world.converge();
        assert_eq!(vips(&mut world), before);
    }
}

#[test]
fn an_ipv6_vip_that_cannot_be_had_again_does_not_cost_the_ipv4_one() {
    for is_taken in [false, true] {
        let mut world = dual_stack();
        world.set(&a::INTERNAL, true);
        world.converge();
        let before = vips(&mut world);
        delete_by_hand(&mut world);
        if is_taken {
            world.feedback.refusals.vips.insert(of(&before[1]));
        } else {
            let ipv6 = world.neutron.subnets.iter_mut().filter(|it| it.cidr.addr().is_ipv6());
            ipv6.for_each(|subnet| subnet.ipv6_address_mode = AddressMode::Automatic);
        }
        assert!(said(&world).contains(&format!("can't have the address {} again", before[1])));
        world.converge();
        let after = vips(&mut world);
        assert!(after[0] == before[0] && after[1] != before[1], "{after:?}");
    }
}

#[test]
fn a_service_that_drops_ipv4_shows_only_its_ipv6_address() {
    let mut world = dual_stack();
    world.service.spec.load_balancer_ip = "fd00::77".into();
    world.converge();
    world.service.spec.ip_families.pop();
    assert!(steps(&mut world).iter().all(|step| !step.contains("floating IP")));
    assert_eq!(
        world.service.ingress.iter().flat_map(|it| &it.ip).collect::<Vec<_>>(),
        ["fd00::77"]
    );
}

#[test]
fn a_service_that_was_never_let_into_barbican_can_be_deleted() {
    let mut world = World::new();
    world.barbican = Err(Error::malformed(Service::KeyManager, "a refusal"));
    world.set(&a::TLS_SECRET, "front");
    world.converge();
    world.service.meta.deleting = true;
    world.converge();
    assert!(!world.service.has_finalizer);
}

#[test]
fn the_plan_holds_without_a_renewal_that_cannot_be_stored() {
    let mut world = World::new();
    world.set(&a::TLS_SECRET, "front,shop");
    world.converge();
    world.secrets.insert("shop", 1);
    world.add_node(3);
    let taken = world.converge_despite(FailureKind::Unavailable, |it| {
        matches!(it, Action::StoreCertificate { .. })
    });
    assert!(matches!(&taken[..], [members] if members.changes_members()));
}

#[test]
fn tls_stays_on_when_its_annotation_no_longer_names_a_port() {
    let mut world = World::new();
    world.service.spec.ports[0].name = "https".into();
    world.set_on("https", &a::TLS_SECRET, "front");
    world.converge();
    world.service.spec.ports[0].name = "websecure".into();
    assert!(
        steps(&mut world).is_empty() && said(&world).contains("no port with the number or name")
    );
}

#[test]
fn a_setting_for_one_port_ends_no_hold_on_another() {
    let mut world = World::new();
    world.add_port(443, IpProtocol::Tcp);
    world.set(&a::PROXY_PROTOCOL, "True");
    world.run_upstream(None, false);
    world.converge();
    world.set_on("443", &a::TLS_SECRET, "front");
    let steps = steps(&mut world).join("\n");
    assert!(steps.contains("443/TCP") && !steps.contains("80/TCP"), "{steps}");
}

#[test]
fn one_in_error_stays_if_the_provider_now_asked_for_could_not_replace_it() {
    for provider in ["typo", "ovn"] {
        let mut world = World::new();
        world.set(&a::PROXY_PROTOCOL, true);
        world.set(&a::RECREATE_ON_ERROR, true);
        world.converge();
        world.set(&a::PROVIDER, provider);
        world.tree().unwrap().load_balancer.provisioning_status = ProvisioningStatus::Error;
        assert!(steps(&mut world).is_empty());
    }
}

#[test]
fn kube_proxy_bypasses_no_listener_that_still_terminates_tls() {
    let mode = |world: &World| world.service.ingress[0].ip_mode.clone().unwrap();
    let mut world = World::new();
    world.set(&a::TLS_SECRET, "front");
    world.converge();
    world.set(&a::FORWARDED_FOR, "ture");
    world.converge();
    assert_eq!(mode(&world), "Proxy");

    world.unset(&a::FORWARDED_FOR);
    world.unset(&a::TLS_SECRET);
    world.converge();
    assert_eq!(mode(&world), "VIP");
}

#[test]
fn the_group_keeps_the_rules_for_members_that_cannot_be_changed() {
    type Edit = fn(&mut World);
    let edits: [Edit; 4] = [
        |world| world.set(&a::MEMBER_SUBNET, "absent"),
        |world| world.set(&a::MEMBER_SUBNET, "nodes-v6"),
        |world| world.set(&a::MEMBER_SUBNET, "not an ID"),
        |world| {
            world.tree().unwrap().pools[0].members.iter_mut().for_each(|it| it.subnet_id = None);
            world.set(&a::NODE_SELECTOR, "none");
        },
    ];
    for edit in edits {
        let mut world = World::new();
        world.config().manage_security_groups = Some(true);
        world.config().placement.subnet = Some(of("front-v4"));
        let front = json!({"id": "front-v4", "network_id": "nodes", "cidr": "10.9.0.0/24"});
        world.neutron.subnets.push(parse(front));
        world.converge();
        world.config().placement.subnet = None;
        let members = &mut world.tree().unwrap().pools[0].members;
        members.iter_mut().for_each(|it| it.subnet_id = Some(of("nodes-v4")));
        world.converge();
        edit(&mut world);
        world.converge();
        let mut rules = world.neutron.groups[0].rules.iter().filter_map(|it| it.port_rule());
        assert!(rules.any(|it| it.from == of("10.9.0.0/24")));
    }
}
