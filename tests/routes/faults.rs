use simulated_cloud::{Gate, RouteLimit};

use super::*;

#[tokio::test]
async fn at_the_routers_quota_the_routes_that_fit_are_made_and_the_rest_when_room_comes() {
    let cloud = Cloud::lab().await.new_project().await;
    let cluster = Cluster::lease().await;
    cloud.set_network_quota(json!({"router_route": 2})).await;
    for index in 0..3 {
        let server = machine(&cloud, &format!("worker-{index}")).await;
        cluster.join_initialized_with(&server, ipv4_range(index)).await;
    }
    let _controller = controller(&cluster, &cloud).flag(NO_RESYNC).start().await;

    let message = cluster.await_event("Node", "worker-2", FAILED).await;
    assert!(message.contains("limit of 2 routes") && message.contains("router_route"), "{message}");
    await_unrouted(&cluster, "worker-2").await;
    await_routed(&cluster, "worker-1").await;

    cluster.delete_node("worker-0").await;
    await_routed(&cluster, "worker-2").await;
}

#[tokio::test]
async fn a_routers_limit_is_found_in_few_writes_and_a_raised_one_is_noticed() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.configure(|settings| settings.route_limit = Some(RouteLimit::MaxRoutes(30)));
    for index in 0..45 {
        let server = Server::from(simulator.add_server(&format!("worker-{index:02}")));
        cluster.join_initialized_with(&server, ipv4_range(index)).await;
    }
    let controller = controller(&cluster, &cloud).flag(FAST_RESYNC).start().await;

    let message = cluster.await_event("Node", "worker-44", FAILED).await;
    assert!(message.contains("limit of 30 routes"), "{message}");
    assert_eq!(routes(&cloud).await.len(), 30);
    let mut writes = controller.cloud_changes();
    writes.retain(|write| !write.uri.contains("/tags/"));
    let is_to_router = |write: &&harness::Request| write.uri.contains("/routers/");
    assert!(writes.iter().take_while(is_to_router).count() <= 12, "{writes:#?}");
    assert_eq!(writes.iter().filter(|write| !is_to_router(write)).count(), 30);

    simulator.configure(|settings| settings.route_limit = None);
    await_routed(&cluster, "worker-44").await;
}

#[tokio::test]
async fn a_node_that_is_not_on_the_router_says_so() {
    let (cluster, cloud, simulator) = simulated().await;
    let fine = Server::from(simulator.add_server("fine"));
    let network = cloud.create_network("isolated").await;
    cloud.create_subnet(&network, "isolated", "192.168.0.0/24").await;
    let isolated = cloud.boot_with("isolated", json!({"networks": [{"uuid": network}]})).await;
    cluster.join_initialized_with(&fine, ipv4_range(1)).await;
    cluster.join_initialized_with(&isolated, ipv4_range(2)).await;
    let foreign =
        harness::merged(ipv4_range(3), json!({"spec": {"providerID": "static://foreign"}}));
    let foreign = cluster
        .join_initialized_with(&Server { name: "foreign".into(), ..isolated.clone() }, foreign)
        .await;
    let controller = controller(&cluster, &cloud).flag(FAST_RESYNC).start().await;

    await_routed(&cluster, "fine").await;
    await_unrouted(&cluster, "isolated").await;
    let message = cluster.await_event("Node", "isolated", FAILED).await;
    assert!(message.contains(&isolated.ipv4()) && message.contains("router-id"), "{message}");
    await_passes(&controller, 1).await;
    assert_eq!(cluster.node("foreign").await, foreign);
    assert_eq!(cluster.event_reasons("Node", "foreign").await, [""; 0]);
}

#[tokio::test]
async fn a_wrong_router_id_is_named_on_the_nodes_that_wait() {
    let (cluster, cloud, simulator) = simulated().await;
    cluster.join_initialized_with(&simulator.add_server("worker").into(), pod_cidrs(1)).await;
    let wrong = "[Route]\nrouter-id=00000000-0000-4000-8000-000000000000";
    let _controller = controller(&cluster, &cloud).config(wrong).start().await;

    let message = cluster.await_event("Node", "worker", FAILED).await;
    assert!(message.contains("check [Route] router-id"), "{message}");
}

#[tokio::test]
async fn an_outage_or_a_moment_without_addresses_takes_no_route_away() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_initialized_with(&server, pod_cidrs(1)).await;
    let controller = controller(&cluster, &cloud).flag(FAST_RESYNC).start().await;
    await_routed(&cluster, "worker").await;
    let before = cluster.node("worker").await;

    simulator.traffic().inject(|request| request.is("GET", "/ports").then(|| Fault::html(404)));
    controller.await_log("cannot reconcile routes").await;
    simulator.traffic().heal();
    await_passes(&controller, 1).await;
    assert_eq!(cluster.node("worker").await, before);

    cluster.patch_node_status("worker", json!({"addresses": []})).await;
    cluster.await_event("Node", "worker", FAILED).await;
    assert_eq!(routes(&cloud).await, routes_to(&server, 1));
    assert_eq!(pairs(&cloud, server.port()).await, ranges(1));
}

