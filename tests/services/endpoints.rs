//! A `Local` Service's members follow its EndpointSlices, where the role may watch them.

use std::collections::BTreeSet;

use harness::{Permission, Server, Value, ValueExt, eventually_eq, json};

use crate::stage::*;

const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

fn local() -> Value {
    json!({"externalTrafficPolicy": "Local"})
}

/// Gives `web` a ready pod on one node, and a terminating one on each of `draining`.
async fn place_pods(stage: &Stage, ready: &Server, draining: &[Server]) {
    let endpoint = |server: &Server, is_ready: bool| {
        let conditions = json!({"ready": is_ready, "serving": true, "terminating": !is_ready});
        json!({"addresses": ["10.128.0.5"], "nodeName": server.name, "conditions": conditions})
    };
    let endpoints = draining.iter().map(|it| endpoint(it, false)).chain([endpoint(ready, true)]);
    let slice = json!({
        "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4",
        "endpoints": Vec::from_iter(endpoints),
    });
    if stage.cluster.send("PUT", &format!("{SLICES}/web"), slice.clone()).await.is_err() {
        stage.cluster.send("POST", SLICES, slice).await.unwrap();
    }
}

/// The names of the members that are, or aren't, backups.
async fn members(balancer: &Balancer, backup: bool) -> BTreeSet<String> {
    let members = balancer.member_list(80).await;
    set(members.iter().filter(|it| it["backup"] == backup).map(|it| it.text("name")))
}

fn names(servers: &[Server]) -> BTreeSet<String> {
    set(servers.iter().map(|server| &server.name))
}

#[tokio::test]
async fn on_amphora_the_nodes_without_a_ready_pod_are_backups() {
    let stage = Stage::new().await;
    let servers = stage.with_spare_server().await;
    place_pods(&stage, &servers[0], &[]).await;
    let builder = stage.builder(&["create-monitor = true"]).allow(Permission::WATCH_ENDPOINTS);
    let controller = builder.start().await;
    let balancer = stage.expose("web", json!({}), local()).await;
    assert_eq!(members(&balancer, true).await, names(&servers[1..2]));

    stage.cluster.join_initialized(&servers[2]).await;
    eventually_eq("the backups", names(&servers[1..]), async || members(&balancer, true).await)
        .await;
    place_pods(&stage, &servers[2], &servers[..1]).await;
    eventually_eq("the backups", names(&servers[..2]), async || members(&balancer, true).await)
        .await;
    assert_eq!(members(&balancer, false).await, names(&servers[2..]));

    balancer.settled().await;
    let plan = controller.run(&["plan"]).await;
    assert_eq!(plan.code, 0, "{plan}");
}

#[tokio::test]
async fn on_ovn_only_the_nodes_with_a_ready_pod_are_members_also_across_a_restart() {
    let stage = Stage::new().await;
    place_pods(&stage, &stage.servers[0], &[]).await;
    let builder = stage.builder(&[OVN, FAST_RESYNC]).allow(Permission::WATCH_ENDPOINTS);
    let controller = builder.start().await;
    let balancer = stage.expose("web", json!({}), local()).await;
    assert_eq!(members(&balancer, false).await, names(&stage.servers[..1]));

    place_pods(&stage, &stage.servers[1], &stage.servers[..1]).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    balancer.settled().await;

    let writes = controller.cloud_writes().len();
    controller.restart();
    resynced(&controller).await;
    assert_eq!(controller.cloud_writes().len(), writes);
}

#[tokio::test]
async fn a_role_that_may_only_list_leaves_it_to_the_monitor_until_it_may_watch() {
    let stage = Stage::new().await;
    place_pods(&stage, &stage.servers[0], &[]).await;
    let list = Permission::new("discovery.k8s.io", "endpointslices", &["list"]);
    let controller = stage.builder(&[OVN]).allow(&[list]).start().await;
    let balancer = stage.expose("web", json!({}), local()).await;
    assert_eq!(members(&balancer, false).await, names(&stage.servers));
    assert!(!controller.logs().contains("ERROR"), "{}", controller.logs());

    let identity = controller.identity();
    stage.cluster.grant(identity.rsplit(':').next().unwrap(), Permission::WATCH_ENDPOINTS).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[..1]).await).await;
}

#[tokio::test]
async fn pods_that_outrun_octavia_are_on_backup_members_and_the_last_place_is_written() {
    let (stage, simulator) = Stage::simulated().await;
    let servers = stage.with_spare_server().await;
    stage.cluster.join_initialized(&servers[2]).await;
    place_pods(&stage, &servers[0], &[]).await;
    let builder = stage.builder(&["create-monitor = true"]).allow(Permission::WATCH_ENDPOINTS);
    let controller = builder.start().await;
    let balancer = stage.expose("web", json!({}), local()).await;
    let writes = controller.cloud_writes().len();

    simulator.hold_load_balancer(&balancer.id);
    for server in [1, 0, 1, 2].map(|index| &servers[index]) {
        place_pods(&stage, server, &[]).await;
    }
    assert_eq!(members(&balancer, true).await, names(&servers[1..]));
    simulator.release_load_balancer(&balancer.id);

    eventually_eq("the members", names(&servers[2..]), async || members(&balancer, false).await)
        .await;
    assert!(controller.cloud_writes().len() <= writes + 2);
}
