//! The harness's own promises, on which every other suite's verdicts rest.

use harness::{Cloud, Cluster, Controller, Lab, Permission, Server, ValueExt, eventually, json};
use simulated_cloud::SimulatedCloud;

fn imaginary_server() -> Server {
    Server { id: "id".into(), name: "node".into(), ports: vec![], addresses: vec![] }
}

#[tokio::test]
async fn two_clusters_share_nothing_and_keep_their_objects_across_a_restart() {
    let (one, other) = Cluster::lease_two().await;
    one.join(&imaginary_server()).await;
    one.create_service("web/front", json!({"metadata": {"finalizers": ["test/hold"]}})).await;

    one.stop_api_server().await;
    one.start_api_server().await;

    assert!(one.find_node("node").await.is_some());
    assert!(other.find_node("node").await.is_none());
    assert!(other.find_service("web/front").await.is_none());
    assert_ne!(one.uid().await, other.uid().await);
}

#[tokio::test]
async fn a_lease_starts_empty() {
    for _ in 0..3 {
        let cluster = Cluster::lease().await;
        let list_nodes = json!({"verb": "list", "resource": "nodes"});
        eventually("no role", async || !cluster.allows("someone", &list_nodes).await).await;

        // Each would fail on a leftover of the same name.
        cluster.join(&imaginary_server()).await;
        cluster
            .create_service("web/front", json!({"metadata": {"finalizers": ["test/hold"]}}))
            .await;
        cluster.delete_service("web/front").await;
        cluster.grant("someone", Permission::UPSTREAM).await;
    }
}

#[tokio::test]
async fn a_controller_has_upstreams_role_and_its_calls_are_recorded() {
    let (cluster, cloud) = (Cluster::lease().await, Cloud::lab().await);
    cluster.join(&imaginary_server()).await;
    cluster.set_ready("node", false).await;
    let kubectl = Controller::builder(Lab::get().program("kubectl"), &cluster, &cloud)
        .without_flags()
        .env("KUBECONFIG", "kubeconfig");

    let allowed = kubectl.run(&["label", "node", "node", "seen=yes"]).await;
    let refused = kubectl.run(&["get", "namespace", "kube-system"]).await;

    assert_eq!(allowed.code, 0, "{allowed}");
    assert!(refused.stderr.contains("Forbidden"), "{refused}");
    let writes = cluster.writes();
    let seen: Vec<_> = writes.iter().map(|call| (&*call.verb, &*call.resource)).collect();
    assert_eq!(seen, [("patch", "nodes")]);
    assert_eq!(writes[0].user, kubectl.identity());
}

#[tokio::test]
async fn the_simulated_cloud_takes_the_same_calls_as_the_lab() {
    let simulator = SimulatedCloud::start().await;
    let cloud = Cloud::simulated(&simulator).new_project().await;

    let server = cloud.boot("only").await;
    cloud.stop_server(&server).await;
    cloud.create_floating_ip(json!({"port_id": server.port()})).await;

    assert_eq!(server.addresses.len(), 2);
    assert_eq!(
        cloud.admin().nova().get(&format!("servers/{}", server.id)).await["status"],
        "SHUTOFF"
    );
    cloud.delete_server(&server).await;
}

#[tokio::test]
async fn a_new_project_has_its_own_network_servers_and_quotas() {
    let shared = Cloud::lab().await;
    let cloud = shared.new_project().await;
    cloud.set_network_quota(json!({"floatingip": 0})).await;

    let server = cloud.boot("only").await;

    let servers = cloud.nova().list("servers").await;
    assert_eq!(servers.iter().map(ValueExt::id).collect::<Vec<_>>(), [&server.id]);
    assert_eq!(server.addresses.len(), 2);
    assert_ne!(cloud.router(), shared.router());
    let request = json!({"floatingip": {"floating_network_id": cloud.network("public")}});
    assert_eq!(cloud.neutron().send("POST", "floatingips", request).await.status, 409);
}

#[tokio::test]
async fn the_labs_shared_servers_are_booted_once() {
    let cloud = Cloud::lab().await;
    assert_eq!(cloud.shared_servers(1).await[0].id, cloud.shared_servers(2).await[0].id);
}
