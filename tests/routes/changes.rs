use super::*;

#[tokio::test]
async fn a_dual_stack_node_is_routed_and_unrouted_around_other_peoples_routes_and_pairs() {
    let (cluster, cloud) = lab().await;
    let server = cloud.boot(&unique("worker")).await;
    // This one contains the cluster's range, which doesn't make it ours.
    let theirs = Routes::from([("10.0.0.0/8".into(), server.ipv4())]);
    set_routes(&cloud, &theirs).await;
    set_pairs(&cloud, server.port(), &["10.0.0.0/8"]).await;
    let with_nodes = "--controllers=cloud-node,route";
    let controller = controller(&cluster, &cloud).flags([with_nodes, NO_RESYNC]).start().await;

    cluster.join_with(&server, pod_cidrs(1)).await;
    await_routed(&cluster, &server.name).await;
    assert_eq!(routes(&cloud).await, &theirs | &routes_to(&server, 1));
    let [v4, v6] = ranges(1);
    assert_eq!(pairs(&cloud, server.port()).await, ["10.0.0.0/8", &v4, &v6]);
    assert_eq!(changes(&controller), [1, 1, 2], "{:#?}", controller.cloud_writes());

    cluster.delete_node(&server.name).await;
    eventually_eq("the routes", theirs, async || routes(&cloud).await).await;
    assert_eq!(pairs(&cloud, server.port()).await, ["10.0.0.0/8"]);
    eventually_eq("the tags", [""; 0], async || tagged(&cloud, server.port()).await).await;
}

#[tokio::test]
async fn routes_follow_a_change_of_address_and_a_range_that_goes_to_a_new_node() {
    let (cluster, cloud) = chosen().await;
    let (first, second) = (machine(&cloud, "first").await, machine(&cloud, "second").await);
    let _controller = controller(&cluster, &cloud).flag(NO_RESYNC).start().await;
    cluster.join_initialized_with(&first, pod_cidrs(1)).await;
    await_routed(&cluster, &first.name).await;

    let fixed_ips = json!([{"ip_address": "10.0.15.250"}, {"ip_address": first.ipv6()}]);
    cloud
        .neutron()
        .update(&format!("ports/{}", first.port()), json!({"fixed_ips": fixed_ips}))
        .await;
    let addresses =
        ["10.0.15.250", &first.ipv6()].map(|ip| json!({"type": "InternalIP", "address": ip}));
    cluster.patch_node_status(&first.name, json!({"addresses": addresses})).await;
    let moved = Routes::from_iter(ranges(1).into_iter().zip(["10.0.15.250".into(), first.ipv6()]));
    eventually_eq("the routes", moved, async || routes(&cloud).await).await;
    assert_eq!(pairs(&cloud, first.port()).await, ranges(1));

    cluster.delete_node(&first.name).await;
    cluster.join_initialized_with(&second, pod_cidrs(1)).await;
    await_routed(&cluster, &second.name).await;
    assert_eq!(routes(&cloud).await, routes_to(&second, 1));
    assert_eq!(pairs(&cloud, first.port()).await, [""; 0]);
    assert_eq!(pairs(&cloud, second.port()).await, ranges(1));
}

#[tokio::test]
async fn a_route_moves_in_one_write_and_always_leads_to_a_port_with_its_pair() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    let fields = json!({"network_id": cloud.network("private"), "device_id": server.id});
    let second = cloud.neutron().create("ports", fields).await;
    cluster.join_initialized_with(&server, ipv4_range(1)).await;
    let controller = controller(&cluster, &cloud).flag(NO_RESYNC).start().await;
    await_routed(&cluster, "worker").await;
    let before = controller.cloud_changes().len();

    let address = second["fixed_ips"][0].text("ip_address");
    let addresses = json!({"addresses": [{"type": "InternalIP", "address": address}]});
    cluster.patch_node_status("worker", addresses).await;

    eventually_eq("the old tags", [""; 0], async || tagged(&cloud, server.port()).await).await;
    let [range, _] = ranges(1);
    assert_eq!(routes(&cloud).await, Routes::from([(range.clone(), address.into())]));
    assert_eq!(pairs(&cloud, second.id()).await, [range]);
    assert_eq!(pairs(&cloud, server.port()).await, [""; 0]);
    let mut writes = controller.cloud_changes().split_off(before);
    writes.retain(|write| !write.uri.contains("/tags/"));
    let written = Vec::from_iter(writes.iter().filter_map(|write| write.uri.rsplit('/').next()));
    assert_eq!(written, [second.id(), cloud.router(), server.port()]);
}

