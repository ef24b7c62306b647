use simulated_cloud::{FaultProxy, Gate};

use super::*;

const PROJECT: &str = "node.openstack.org/project-id";
const LIFECYCLE_ONLY: &str = "--controllers=cloud-node-lifecycle";

/// A patch for a node that records the right project and region, and so needs no other evidence.
fn recorded(cloud: &Cloud) -> Value {
    let annotated = json!({"metadata": {"annotations": {PROJECT: cloud.project_id()}}});
    harness::merged(annotated, labelled(cloud.region()))
}

fn labelled(region: &str) -> Value {
    json!({"metadata": {"labels": {"topology.kubernetes.io/region": region}}})
}

/// A silent node whose server is gone, and which records the right project and region.
async fn join_orphan(
    cluster: &Cluster,
    cloud: &Cloud,
    simulator: &SimulatedCloud,
    patch: Value,
) -> Server {
    let server = Server::from(simulator.add_server(&unique("orphan")));
    cluster.join_initialized_with(&server, harness::merged(recorded(cloud), patch)).await;
    cluster.set_ready(&server.name, false).await;
    simulator.delete_server(&server.id);
    server
}

#[tokio::test]
async fn a_deleted_servers_node_is_removed_once_it_is_not_ready() {
    let (cluster, cloud) = lab().await;
    let server = cloud.boot(&unique("worker")).await;
    cluster.join(&server).await;
    let controller = controller(&cluster, &cloud).flag(FAST_REFRESH).start().await;
    cluster.await_initialized(&server.name).await;

    cloud.delete_server(&server).await;
    await_checks(&controller, 2).await;
    cluster.set_ready(&server.name, false).await;

    await_gone(&cluster, &server.name).await;
    cluster.await_event("Node", &server.name, "DeletingNode").await;
}

#[tokio::test]
async fn a_credential_for_the_wrong_project_deletes_nothing() {
    let (cluster, cloud) = chosen().await;
    let servers = cloud.shared_servers(3).await;
    cluster.join_initialized_with(&servers[0], recorded(&cloud)).await;
    cluster.join_initialized(&servers[1]).await;
    cluster.join_initialized(&servers[2]).await;
    for server in &servers[..2] {
        cluster.set_ready(&server.name, false).await;
    }
    let _controller = controller(&cluster, &cloud.trustee()).start().await;

    for (server, reason) in servers.iter().zip([cloud.project_id(), "no other node's server"]) {
        let message = cluster.await_event("Node", &server.name, "NodeNotDeleted").await;
        assert!(message.contains(reason), "{message}");
        assert!(cluster.find_node(&server.name).await.is_some());
    }
}

#[tokio::test]
async fn a_404_that_is_not_novas_word_on_the_server_deletes_nothing() {
    let (cluster, cloud) = chosen().await;
    let proxy = FaultProxy::start(cloud.manifest()).await;
    let server = cloud.shared_servers(1).await.remove(0);
    cluster.join_initialized_with(&server, recorded(&cloud)).await;
    cluster.set_ready(&server.name, false).await;

    for fault in [
        Fault::html(404),
        Fault::json(404, json!({"message": format!("no route for /servers/{}", server.id)})),
        Fault::json(404, json!({"itemNotFound": {"code": 404, "message": "Not here."}})),
    ] {
        proxy
            .traffic()
            .inject(move |request| (request.service == Service::Nova).then(|| fault.clone()));
        let controller =
            controller(&cluster, &cloud).flag(LIFECYCLE_ONLY).through(&proxy).start().await;
        let failed_checks = async || controller.logs().matches("cannot check nodes").count() >= 3;
        eventually("three failed checks", failed_checks).await;
        assert!(cluster.find_node(&server.name).await.is_some());
    }
}

#[tokio::test]
async fn another_nodes_server_is_evidence_enough_for_a_node_that_we_never_saw() {
    let (cluster, cloud, simulator) = simulated().await;
    let servers = Vec::from_iter(simulator.add_servers("worker", 8).into_iter().map(Server::from));
    for server in &servers {
        cluster.join_initialized(server).await;
    }
    // Most of the other nodes have lost their servers too, but are still Ready.
    servers[..7].iter().for_each(|server| simulator.delete_server(&server.id));
    cluster.set_ready("worker-0", false).await;
    let _controller = controller(&cluster, &cloud).flag(LIFECYCLE_ONLY).start().await;

    await_gone(&cluster, "worker-0").await;
    assert!(cluster.find_node("worker-1").await.is_some());
}

#[tokio::test]
async fn a_mistyped_provider_id_does_not_cost_a_running_server_its_node() {
    let (cluster, cloud, simulator) = simulated().await;
    cluster.join_initialized(&simulator.add_server("witness").into()).await;
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_with(&server, json!({"spec": {"providerID": "openstack:///worker"}})).await;
    cluster.set_ready("worker", false).await;
    let _controller = controller(&cluster, &cloud).start().await;

    let message = cluster.await_event("Node", "worker", "NodeNotDeleted").await;
    assert!(message.contains(&server.id), "{message}");
    assert!(cluster.find_node("worker").await.is_some());
}

