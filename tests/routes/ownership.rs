use super::*;

#[tokio::test]
async fn two_clusters_with_one_name_and_pod_range_share_a_router_without_harm() {
    let simulator = SimulatedCloud::start().await;
    let cloud = Cloud::simulated(&simulator);
    let (one, two) = Cluster::lease_two().await;
    let [first, second, rival] =
        ["first", "second", "rival"].map(|name| Server::from(simulator.add_server(name)));
    let start = async |cluster| {
        controller(cluster, &cloud).flags([FAST_RESYNC, "--cluster-name=kubernetes"]).start().await
    };
    let controllers = [start(&one).await, start(&two).await];
    one.join_initialized_with(&first, pod_cidrs(1)).await;
    two.join_initialized_with(&second, pod_cidrs(2)).await;
    await_routed(&one, "first").await;
    await_routed(&two, "second").await;

    two.join_initialized_with(&rival, pod_cidrs(1)).await;
    await_unrouted(&two, "rival").await;
    let message = two.await_event("Node", "rival", FAILED).await;
    assert!(message.contains(&format!("via {}", first.ipv4())), "{message}");
    for controller in &controllers {
        await_passes(controller, 1).await;
        assert_eq!(changes(controller), [1, 1, 2], "{:#?}", controller.cloud_writes());
    }
    assert_eq!(routes(&cloud).await, &routes_to(&first, 1) | &routes_to(&second, 2));

    one.delete_node("first").await;
    await_routed(&two, "rival").await;
    assert_eq!(routes(&cloud).await, &routes_to(&rival, 1) | &routes_to(&second, 2));
}

#[tokio::test]
async fn an_adopted_route_goes_with_a_node_that_is_deleted_while_the_controller_is_down() {
    let (cluster, cloud) = chosen().await;
    let (ours, theirs) = (machine(&cloud, "ours").await, machine(&cloud, "theirs").await);
    for (server, index) in [(&ours, 1), (&theirs, 2)] {
        let [v4, v6] = ranges(index);
        set_pairs(&cloud, server.port(), &[&v4, &v6]).await;
    }
    set_routes(&cloud, &(&routes_to(&ours, 1) | &routes_to(&theirs, 2))).await;
    cluster.join_initialized_with(&ours, pod_cidrs(1)).await;
    let controller = controller(&cluster, &cloud).start().await;
    eventually_eq("the tags", ranges(1), async || tagged(&cloud, ours.port()).await).await;

    controller.kill();
    cluster.delete_node("ours").await;
    controller.restart();

    eventually_eq("the tags", [""; 0], async || tagged(&cloud, ours.port()).await).await;
    assert_eq!(routes(&cloud).await, routes_to(&theirs, 2));
    assert_eq!(pairs(&cloud, ours.port()).await, [""; 0]);
    assert_eq!(pairs(&cloud, theirs.port()).await, ranges(2));
}

#[tokio::test]
async fn where_tags_are_refused_a_node_is_still_routed_and_unrouted() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.traffic().inject(|request| request.is("PUT", "/tags/").then(|| Fault::status(403)));
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_initialized_with(&server, pod_cidrs(1)).await;
    let _controller = controller(&cluster, &cloud).start().await;
    await_routed(&cluster, "worker").await;

    cluster.delete_node("worker").await;
    eventually_eq("the routes", Routes::new(), async || routes(&cloud).await).await;
    assert_eq!(pairs(&cloud, server.port()).await, [""; 0]);
}
