//! Nodes that stop, fall silent, leave, or lose their servers.

use harness::{SHUTDOWN_TAINT, Server, ValueExt, consistently, eventually, json};

use crate::{observations::*, stage::*};

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const MANAGED: &str = "manage-security-groups = true";

async fn taint(stage: &Stage, server: &Server, key: Option<&str>) {
    let taints = key.map(|key| json!([{"key": key, "effect": "NoSchedule"}]));
    stage.cluster.patch_node(&server.name, json!({"spec": {"taints": taints}})).await;
}

/// Does what Kubernetes does when a kubelet falls silent, or is heard again.
async fn set_reachable(stage: &Stage, server: &Server, is_reachable: bool) {
    stage.cluster.set_ready(&server.name, is_reachable).await;
    taint(stage, server, (!is_reachable).then_some("node.kubernetes.io/unreachable")).await;
}

async fn exclude(stage: &Stage, server: &Server) {
    stage.cluster.patch_node(&server.name, json!({"metadata": {"labels": {EXCLUDED: ""}}})).await;
}

async fn four_nodes() -> (Stage, simulated_cloud::SimulatedCloud) {
    let (mut stage, simulator) = Stage::simulated().await;
    for server in simulator.add_servers("more", 2).into_iter().map(Server::from) {
        stage.cluster.join_initialized(&server).await;
        stage.servers.push(server);
    }
    (stage, simulator)
}

#[tokio::test]
async fn a_node_that_is_shut_down_leaves_the_pools_and_returns() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    taint(&stage, &stage.servers[0], Some(SHUTDOWN_TAINT)).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;

    taint(&stage, &stage.servers[0], None).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers).await).await;
}

#[tokio::test]
async fn an_unreachable_node_leaves_the_pools_and_returns() {
    let (stage, _simulator) = four_nodes().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    set_reachable(&stage, &stage.servers[0], false).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;

    set_reachable(&stage, &stage.servers[0], true).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers).await).await;
}

#[tokio::test]
async fn when_most_nodes_are_unreachable_all_are_members() {
    let (stage, _simulator) = four_nodes().await;
    let controller = stage.controller(&[FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    set_reachable(&stage, &stage.servers[0], false).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;

    set_reachable(&stage, &stage.servers[1], false).await;
    set_reachable(&stage, &stage.servers[2], false).await;

    let all = stage.members_on("web", &stage.servers).await;
    balancer.await_members(80, all.clone()).await;
    resynced(&controller).await;
    assert_eq!(balancer.members(80).await, all);
}

#[tokio::test]
async fn a_node_that_leaves_a_pool_keeps_the_managed_group_until_its_node_is_deleted() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[MANAGED, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let group = stage.groups(&stage.group("web").await).await.remove(0);
    let leaving = &stage.servers[0];
    let has_group = async || {
        let port = stage.cloud.neutron().get(&format!("ports/{}", leaving.port())).await;
        texts(&port["security_groups"]).contains(group.id())
    };

    exclude(&stage, leaving).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    controller.restart();
    resynced(&controller).await;
    assert!(has_group().await);

    stage.cluster.delete_node(&leaving.name).await;
    eventually("the port to lose the group", async || !has_group().await).await;
}

#[tokio::test]
async fn a_member_whose_address_has_gone_to_a_stranger_is_removed_even_if_it_is_the_last() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let lose = async |server: &Server| {
        stage.replace_server(server, "stranger").await;
        stage.cluster.delete_node(&server.name).await;
    };

    controller.kill();
    exclude(&stage, &stage.servers[0]).await;
    lose(&stage.servers[1]).await;
    controller.restart();
    balancer.await_members(80, stage.members_on("web", &stage.servers[..1]).await).await;

    lose(&stage.servers[0]).await;
    balancer.await_members(80, [].into()).await;
    stage.condition("web", "NoMembers").await;
}

#[tokio::test]
async fn when_no_node_is_left_the_members_whose_servers_still_exist_stay() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    controller.kill();
    for server in &stage.servers {
        stage.cluster.delete_node(&server.name).await;
    }
    controller.restart();

    stage.condition("web", "NoMembers").await;
    consistently("both members", A_WHILE, async || balancer.members(80).await.len() == 2).await;
}

#[tokio::test]
async fn a_node_whose_server_was_rebuilt_at_its_address_is_warned_that_it_lacks_the_group() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[MANAGED, FAST_RESYNC]).await;
    stage.expose("web", json!({}), json!({})).await;
    let old = &stage.servers[0];

    stage.replace_server(old, &old.name).await;

    stage.warning("Node", &old.name, |message| message.contains("group")).await;
    assert_never_closed(&simulator);
}
