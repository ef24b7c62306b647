//! A key that has merely gone from cloud.conf exposes, unencrypts and deletes nothing.

use harness::{ValueExt, eventually, json};
use simulated_cloud::Kind;

use crate::stage::*;

async fn await_public(stage: &Stage, service: &str, balancer: &Balancer) {
    let address = eventually("a floating IP", async || balancer.public_address().await).await;
    stage.await_address(service, &address).await;
}

#[tokio::test]
async fn without_internal_lb_a_service_stays_internal_until_it_or_cloud_conf_says_false() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&["internal-lb = true", FAST_RESYNC]).await;
    let edited = stage.expose("edited", json!({}), json!({})).await;
    let untouched = stage.expose("untouched", json!({}), json!({})).await;
    let overruled = stage.expose("overruled", json!({INTERNAL: "false"}), json!({})).await;

    restart_replacing(&controller, "internal-lb = true", "");
    resynced(&controller).await;
    assert!(simulator.list(Kind::FloatingIp).is_empty());

    stage.annotate("edited", json!({INTERNAL: "false"})).await;
    await_public(&stage, "edited", &edited).await;
    controller.restart();
    resynced(&controller).await;
    assert_eq!(simulator.list(Kind::FloatingIp).len(), 1);

    controller.append_config("internal-lb = false");
    controller.restart();
    await_public(&stage, "untouched", &untouched).await;
    await_public(&stage, "overruled", &overruled).await;
}

#[tokio::test]
async fn without_manage_security_groups_the_group_stays_until_cloud_conf_says_false() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN, "manage-security-groups = true", FAST_RESYNC]).await;
    stage.expose("web", json!({}), json!({})).await;
    let (name, before) = (stage.group("web").await, simulator.snapshot());

    restart_replacing(&controller, "manage-security-groups = true", "");
    resynced(&controller).await;
    assert_eq!(simulator.snapshot().difference(&before), "");

    controller.append_config("manage-security-groups = false");
    controller.restart();
    eventually("the group to go", async || stage.groups(&name).await.is_empty()).await;
}

#[tokio::test]
async fn without_default_tls_container_ref_the_listener_still_terminates_tls() {
    let (stage, _simulator) = Stage::simulated().await;
    let secret = stage.cloud.barbican().post("secrets", json!({"name": "web"})).await;
    let line = format!("default-tls-container-ref = {}", secret.text("secret_ref"));
    let controller = stage.controller(&[&line, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), ports(&[443])).await;
    let before = balancer.listener(443).await;
    assert_eq!(before["protocol"], "TERMINATED_HTTPS");

    restart_replacing(&controller, &line, "");
    resynced(&controller).await;
    assert_eq!(balancer.listener(443).await, before);

    controller.append_config("default-tls-container-ref = \"\"");
    controller.restart();
    balancer.await_listening(&["TCP:443"]).await;
}
