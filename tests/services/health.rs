//! What Octavia's monitors find is shown on the Service, without a pass.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use harness::{Controller, ServiceExt, ValueExt, eventually, eventually_eq, json};
use simulated_cloud::{Fault, Kind, SimulatedCloud};

use crate::stage::*;

async fn await_health(stage: &Stage, service: &str, status: &str, reason: &str) {
    eventually_eq("the health", Some(format!("{status} {reason}")), async || {
        let service = stage.cluster.service(service).await;
        service.condition("LoadBalancerHealthy").map(|it| format!("{} {}", it.status, it.reason))
    })
    .await;
}

/// Reports what a health monitor would, for the pool of port 80 and each of its members.
async fn report(simulator: &SimulatedCloud, balancer: &Balancer, pool: &str, members: [&str; 2]) {
    for (member, status) in balancer.member_list(80).await.iter().zip(members) {
        simulator.overwrite(Kind::Member, member.id(), json!({"operating_status": status}));
    }
    simulator.overwrite(
        Kind::Pool,
        balancer.pool(80).await.id(),
        json!({"operating_status": pool}),
    );
}

async fn gauges(controller: &Controller) -> Vec<String> {
    let metrics = metrics(controller).await;
    let series =
        metrics.lines().filter_map(|it| it.strip_prefix("cloudprovider_openstack_healthy_members"));
    let short = |line: &str| {
        line.replace(r#"{service_namespace="default",service_name=""#, "").replace("\"}", "")
    };
    Vec::from_iter(set(series.map(short)))
}

#[tokio::test]
async fn health_is_a_condition_an_event_and_a_gauge_and_one_list_reads_most_of_it() {
    let (stage, simulator) = Stage::simulated().await;
    let builder = stage.builder(&["create-monitor = true"]).serving();
    let controller = builder.flag("--authorization-always-allow-paths=/metrics").start().await;
    let mut balancers = Vec::new();
    for name in ["dead", "degraded", "fine", "local"] {
        let policy = if name == "local" { "Local" } else { "Cluster" };
        balancers
            .push(stage.expose(name, json!({}), json!({"externalTrafficPolicy": policy})).await);
        await_health(&stage, name, "True", "Healthy").await;
    }
    stage.expose("unwatched", json!({"enable-health-monitor": "false"}), json!({})).await;
    await_health(&stage, "unwatched", "Unknown", "NoMonitor").await;

    report(&simulator, &balancers[0], "ERROR", ["ERROR"; 2]).await;
    for balancer in [&balancers[1], &balancers[3]] {
        report(&simulator, balancer, "DEGRADED", ["ONLINE", "ERROR"]).await;
    }
    let expected = ["dead 0", "degraded 1", "fine 2", "local 1", "unwatched 2"];
    eventually_eq("the gauges", expected, async || gauges(&controller).await).await;
    await_health(&stage, "dead", "False", "NoHealthyMembers").await;
    await_health(&stage, "degraded", "True", "Degraded").await;
    await_health(&stage, "local", "True", "Healthy").await;
    stage.event_saying("dead", "LoadBalancerUnhealthy", "80/TCP").await;
    stage.event("degraded", "LoadBalancerDegraded").await;
    stage.ready("dead").await;

    let before = controller.requests().len();
    report(&simulator, &balancers[0], "ONLINE", ["ONLINE"; 2]).await;
    stage.event("dead", "LoadBalancerHealthy").await;
    let since = controller.requests().split_off(before);
    let is_read = |it: &Balancer| since.iter().any(|request| request.uri.contains(&it.path()));
    assert!(!is_read(&balancers[0]) && !is_read(&balancers[2]), "{since:#?}");

    stage.edit("dead", json!({"type": "ClusterIP"})).await;
    eventually("the condition and the gauge to go", async || {
        stage.cluster.service("dead").await.condition("LoadBalancerHealthy").is_none()
            && gauges(&controller).await == expected[1..]
    })
    .await;
}

#[tokio::test]
async fn a_load_balancer_that_is_lost_and_cannot_be_made_again_is_unhealthy_before_any_resync() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&["create-monitor = true", "resync-period = 0"]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    simulator.configure(|it| _ = it.quotas.insert(Kind::LoadBalancer, 0));
    simulator.delete_load_balancer(&balancer.id);

    await_health(&stage, "web", "False", "NoHealthyMembers").await;
}

#[tokio::test]
async fn a_failed_read_changes_nothing_and_health_is_followed_while_octavia_is_busy() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&["create-monitor = true"]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    simulator.hold_load_balancer(&balancer.id);

    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    simulator.traffic().inject(move |request| {
        let fails = request.path.ends_with("/status") && !seen.load(Ordering::SeqCst);
        fails.then_some(Fault::status(404))
    });
    eventually("a failed poll", async || {
        controller.requests().iter().any(|it| it.uri.ends_with("/status"))
    })
    .await;
    await_health(&stage, "web", "True", "Healthy").await;

    report(&simulator, &balancer, "ERROR", ["ERROR"; 2]).await;
    is_up.store(true, Ordering::SeqCst);
    await_health(&stage, "web", "False", "NoHealthyMembers").await;
}