#[tokio::test]
async fn a_node_is_unavailable_until_its_address_pair_is_in_place_too() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.traffic().inject(|request| request.is("PUT", "/ports/").then(|| Fault::status(500)));
    cluster.join_initialized_with(&simulator.add_server("worker").into(), pod_cidrs(1)).await;
    let _controller = controller(&cluster, &cloud).flag(NO_RESYNC).start().await;
    await_unrouted(&cluster, "worker").await;

    simulator.traffic().heal();
    await_routed(&cluster, "worker").await;
}

#[tokio::test]
async fn a_crash_after_any_write_of_a_handover_leaves_no_pair_behind() {
    // Each of the two ports takes a write of pairs and two of tags, and the router takes one.
    const WRITES: usize = 7;
    for write in 0..WRITES {
        let (cluster, cloud, simulator) = simulated().await;
        let [old, new] = ["old", "new"].map(|name| Server::from(simulator.add_server(name)));
        cluster.join_initialized_with(&old, pod_cidrs(1)).await;
        let controller = controller(&cluster, &cloud).start().await;
        await_routed(&cluster, "old").await;
        controller.kill();
        cluster.delete_node("old").await;
        simulator.traffic().clear_log();
        cluster.join_initialized_with(&new, pod_cidrs(1)).await;
        let gate = Gate::new();
        simulator.traffic().inject_at_write(write, Fault::HoldReply(gate.clone()));
        controller.restart();

        gate.reached().await;
        controller.restart();

        await_routed(&cluster, "new").await;
        eventually_eq("the old tags", [""; 0], async || tagged(&cloud, old.port()).await).await;
        assert_eq!(routes(&cloud).await, routes_to(&new, 1));
        assert_eq!(pairs(&cloud, old.port()).await, [""; 0]);
        assert_eq!(pairs(&cloud, new.port()).await, ranges(1));
        assert_eq!(changes(&controller), [1, 2, 4], "{:#?}", controller.cloud_writes());
    }
}

#[tokio::test]
async fn a_pass_gives_up_on_address_pairs_after_a_few_failures() {
    let (cluster, cloud, simulator) = simulated().await;
    for (server, index) in simulator.add_servers("worker", 30).into_iter().zip(0..) {
        cluster.join_initialized_with(&server.into(), ipv4_range(index)).await;
    }
    // Transient, and no outage, so that the circuit breaker hides no attempt.
    simulator.traffic().inject(|request| {
        (request.is("PUT", "/ports/") && !request.is("PUT", "/tags/")).then(|| Fault::status(409))
    });
    let controller = controller(&cluster, &cloud).start().await;

    await_passes(&controller, 2).await;
    for pass in controller.requests().split(|request| request.uri.contains("/routers/")) {
        let of_pairs = pass.iter().filter(|it| it.is_write() && !it.uri.contains("/tags/"));
        assert!(of_pairs.count() < 12, "{pass:#?}");
    }
    simulator.traffic().heal();
    await_routed(&cluster, "worker-29").await;
}

#[tokio::test]
async fn a_subport_serves_only_the_node_whose_trunk_it_is_in() {
    let (cluster, cloud, simulator) = simulated().await;
    let [owner, other] = ["owner", "other"].map(|name| Server::from(simulator.add_server(name)));
    let subport = machine(&cloud, "subport").await;
    let fields = json!({"device_id": "", "device_owner": "trunk:subport"});
    let tagged =
        json!({"port_id": subport.port(), "segmentation_type": "vlan", "segmentation_id": 7});
    cloud.neutron().create("trunks", json!({"port_id": owner.port(), "sub_ports": [tagged]})).await;
    simulator.overwrite(simulated_cloud::Kind::Port, subport.port(), fields);
    for (server, index) in [(owner, 1), (other, 2)] {
        let server = Server { addresses: subport.addresses.clone(), ..server };
        cluster.join_initialized_with(&server, pod_cidrs(index)).await;
    }
    let _controller = controller(&cluster, &cloud).start().await;

    await_routed(&cluster, "owner").await;
    await_unrouted(&cluster, "other").await;
    assert_eq!(routes(&cloud).await, routes_to(&subport, 1));
    assert_eq!(pairs(&cloud, subport.port()).await, ranges(1));
}

#[tokio::test]
async fn plan_shows_the_tags_and_pairs_that_a_crash_has_left() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("old"));
    cluster.join_initialized_with(&server, pod_cidrs(1)).await;
    let controller = controller(&cluster, &cloud).start().await;
    await_routed(&cluster, "old").await;
    controller.kill();
    cluster.delete_node("old").await;
    set_routes(&cloud, &Routes::new()).await;

    let plan = controller.run(&["plan"]).await;

    assert_eq!(plan.code, 2, "{plan}");
    assert_eq!(plan.to_string().matches("of the former route").count(), 2, "{plan}");
}
