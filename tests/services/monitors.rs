//! `externalTrafficPolicy: Local` needs a monitor, and a monitor must not cause an outage.

use std::time::Duration;

use harness::{Permission, Value, ValueExt, consistently, eventually, json, merged};
use simulated_cloud::{Exchange, Kind, SimulatedCloud};

use crate::{observations::*, stage::*, upstream::Upstream};

const QUICK: &str = "monitor-delay = 1s\nmonitor-timeout = 1s\nmonitor-max-retries-down = 1";
/// The least time for which a new monitor is watched, whatever its settings.
const WATCHED: Duration = Duration::from_secs(10);
const MISSING: &str = "LoadBalancerMonitorMissing";
/// Without `watch`, members don't follow the pods, and the Service relies on its monitor.
const READ_SLICES: Permission = Permission::new("discovery.k8s.io", "endpointslices", &["list"]);

fn local() -> Value {
    json!({"externalTrafficPolicy": "Local"})
}

/// The nodes let their subnet reach every node port, as installers arrange.
async fn reachable_nodes() -> (Stage, SimulatedCloud) {
    let (stage, simulator) = Stage::simulated().await;
    stage.add_rule(&stage.add_node_group().await, json!({"remote_ip_prefix": "10.0.0.0/20"})).await;
    (stage, simulator)
}

async fn served_without_a_monitor(stage: &Stage, service: &str) -> Balancer {
    stage.create(service, json!({}), local()).await;
    Upstream::default().serve(stage, service).await
}

fn monitor_writes(simulator: &SimulatedCloud, method: &str) -> Vec<Exchange> {
    let mut writes = simulator.traffic().writes();
    writes.retain(|write| {
        write.is(method, "/lbaas/healthmonitors") && write.status.is_some_and(|it| it < 300)
    });
    writes
}

async fn add_endpoints(stage: &Stage, service: &str, is_ready: bool) {
    let list = if is_ready { "addresses" } else { "notReadyAddresses" };
    let subset = json!({list: [{"ip": "10.128.0.5"}], "ports": [{"name": "http", "port": 80}]});
    let endpoints = json!({"metadata": {"name": service}, "subsets": [subset]});
    stage.cluster.send("POST", "/api/v1/namespaces/default/endpoints", endpoints).await.unwrap();
}

async fn add_endpoint_slice(stage: &Stage, service: &str, is_ready: bool) {
    let slice = json!({
        "metadata": {"generateName": service, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.128.0.5"], "conditions": {"ready": is_ready}}],
        "ports": [{"name": "http", "port": 80}],
    });
    let path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    stage.cluster.send("POST", path, slice).await.unwrap();
}

async fn await_withdrawal(simulator: &SimulatedCloud) {
    eventually("the monitor to be removed", async || {
        !monitor_writes(simulator, "DELETE").is_empty() && simulator.list(Kind::Monitor).is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_local_service_gets_a_monitor_unless_that_is_turned_off() {
    let (stage, _simulator) = reachable_nodes().await;
    let controller = stage.controller(&[]).await;

    let web = stage.expose("web", json!({}), local()).await;
    let cluster_wide = stage.expose("cluster-wide", json!({}), json!({})).await;
    let declined =
        stage.expose("declined", json!({"enable-health-monitor": "false"}), local()).await;
    let health_port = stage.cluster.service("web").await.spec.unwrap().health_check_node_port;
    assert_eq!(web.monitor(80).await["type"], "HTTP");
    assert_eq!(web.member_list(80).await[0]["monitor_port"], json!(health_port));

    controller.append_config("create-monitor = false");
    controller.restart();
    let turned_off = stage.expose("turned-off", json!({}), local()).await;
    for balancer in [cluster_wide, declined, turned_off] {
        assert_eq!(balancer.monitor(80).await, Value::Null);
    }
}

#[tokio::test]
async fn a_service_that_cannot_have_a_monitor_does_not_hold_up_the_rollout() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN, "create-monitor = false"]).await;
    let sctp = json!({"ports": [{"port": 9000, "protocol": "SCTP"}]});
    stage.expose("sctp", json!({}), merged(local(), sctp)).await;
    let web = stage.expose("web", json!({"enable-health-monitor": "false"}), local()).await;

    restart_replacing(&controller, "create-monitor = false", "");
    stage.condition_saying("sctp", "Ready", "has no health monitor").await;
    stage.annotate("web", json!({"enable-health-monitor": null})).await;

    eventually("a monitor", async || web.monitor(80).await.is_object()).await;
}

#[tokio::test]
async fn on_ovn_a_monitor_returns_after_a_new_node_port_although_the_rollout_has_stopped() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[OVN]).await;
    let web = stage.expose("web", json!({}), local()).await;
    let failed = stage.expose("failed", json!({}), local()).await;
    let (before, error) = (web.monitor(80).await, json!({"provisioning_status": "ERROR"}));
    simulator.overwrite(Kind::Monitor, failed.monitor(80).await.id(), error);
    stage.annotate("failed", json!({"pool-tags": "spares-the-wait-for-a-resync"})).await;
    stage.event_saying("failed", MISSING, "was removed").await;

    // Kubernetes hands out the lowest node ports last.
    stage.edit("web", json!({"ports": [{"name": "http", "port": 80, "nodePort": 30001}]})).await;

    eventually("a new monitor", async || {
        let monitor = web.monitor(80).await;
        monitor.is_object() && monitor["id"] != before["id"]
    })
    .await;
    assert_eq!(web.member_list(80).await[0]["protocol_port"], 30001);
}

