//! Replacing a load balancer behind its floating IP: turns, timers, faults and the commands.

use std::time::Duration;

use harness::{Permission, Value, ValueExt, consistently, eventually, json};
use simulated_cloud::{Kind, SimulatedCloud};

use crate::stage::*;

/// The shortest trial of a new load balancer's probes, which is 13 seconds.
const QUICK: &str =
    "create-monitor = true\nmonitor-delay = 1s\nmonitor-timeout = 1s\nmonitor-max-retries-down = 1";
const KEEP_BRIEFLY: &str = "replacement-keep-period = 2s";

fn consent() -> Value {
    json!({"allow-replacement": "true"})
}

fn count(simulator: &SimulatedCloud) -> usize {
    simulator.list(Kind::LoadBalancer).len()
}

#[tokio::test]
async fn an_edit_of_cloud_conf_replaces_those_that_consent_one_at_a_time_also_across_a_restart() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[QUICK, KEEP_BRIEFLY, "flavor-id = small"]).await;
    let mut before = Vec::new();
    for (name, annotations) in [("a", consent()), ("b", consent()), ("c", json!({}))] {
        before.push((
            name,
            stage.expose(name, annotations, json!({})).await,
            stage.address(name).await,
        ));
    }

    restart_replacing(&controller, "small", "large");
    eventually("a new load balancer", async || count(&simulator) == 4).await;
    controller.restart();
    eventually("both old ones to go", async || {
        assert!(count(&simulator) <= 4, "two are replaced at once");
        !before[0].1.exists().await && !before[1].1.exists().await
    })
    .await;

    for (name, old, address) in before {
        let now = stage.ready(name).await;
        assert_eq!(
            (now.public_address().await, stage.address(name).await),
            (address.clone(), address)
        );
        let flavor = if name == "c" { "small" } else { "large" };
        assert_eq!((now.id == old.id, now.get().await.text("flavor_id")), (name == "c", flavor));
        let events = stage.cluster.event_reasons("Service", name).await;
        assert!(
            !events.iter().any(|it| it.starts_with("Repaired") || it.ends_with("Lost")),
            "{events:?}"
        );
    }
    stage.event_saying("a", "ReplacedLoadBalancer", "are reset").await;
}

#[tokio::test]
async fn plan_shows_a_replacement_cleanup_spares_the_pair_and_a_revert_undoes_the_move() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.builder(&[QUICK]).allow(Permission::READ_NAMESPACES).start().await;
    let old = stage.expose("web", json!({}), json!({})).await;
    stage.annotate("web", json!({"flavor-id": "large"})).await;
    stage.condition_saying("web", "PartlyApplied", "allow-replacement").await;

    controller.kill();
    stage.annotate("web", consent()).await;
    let plan = controller.run(&["plan", "--output=json", "--fail-on=interrupts"]).await;
    let objects = plan.json();
    let changes = objects.items("objects").iter().flat_map(|it| it.items("changes"));
    let changes =
        changes.map(|it| ["action", "resource", "impact"].map(|key| it.text(key)).join(" "));
    let expected =
        ["create load_balancer none", "update floating_ip interrupts", "delete load_balancer none"];
    assert_eq!(Vec::from_iter(changes), expected, "{plan}");
    assert_ne!(plan.code, 0);

    controller.restart();
    for stage_of_pair in ["is being replaced", "is kept for a short while"] {
        stage.condition_saying("web", "Replacing", stage_of_pair).await;
        let cleanup = controller.run(&["cleanup", "--delete"]).await;
        assert_eq!((cleanup.code, count(&simulator)), (0, 2), "{cleanup}");
    }
    assert_eq!(old.public_address().await, None);

    stage.annotate("web", json!({"flavor-id": null, "allow-replacement": null})).await;
    assert_eq!(stage.ready("web").await.id, old.id);
    assert_eq!((old.public_address().await, count(&simulator)), (stage.address("web").await, 1));
}

#[tokio::test]
async fn the_old_load_balancer_serves_on_without_quota_after_a_failed_create_and_while_probes_fail()
{
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&["replacement-keep-period = 0s"]).await;
    let old = stage.expose("web", consent(), json!({})).await;
    let address = stage.address("web").await;

    simulator.configure(|it| _ = it.quotas.insert(Kind::LoadBalancer, 1));
    stage.annotate("web", json!({"availability-zone": "east"})).await;
    stage.condition("web", "QuotaExceeded").await;
    let spare = stage.with_spare_server().await;
    stage.cluster.join_initialized(&spare[2]).await;
    old.await_members(80, stage.members_on("web", &spare).await).await;

    simulator.configure(|it| {
        (it.quotas, it.failing_creates, it.failing_probes) = (Default::default(), 1, true)
    });
    stage.annotate("web", json!({"availability-zone": "west"})).await;
    stage.event_saying("web", "LoadBalancerReplacementFailed", "is in ERROR").await;
    stage.condition_saying("web", "Replacing", "no member of 80/TCP has passed a probe").await;
    consistently("the address to stay", Duration::from_secs(1), async || {
        old.public_address().await == address
    })
    .await;

    simulator.configure(|it| it.failing_probes = false);
    let new = stage.ready("web").await;
    assert_eq!((new.public_address().await, old.exists().await), (address, false));
    assert_eq!(new.monitor(80).await, Value::Null, "the monitor was for the trial only");
}

#[tokio::test]
async fn cleanup_removes_both_of_a_pair_whose_service_is_gone() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.builder(&[]).allow(Permission::READ_NAMESPACES).start().await;
    let old = stage.expose("web", consent(), json!({})).await;
    stage.annotate("web", json!({"flavor-id": "large"})).await;
    stage.condition("web", "Replacing").await;
    controller.kill();
    stage.cluster.patch_service("web", json!({"metadata": {"finalizers": null}})).await;
    stage.delete("web").await;

    let report = controller.run(&["cleanup"]).await;
    assert!(
        report.stdout.contains(&format!("made to replace load balancer {}", old.id)),
        "{report}"
    );
    let cleanup = controller.run(&["cleanup", "--delete"]).await;
    assert_eq!(count(&simulator), 0, "{cleanup}");
}
