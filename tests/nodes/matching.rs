use super::*;

async fn assert_matched(cluster: &Cluster, node: &str, server: &Server) {
    assert_eq!(cluster.await_initialized(node).await.provider_id(), Some(&*server.provider_id()));
}

#[tokio::test]
async fn a_name_is_matched_exactly_although_nova_takes_it_as_a_pattern() {
    let (cluster, cloud) = lab().await;
    let stem = unique("node");
    let boot = async |suffix| cloud.boot(&format!("{stem}{suffix}")).await;
    let (one, ten, dotted, _) = tokio::join!(boot("-1"), boot("-10"), boot(".b"), boot("xb"));
    cloud.stop_server(&one).await;
    let with_domain = format!("{}.novalocal", ten.name);
    for server in [&one, &dotted, &called(&with_domain, &ten)] {
        cluster.join_with(server, without_uuid()).await;
    }
    let _controller = controller(&cluster, &cloud).start().await;

    assert_matched(&cluster, &one.name, &one).await;
    assert_matched(&cluster, &dotted.name, &dotted).await;
    assert_matched(&cluster, &with_domain, &ten).await;
}

#[tokio::test]
async fn a_listing_matches_names_as_single_lookups_do() {
    let (cluster, cloud, simulator) = simulated().await;
    let pairs = [
        ("node-1", "node-1"),
        ("node-10", "node-10"),
        ("a.b", "a.b"),
        ("axb", "axb"),
        ("w.novalocal", "w"),
    ];
    let servers = pairs.map(|(node, server)| called(node, &simulator.add_server(server).into()));
    for server in &servers {
        cluster.join_with(server, without_uuid()).await;
    }
    let _controller = controller(&cluster, &cloud).start().await;

    for server in &servers {
        assert_matched(&cluster, &server.name, server).await;
    }
}

#[tokio::test]
async fn the_system_uuid_tells_two_servers_of_one_name_apart() {
    let (cluster, cloud, simulator) = simulated().await;
    let [_, second] = ["twin"; 2].map(|name| Server::from(simulator.add_server(name)));
    cluster.join_with(&second, without_uuid()).await;
    let _controller = controller(&cluster, &cloud).start().await;
    let message = cluster.await_event("Node", "twin", "FailedToInitializeNode").await;
    assert!(message.contains("2 servers match"), "{message}");

    cluster
        .patch_node_status("twin", json!({"nodeInfo": {"systemUUID": second.id.to_uppercase()}}))
        .await;

    assert_matched(&cluster, "twin", &second).await;
}

#[tokio::test]
async fn a_short_name_never_takes_another_nodes_server() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_initialized(&called("first", &server)).await;
    cluster.join_with(&called("worker.elsewhere", &server), without_uuid()).await;
    let _controller = controller(&cluster, &cloud).start().await;

    let message = cluster.await_event("Node", "worker.elsewhere", "FailedToInitializeNode").await;
    assert!(message.contains("no server in this project has the name"), "{message}");
}

#[tokio::test]
async fn a_missed_name_never_deletes_a_node() {
    let (cluster, cloud, simulator) = simulated().await;
    let witness = Server::from(simulator.add_server("witness"));
    cluster.join_initialized(&witness).await;
    let unlinked = harness::merged(json!({"spec": {"providerID": ""}}), without_uuid());
    cluster.join_initialized_with(&called("nameless", &witness), unlinked).await;
    cluster.set_ready("nameless", false).await;
    let controller = controller(&cluster, &cloud).start().await;

    await_checks(&controller, 8).await;
    assert!(cluster.find_node("nameless").await.is_some());
}

#[tokio::test]
async fn a_server_that_the_list_leaves_out_is_not_passed_over_for_its_namesake() {
    let (cluster, cloud, simulator) = simulated().await;
    let [_, unlisted] = ["twin"; 2].map(|name| Server::from(simulator.add_server(name)));
    simulator.set_server_listed(&unlisted.id, false);
    cluster.join(&unlisted).await;
    for server in simulator.add_servers("worker", 5) {
        cluster.join(&server.into()).await;
    }
    let _controller = controller(&cluster, &cloud).start().await;

    assert_matched(&cluster, "twin", &unlisted).await;
}