#[tokio::test]
async fn no_monitor_is_added_while_the_nodes_groups_would_block_an_amphoras_probes() {
    let (stage, _simulator) = Stage::simulated().await;
    stage.create("web", json!({}), local()).await;
    let (group, port) = (stage.add_node_group().await, stage.node_port("web").await);
    stage.add_rule(&group, json!({"port_range_min": port, "port_range_max": port})).await;
    let _controller = stage.controller(&[FAST_RESYNC]).await;

    stage.event("web", MISSING).await;
    let balancer = stage.ready("web").await;
    assert_eq!((balancer.members(80).await.len(), balancer.monitor(80).await), (2, Value::Null));

    stage.add_rule(&group, json!({"remote_ip_prefix": "10.0.0.0/20"})).await;
    eventually("a monitor", async || balancer.monitor(80).await.is_object()).await;
}

#[tokio::test]
async fn on_ovn_the_nodes_groups_do_not_stand_in_a_monitors_way() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[OVN]).await;

    let balancer = stage.expose("web", json!({}), local()).await;

    assert_eq!(balancer.monitor(80).await["type"], "TCP");
}

#[tokio::test]
async fn existing_services_get_their_monitors_one_at_a_time() {
    let (stage, simulator) = reachable_nodes().await;
    for service in ["a", "b"] {
        served_without_a_monitor(&stage, service).await;
    }

    let _controller = stage.controller(&[QUICK]).await;

    eventually("both monitors", async || simulator.list(Kind::Monitor).len() == 2).await;
    let added = monitor_writes(&simulator, "POST");
    assert!(
        added[1].arrived - added[0].arrived > WATCHED,
        "the first is watched before the second"
    );
    for service in ["a", "b"] {
        stage.ready(service).await;
        stage.event_saying(service, "EnsuredLoadBalancer", "create the HTTP monitor").await;
    }
}

#[tokio::test]
async fn a_monitor_that_takes_all_members_down_is_removed_for_good_and_stops_the_rollout() {
    let (stage, simulator) = reachable_nodes().await;
    simulator.configure(|settings| settings.failing_probes = true);
    let mut pools = Vec::new();
    for service in ["a", "b"] {
        pools.push(served_without_a_monitor(&stage, service).await.pool(80).await["id"].take());
        add_endpoint_slice(&stage, service, true).await;
    }
    let controller = stage.builder(&[QUICK]).allow(&[READ_SLICES]).start().await;

    await_withdrawal(&simulator).await;
    let tried = monitor_writes(&simulator, "POST")[0].body["healthmonitor"]["pool_id"].clone();
    let (first, second) = if tried == pools[0] { ("a", "b") } else { ("b", "a") };
    stage.event(first, MISSING).await;
    stage.not_ready(first).await;
    let record = stage.annotation(first, "controller-record").await.unwrap();
    assert!(record.contains("monitor"), "{record}");

    controller.restart();
    stage.event(second, MISSING).await;
    consistently("no further monitor", WATCHED * 2, async || {
        monitor_writes(&simulator, "POST").len() == 1
    })
    .await;
}

#[tokio::test]
async fn under_upstreams_role_endpoints_tell_that_a_monitor_is_wrong() {
    let (stage, simulator) = reachable_nodes().await;
    let _controller = stage.controller(&[QUICK]).await;
    add_endpoints(&stage, "web", true).await;
    simulator.configure(|settings| settings.failing_probes = true);

    stage.create("web", json!({}), local()).await;

    await_withdrawal(&simulator).await;
    stage.event("web", MISSING).await;
}

#[tokio::test]
async fn a_monitor_that_takes_all_members_down_is_removed_if_no_endpoints_can_be_read() {
    let (stage, simulator) = reachable_nodes().await;
    simulator.configure(|settings| settings.failing_probes = true);
    served_without_a_monitor(&stage, "web").await;
    let mut role = Permission::UPSTREAM.to_vec();
    role.retain(|permission| permission.resource != "endpoints");

    let _controller = stage.builder(&[QUICK]).allow_only(&role).start().await;

    await_withdrawal(&simulator).await;
    stage.event("web", MISSING).await;
}

#[tokio::test]
async fn a_monitor_stays_when_all_members_are_down_because_no_pod_is_ready() {
    let (stage, simulator) = reachable_nodes().await;
    simulator.configure(|settings| settings.failing_probes = true);
    let balancer = served_without_a_monitor(&stage, "web").await;
    add_endpoints(&stage, "web", false).await;

    let _controller = stage.controller(&[QUICK, FAST_RESYNC]).await;

    let has_monitor = async || balancer.monitor(80).await.is_object();
    eventually("a monitor", has_monitor).await;
    eventually("a look at the endpoints", async || {
        stage.cluster.api_calls().iter().any(|call| call.resource == "endpoints")
    })
    .await;
    consistently("the monitor to stay", A_WHILE * 3, has_monitor).await;
    assert!(monitor_writes(&simulator, "DELETE").is_empty());
}
