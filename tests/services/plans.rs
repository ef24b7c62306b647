//! `plan` says all that the controller then does.

use harness::{Value, ValueExt, json};

use crate::stage::*;

async fn changes(stage: &Stage, settings: &[&str]) -> Vec<Value> {
    let plan = stage.builder(settings).run(&["plan", "--output=json"]).await;
    assert_eq!(plan.code, 2, "{plan}");
    plan.json().items("objects").iter().flat_map(|it| it.items("changes").to_vec()).collect()
}

async fn status(stage: &Stage, fail_on: &str) -> i32 {
    stage.builder(&[]).run(&["plan", "--fail-on", fail_on]).await.code
}

#[tokio::test]
async fn every_stage_of_a_new_service_is_shown_and_is_what_the_controller_writes() {
    let (stage, simulator) = Stage::simulated().await;
    let settings = ["provider-requires-serial-api-calls = true", "create-monitor = true"];
    stage.create("web", json!({}), json!({})).await;

    let planned = changes(&stage, &settings).await;
    assert!(simulator.traffic().writes().is_empty());
    let _controller = stage.controller(&settings).await;
    stage.ready("web").await;

    let in_cloud = planned.iter().filter(|it| it["resource"] != "service");
    let in_cloud = Vec::from_iter(in_cloud.map(|it| it.text("resource").replace('_', "") + "s"));
    let writes = simulator.traffic().writes();
    let written = Vec::from_iter(writes.iter().map(|it| it.path.rsplit('/').next().unwrap()));
    assert_eq!(in_cloud, written);
    assert!(planned.iter().any(|it| it["description"] == "publish the new address"));
}

#[tokio::test]
async fn a_busy_load_balancer_is_planned_through_and_each_change_has_its_values_and_impact() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let listener = balancer.listener(80).await;
    controller.kill();
    simulator.hold_load_balancer(&balancer.id);
    assert_eq!(changes(&stage, &[]).await.len(), 1, "Octavia's own work is outstanding");

    stage.annotate("web", json!({"connection-limit": "5"})).await;
    let planned = changes(&stage, &[]).await;

    assert_eq!(
        fields(&planned[1], &["action", "resource", "id", "old", "new", "impact"]),
        json!(["update", "listener", listener.id(), {"connection_limit": -1}, {"connection_limit": 5}, "reload"])
    );
}

#[tokio::test]
async fn fail_on_passes_what_is_milder_and_stops_what_is_as_grave() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    stage.expose("web", json!({}), ports(&[80, 81])).await;
    controller.kill();

    stage.annotate("web", json!({"connection-limit": "5"})).await;
    assert_eq!([status(&stage, "reload").await, status(&stage, "interrupts").await], [2, 0]);
    stage.edit("web", ports(&[80])).await;
    assert_eq!([status(&stage, "interrupts").await, status(&stage, "releases").await], [2, 0]);
    stage.cluster.delete_service("web").await;
    assert_eq!([status(&stage, "releases").await, status(&stage, "harmless").await], [2, 1]);
}

#[tokio::test]
async fn where_ovn_is_the_only_provider_a_new_load_balancer_is_planned_as_ovns() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.providers = vec!["ovn"]);
    stage.create("web", json!({}), json!({})).await;
    let planned = changes(&stage, &[]).await;
    assert!(
        planned.iter().map(|it| it.text("resource")).eq([
            "load_balancer",
            "floating_ip",
            "service"
        ]),
        "{planned:#?}"
    );
}

#[tokio::test]
async fn an_owner_and_its_last_guest_that_leave_together_release_the_address() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("owner", json!({}), ports(&[80])).await;
    stage.expose("guest", json!({"load-balancer-id": balancer.id}), ports(&[81])).await;
    controller.kill();
    stage.cluster.delete_service("owner").await;
    assert_eq!(status(&stage, "releases").await, 0);
    stage.cluster.delete_service("guest").await;
    assert_eq!(status(&stage, "releases").await, 2);
    stage.annotate("guest", json!({"paused": "true"})).await;
    assert_eq!(status(&stage, "releases").await, 0);
}
