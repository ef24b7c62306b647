//! A near miss of a setting that guards exposure, encryption or an address blocks what it might
//! have prevented.

use harness::{Controller, Server, json};
use simulated_cloud::Kind;

use crate::stage::*;

const MISSPELT_INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-loadbalancer";
const RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// A typo can contain the right spelling, so only the rest of the message counts.
fn corrects(message: &str, typo: &str, right: &str) -> bool {
    message.replace(typo, "").contains(right)
}

#[tokio::test]
async fn a_new_service_with_a_misspelt_guard_gets_no_load_balancer_and_is_told_the_right_key() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;

    for (service, typo, value, right) in [
        ("internal", MISSPELT_INTERNAL, "true", INTERNAL),
        ("prefix", "loadbalancer.openstack.org/openstack-internal-load-balancer", "true", INTERNAL),
        ("tls", "loadbalancer.openstack.org/tls-secrets", "web", "tls-secret"),
        ("ranges", "service.beta.kubernetes.io/loadbalancer-source-range", "192.0.2.0/24", RANGES),
    ] {
        stage.create(service, json!({typo: value}), json!({})).await;
        stage.warning("Service", service, |message| corrects(message, typo, right)).await;
        stage.not_ready(service).await;
    }

    assert_eq!(controller.cloud_writes(), []);
}

#[tokio::test]
async fn a_misspelt_internal_annotation_closes_a_running_public_service_until_it_is_removed() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    stage.annotate("web", json!({MISSPELT_INTERNAL: "true"})).await;
    stage.closed("web", &balancer, 80).await;
    stage.warning("Service", "web", |message| message.contains(INTERNAL)).await;

    stage.annotate("web", json!({MISSPELT_INTERNAL: null})).await;
    stage.open("web", &balancer, 80).await;
    stage.delete("web").await;
}

#[tokio::test]
async fn a_near_miss_beside_the_right_key_blocks_nothing() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;

    let annotations = json!({INTERNAL: "true", MISSPELT_INTERNAL: "true"});
    let balancer = stage.expose("web", annotations, json!({})).await;

    assert_eq!(stage.address("web").await, Some(balancer.vip().await));
}

#[tokio::test]
async fn a_misspelt_keep_floatingip_keeps_the_address_at_deletion() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let address = stage.address("web").await.unwrap();

    stage.annotate("web", json!({"keep-floating-ip": "true"})).await;
    stage.warning("Service", "web", |message| message.contains("/keep-floatingip")).await;
    stage.delete("web").await;

    assert!(!balancer.exists().await && stage.is_detached(&address).await);
}

async fn a_start_with(lines: &str, typo: &str, right: &str) {
    let (stage, simulator) = Stage::simulated().await;
    let builder = Controller::builder(BINARY, &stage.cluster, &stage.cloud);
    let _controller = builder.load_balancers().config(lines).start().await;

    stage.create("web", json!({}), json!({})).await;
    stage.cluster.join(&Server::from(simulator.add_server("new"))).await;

    stage.warning("Service", "web", |message| corrects(message, typo, right)).await;
    stage.cluster.await_initialized("new").await;
    stage.not_ready("web").await;
    assert!(simulator.list(Kind::FloatingIp).is_empty());
}

#[tokio::test]
async fn a_start_with_a_misspelt_section_gives_no_floating_ip_and_still_serves_nodes() {
    a_start_with("[LoadBalancr]\ninternal-lb = true", "LoadBalancr", "[LoadBalancer]").await;
}

#[tokio::test]
async fn a_start_with_a_misspelt_internal_lb_gives_no_floating_ip_and_still_serves_nodes() {
    a_start_with("internal-lbb = true", "internal-lbb", "internal-lb").await;
}

#[tokio::test]
async fn a_running_internal_service_stays_internal_when_the_only_section_is_misspelt() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&["internal-lb = true"]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    restart_replacing(&controller, "[LoadBalancer]", "[LoadBalancr]");
    stage.cluster.delete_node(&stage.servers[0].name).await;

    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    stage.warning("Service", "web", |message| message.contains("stays internal")).await;
    controller.await_log("did you mean [LoadBalancer]?").await;
    assert!(simulator.list(Kind::FloatingIp).is_empty());
    assert_eq!(stage.address("web").await, Some(balancer.vip().await));
}
