//! Pools follow the nodes.

use harness::{Cloud, Cluster, ValueExt, json};

use crate::stage::*;

#[tokio::test]
async fn members_follow_nodes_their_labels_and_their_addresses_and_are_never_emptied() {
    let stage = Stage::new().await;
    let (cluster, servers) = (&stage.cluster, stage.with_spare_server().await);
    let _controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("web", json!({INTERNAL: "true"}), json!({})).await;
    let serving =
        async |servers| balancer.await_members(80, stage.members_on("web", servers).await).await;
    let label = async |index: usize, labels| {
        cluster.patch_node(&servers[index].name, json!({"metadata": {"labels": labels}})).await
    };

    let not_ready = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    cluster.patch_node_status(&servers[1].name, not_ready).await;
    cluster.join_initialized(&servers[2]).await;
    serving(&servers).await;
    stage.event("web", "UpdatedLoadBalancer").await;

    label(0, json!({"node.kubernetes.io/exclude-from-external-load-balancers": "", "edge": "yes"}))
        .await;
    serving(&servers[1..]).await;

    stage.annotate("web", json!({"node-selector": "edge=yes"})).await;
    stage.event("web", "UnAvailableLoadBalancer").await;
    assert_eq!(balancer.members(80).await.len(), 2);
    label(2, json!({"edge": "yes"})).await;
    serving(&servers[2..]).await;
    stage.ready("web").await;

    cluster.patch_node_status(&servers[2].name, json!({"addresses": []})).await;
    stage.condition("web", "NoMembers").await;
    assert_eq!(balancer.members(80).await.len(), 1);
    cluster
        .patch_node_status(
            &servers[2].name,
            json!({"addresses": [{"type": "InternalIP", "address": servers[0].ipv4()}]}),
        )
        .await;
    serving(&servers[..1]).await;
}

#[tokio::test]
async fn members_use_the_nic_on_the_member_subnet_even_if_the_node_hides_it() {
    let cloud = Cloud::chosen().await;
    let network = cloud.create_network(&harness::unique("second")).await;
    let subnet = cloud.create_subnet(&network, "second", "10.9.0.0/24").await;
    let nics = json!({"networks": [{"uuid": cloud.network("private")}, {"uuid": network}]});
    let server = cloud.boot_with(&harness::unique("two-nics"), nics).await;
    let second = server
        .addresses
        .iter()
        .map(ToString::to_string)
        .find(|ip| ip.starts_with("10.9."))
        .unwrap();
    let stage = Stage::with(Cluster::lease().await, cloud, vec![server.clone()]).await;
    let controller = stage.controller(&[FAST_RESYNC]).await;

    let balancer =
        stage.expose("web", json!({"member-subnet-id": subnet, INTERNAL: "true"}), json!({})).await;
    let member = balancer.member_list(80).await.pop().unwrap();
    assert_eq!((member.text("address"), member.text("subnet_id")), (&*second, &*subnet));

    stage
        .cluster
        .patch_node_status(
            &server.name,
            json!({"addresses": [{"type": "InternalIP", "address": server.ipv4()}]}),
        )
        .await;
    resynced(&controller).await;
    assert_eq!(controller.cloud_changes().len(), 1);
}

#[tokio::test]
async fn a_port_without_a_node_port_gets_no_members_and_a_warning() {
    let stage = Stage::new().await;
    let controller = stage.controller(&[OVN, "manage-security-groups = true"]).await;
    let spec = json!({"allocateLoadBalancerNodePorts": false});
    stage.create("web", json!({INTERNAL: "true"}), spec).await;
    stage.condition_saying("web", "PartlyApplied", "has no node port").await;
    let balancer = stage.balancer(&stage.annotation("web", "load-balancer-id").await.unwrap());
    assert!(
        stage
            .event("web", "LoadBalancerNoNodePort")
            .await
            .contains("allocateLoadBalancerNodePorts")
    );
    assert!(balancer.members(80).await.is_empty());
    assert!(controller.cloud_changes().iter().all(|write| write.status < 300));
    stage.delete("web").await;
}

#[tokio::test]
async fn a_node_of_another_provider_is_a_member_like_any_other() {
    let (stage, simulator) = Stage::simulated().await;
    let foreign = harness::Server::from(simulator.add_server("foreign"));
    stage
        .cluster
        .join_initialized_with(&foreign, json!({"spec": {"providerID": "rke2://foreign"}}))
        .await;
    let _controller =
        stage.bare_builder().config("[LoadBalancer]\nmanage-security-groups = true").start().await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    assert_eq!(balancer.members(80).await.len(), 3);
}