#[tokio::test]
async fn what_is_in_place_is_adopted_with_only_tags_and_repaired_when_removed_by_hand() {
    let (cluster, cloud) = chosen().await;
    let server = machine(&cloud, "worker").await;
    let [v4, v6] = ranges(1);
    set_routes(&cloud, &routes_to(&server, 1)).await;
    set_pairs(&cloud, server.port(), &[&v4, &v6]).await;
    cluster.join_initialized_with(&server, pod_cidrs(1)).await;
    let controller = controller(&cluster, &cloud).flag(FAST_RESYNC).start().await;
    await_routed(&cluster, &server.name).await;
    await_passes(&controller, 2).await;
    assert_eq!(changes(&controller), [0, 0, 2], "{:#?}", controller.cloud_writes());
    assert_eq!(cluster.changes().len(), 1, "{:#?}", cluster.writes());

    set_pairs(&cloud, server.port(), &[&v6]).await;
    eventually_eq("the pairs", ranges(1), async || pairs(&cloud, server.port()).await).await;
    cluster.await_event("Node", &server.name, "RouteRepaired").await;

    set_routes(&cloud, &Routes::new()).await;
    eventually_eq("the routes", routes_to(&server, 1), async || routes(&cloud).await).await;
}

#[tokio::test]
async fn a_port_on_another_network_with_the_same_address_is_not_touched() {
    let (cluster, cloud, simulator) = simulated().await;
    let elsewhere = cloud.with_new_network().await;
    let server = Server::from(simulator.add_server("worker"));
    let fields = json!({"network_id": elsewhere.network("private"), "fixed_ips": [{"ip_address": server.ipv4()}]});
    let twin = cloud.neutron().create("ports", fields).await;
    let unlinked = json!({"spec": {"providerID": "k3s://worker"}});
    cluster.join_initialized_with(&server, harness::merged(pod_cidrs(1), unlinked)).await;
    let _controller = controller(&cluster, &cloud).start().await;

    await_routed(&cluster, "worker").await;
    assert_eq!(pairs(&cloud, server.port()).await, ranges(1));
    assert_eq!(pairs(&cloud, twin.id()).await, [""; 0]);
}

#[tokio::test]
async fn without_atomic_routes_the_list_is_rewritten_and_a_concurrent_edit_survives() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.configure(|settings| settings.hidden_extensions.extend(["extraroute-atomic"]));
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_initialized_with(&server, pod_cidrs(1)).await;
    let gate = simulated_cloud::Gate::new();
    simulator
        .traffic()
        .inject_once(Fault::Hold(gate.clone()), |request| request.is("PUT", "/routers/"));
    let controller = controller(&cluster, &cloud).start().await;

    gate.reached().await;
    let theirs = Routes::from([("192.168.0.0/24".into(), server.ipv4())]);
    set_routes(&cloud, &theirs).await;
    gate.release();

    await_routed(&cluster, "worker").await;
    assert_eq!(routes(&cloud).await, &theirs | &routes_to(&server, 1));
    cluster.delete_node("worker").await;
    eventually_eq("the routes", theirs, async || routes(&cloud).await).await;
    assert!(!controller.requests().iter().any(|request| request.uri.contains("extraroutes")));
}

#[tokio::test]
async fn address_pairs_are_skipped_without_port_security_or_the_extension() {
    for has_extension in [true, false] {
        let (cluster, cloud, simulator) = simulated().await;
        let server = Server::from(simulator.add_server("worker"));
        if has_extension {
            let open = json!({"port_security_enabled": false, "security_groups": []});
            cloud.neutron().update(&format!("ports/{}", server.port()), open).await;
        } else {
            simulator
                .configure(|settings| settings.hidden_extensions.extend(["allowed-address-pairs"]));
        }
        cluster.join_initialized_with(&server, pod_cidrs(1)).await;
        let controller = controller(&cluster, &cloud).start().await;

        await_routed(&cluster, "worker").await;
        assert_eq!(routes(&cloud).await, routes_to(&server, 1));
        assert_eq!(changes(&controller), [1, 0, 2], "{:#?}", controller.cloud_writes());
    }
}

#[tokio::test]
async fn plan_shows_additions_and_removals_and_makes_neither() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    set_routes(&cloud, &routes_to(&server, 2)).await;
    cluster.join_initialized_with(&server, pod_cidrs(1)).await;

    let output = controller(&cluster, &cloud).run(&["plan"]).await;

    assert_eq!(output.code, 2, "{output}");
    for change in
        ["add route 10.128.1.0/24", "add address pair 10.128.1.0/24", "remove route 10.128.2.0/24"]
    {
        assert!(output.stdout.contains(change), "{output}");
    }
    assert!(simulator.traffic().writes().is_empty());
}
