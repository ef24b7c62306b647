//! A node leaves the pools when its end is announced, and a large cluster has a subset in them.

use std::{collections::BTreeMap, time::Duration};

use harness::{Server, ValueExt, consistently, eventually, json};
use simulated_cloud::Kind;

use crate::stage::*;

#[tokio::test]
async fn a_node_leaves_however_its_end_is_announced_and_keeps_its_security_group() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&["manage-security-groups = true"]).await;
    let (cluster, old) = (&stage.cluster, &stage.servers[0]);
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let serving =
        async |servers| balancer.await_members(80, stage.members_on("web", servers).await).await;
    let groups = || simulator.find(Kind::Port, old.port()).unwrap()["security_groups"].clone();
    let before = groups();

    let karpenter = json!({"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]});
    for announcement in [json!({"unschedulable": true}), karpenter] {
        cluster.patch_node(&old.name, json!({"spec": announcement})).await;
        serving(&stage.servers[1..]).await;
        cluster
            .patch_node(&old.name, json!({"spec": {"unschedulable": null, "taints": null}}))
            .await;
        serving(&stage.servers).await;
    }
    let conditions =
        json!([{"type": "Ready", "status": "True"}, {"type": "Terminating", "status": "True"}]);
    cluster.patch_node_status(&old.name, json!({"conditions": conditions})).await;
    serving(&stage.servers[1..]).await;
    stage.ready("web").await;
    assert_eq!(groups(), before);

    cluster.delete_node(&old.name).await;
    eventually("the group to leave the port", async || groups() != before).await;
}

#[tokio::test]
async fn cordoning_every_node_leaves_half_of_them_in_the_pools() {
    let stage = Stage::new().await;
    let servers = stage.with_spare_server().await;
    stage.cluster.join_initialized(&servers[2]).await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    for (minute, server) in servers.iter().enumerate() {
        let at = format!("2026-01-01T00:0{minute}:00Z");
        let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": at});
        let cordon = json!({"spec": {"unschedulable": true, "taints": [taint]}});
        stage.cluster.patch_node(&server.name, cordon).await;
    }

    let latest = stage.members_on("web", &servers[1..]).await;
    balancer.await_members(80, latest.clone()).await;
    consistently("two members", Duration::from_secs(2), async || {
        balancer.members(80).await == latest
    })
    .await;
}

#[tokio::test]
async fn a_large_cluster_has_a_monitored_subset_over_its_zones_that_joining_nodes_leave_alone() {
    let (cluster, simulator) =
        (harness::Cluster::lease().await, simulated_cloud::SimulatedCloud::start().await);
    let stage = Stage::with(cluster, harness::Cloud::simulated(&simulator), Vec::new()).await;
    let servers: Vec<Server> =
        simulator.add_servers("node", 18).into_iter().map(Into::into).collect();
    let zone_of = |index: usize| ["a", "a", "b", "c"][index % 4];
    let join = async |range: std::ops::Range<usize>| {
        for index in range {
            let labels =
                json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone_of(index)}}});
            stage.cluster.join_initialized_with(&servers[index], labels).await;
        }
    };
    join(0..12).await;
    let controller = stage.controller(&["max-members = 12", FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), ports(&[80, 443])).await;

    let mut zones = BTreeMap::<_, usize>::new();
    for member in balancer.member_list(443).await {
        let index = servers.iter().position(|it| it.name == member.text("name")).unwrap();
        *zones.entry(zone_of(index)).or_default() += 1;
    }
    assert_eq!(Vec::from_iter(zones.into_values()), [2; 3]);
    assert_eq!(balancer.monitor(443).await["type"], "TCP");

    let writes = controller.cloud_writes().len();
    join(12..18).await;
    controller.restart();
    resynced(&controller).await;
    assert_eq!(controller.cloud_writes().len(), writes);
}