#[tokio::test]
async fn a_not_found_that_nova_does_not_repeat_deletes_nothing() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_initialized_with(&server, recorded(&cloud)).await;
    cluster.set_ready("worker", false).await;
    let message = format!("Instance {} could not be found.", server.id);
    let not_found = Fault::json(404, json!({"itemNotFound": {"code": 404, "message": message}}));
    let mut every_other = [Some(not_found), None].into_iter().cycle();
    simulator
        .traffic()
        .inject(move |request| request.is("GET", "/servers/").then(|| every_other.next())??);
    let controller = controller(&cluster, &cloud).flag(LIFECYCLE_ONLY).start().await;

    await_checks(&controller, 8).await;
    assert!(cluster.find_node("worker").await.is_some());
}

#[tokio::test]
async fn servers_in_an_unreachable_cell_keep_their_nodes() {
    let (cluster, cloud, simulator) = simulated().await;
    let servers = Vec::from_iter(simulator.add_servers("worker", 8).into_iter().map(Server::from));
    for server in &servers {
        cluster.join_initialized(server).await;
        cluster.set_ready(&server.name, false).await;
    }
    servers[..2].iter().for_each(|server| simulator.set_server_listed(&server.id, false));
    let unreachable = servers[0].id.clone();
    simulator
        .traffic()
        .inject(move |request| request.is("GET", &unreachable).then(|| Fault::status(500)));
    simulator.delete_server(&servers[2].id);
    let controller = controller(&cluster, &cloud).start().await;

    await_gone(&cluster, "worker-2").await;
    await_checks(&controller, 12).await;
    for name in ["worker-0", "worker-1"] {
        assert!(cluster.find_node(name).await.is_some(), "{name}");
    }
}

#[tokio::test]
async fn another_regions_node_is_kept_whether_its_id_or_its_label_says_so() {
    let (cluster, cloud, simulator) = simulated().await;
    let by_id = json!({"spec": {"providerID": "openstack://Elsewhere/0000"}});
    let by_id = join_orphan(&cluster, &cloud, &simulator, by_id).await;
    let by_label = join_orphan(&cluster, &cloud, &simulator, labelled("Elsewhere")).await;
    let _controller = controller(&cluster, &cloud).start().await;

    let message = cluster.await_event("Node", &by_label.name, "NodeNotDeleted").await;
    assert!(message.contains("Elsewhere"), "{message}");
    for server in [by_id, by_label] {
        assert!(cluster.find_node(&server.name).await.is_some());
    }
}

#[tokio::test]
async fn without_a_configured_region_only_a_node_of_the_same_region_is_evidence() {
    let (cluster, cloud, simulator) = simulated().await;
    cluster.join_initialized_with(&simulator.add_server("witness").into(), recorded(&cloud)).await;
    let near = join_orphan(&cluster, &cloud, &simulator, json!({})).await;
    let far = join_orphan(&cluster, &cloud, &simulator, labelled("Elsewhere")).await;
    let _controller = controller(&cluster, &cloud).config("region =").start().await;

    await_gone(&cluster, &near.name).await;
    let message = cluster.await_event("Node", &far.name, "NodeNotDeleted").await;
    assert!(message.contains("Elsewhere") && message.contains("[Global] region"), "{message}");
    assert!(cluster.find_node(&far.name).await.is_some());
}

#[tokio::test]
async fn deletion_can_be_turned_off() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = join_orphan(&cluster, &cloud, &simulator, json!({})).await;
    let _controller =
        controller(&cluster, &cloud).config("[Node]\ndelete-missing=false").start().await;

    let message = cluster.await_event("Node", &server.name, "NodeNotDeleted").await;
    assert!(message.contains("delete-missing"), "{message}");
    assert!(cluster.find_node(&server.name).await.is_some());
}

#[tokio::test]
async fn a_node_that_is_registered_again_during_the_last_check_is_not_the_one_deleted() {
    let (cluster, cloud, simulator) = simulated().await;
    let old = join_orphan(&cluster, &cloud, &simulator, json!({})).await;
    let gate = Gate::new();
    let mut faults = [None, Some(Fault::HoldReply(gate.clone()))].into_iter();
    simulator
        .traffic()
        .inject(move |request| request.is("GET", "/servers/").then(|| faults.next())??);
    let controller = controller(&cluster, &cloud).flag(LIFECYCLE_ONLY).start().await;
    gate.reached().await;

    cluster.delete_node(&old.name).await;
    cluster.join_initialized(&simulator.add_server(&old.name).into()).await;
    let new = cluster.set_ready(&old.name, false).await;
    gate.release();

    await_checks(&controller, 3).await;
    assert_eq!(cluster.node(&old.name).await, new);
}

#[tokio::test]
async fn a_refused_deletion_is_an_event() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = join_orphan(&cluster, &cloud, &simulator, json!({})).await;
    let without_delete = |permission: &harness::Permission| match permission.resource {
        "nodes" => harness::Permission { verbs: &["get", "list", "watch", "patch"], ..*permission },
        _ => *permission,
    };
    let role = Vec::from_iter(harness::Permission::UPSTREAM.iter().map(without_delete));
    let _controller = controller(&cluster, &cloud).allow_only(&role).start().await;

    let message = cluster.await_event("Node", &server.name, "DeletingNodeFailed").await;
    assert!(message.contains("403"), "{message}");
}
