use super::*;

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[tokio::test]
async fn a_stopped_servers_node_is_tainted_until_it_is_ready_again() {
    let (cluster, cloud) = chosen().await;
    let server = cloud.boot(&unique("worker")).await;
    cluster.join_initialized(&server).await;
    let only_this = "--controllers=cloud-node-lifecycle";
    let controller = controller(&cluster, &cloud).flag(only_this).start().await;

    cloud.stop_server(&server).await;
    cluster.set_ready(&server.name, false).await;
    await_taint(&cluster, &server.name, SHUTDOWN_TAINT, true).await;

    cloud.start_server(&server).await;
    await_checks(&controller, 2).await;
    let node = cluster.node(&server.name).await;
    assert!(node.has_taint(SHUTDOWN_TAINT) && !node.has_taint(OUT_OF_SERVICE));

    cluster.set_ready(&server.name, true).await;
    await_taint(&cluster, &server.name, SHUTDOWN_TAINT, false).await;

    cloud.server_action(&server, json!({"shelve": null}), "SHELVED_OFFLOADED").await;
    cluster.set_ready(&server.name, false).await;
    await_taint(&cluster, &server.name, SHUTDOWN_TAINT, true).await;
}

#[tokio::test]
async fn every_status_keeps_the_node_and_only_those_that_mean_off_taint_it() {
    let (cluster, cloud, simulator) = simulated().await;
    let off = ["SHUTOFF", "SHELVED", "SHELVED_OFFLOADED"];
    let others = [
        "ACTIVE",
        "REBOOT",
        "RESIZE",
        "MIGRATING",
        "ERROR",
        "PAUSED",
        "SOFT_DELETED",
        "NEW_IN_2030",
    ];
    let name = |status: &str| status.to_lowercase().replace('_', "-");
    for status in off.into_iter().chain(others) {
        let server = Server::from(simulator.add_server(&name(status)));
        simulator.set_server_status(&server.id, status);
        cluster.join_initialized(&server).await;
        cluster.set_ready(&server.name, false).await;
    }
    let controller = controller(&cluster, &cloud).start().await;

    for status in off {
        await_taint(&cluster, &name(status), SHUTDOWN_TAINT, true).await;
    }
    await_checks(&controller, 4).await;
    for status in others {
        assert!(!cluster.node(&name(status)).await.has_taint(SHUTDOWN_TAINT), "{status}");
    }
}

#[tokio::test]
async fn a_node_goes_out_of_service_and_comes_back_only_when_ready() {
    let (cluster, cloud) = chosen().await;
    let server = cloud.boot(&unique("worker")).await;
    cloud.stop_server(&server).await;
    cluster.join_initialized(&server).await;
    cluster.set_ready(&server.name, false).await;
    let controller =
        controller(&cluster, &cloud).config("[Node]\nout-of-service-after=1s").start().await;
    await_taint(&cluster, &server.name, OUT_OF_SERVICE, true).await;
    cluster.await_event("Node", &server.name, "NodeOutOfService").await;

    // The taint is still known to be ours after a restart.
    cloud.start_server(&server).await;
    controller.restart();
    await_checks(&controller, 4).await;
    assert!(cluster.node(&server.name).await.has_taint(OUT_OF_SERVICE));

    cluster.set_ready(&server.name, true).await;
    await_taint(&cluster, &server.name, OUT_OF_SERVICE, false).await;
}

#[tokio::test]
async fn out_of_service_waits_for_its_time_and_for_nova_to_be_idle() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    simulator.set_server_status(&server.id, "SHUTOFF");
    cluster.join_initialized(&server).await;
    cluster.set_ready("worker", false).await;

    for (after, task) in [("1h", Value::Null), ("1ms", json!("powering-on"))] {
        simulator.overwrite(Kind::Server, &server.id, json!({"OS-EXT-STS:task_state": task}));
        let config = format!("[Node]\nout-of-service-after={after}");
        let controller = controller(&cluster, &cloud).config(config).start().await;
        await_checks(&controller, 6).await;
        let node = cluster.node("worker").await;
        assert!(node.has_taint(SHUTDOWN_TAINT) && !node.has_taint(OUT_OF_SERVICE), "{after}");
    }
}

#[tokio::test]
async fn a_ready_node_loses_our_taint_but_not_an_operators_even_with_the_cloud_down() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.traffic().inject(|request| (!request.is_login()).then(|| Fault::html(503)));
    let taints = json!([
        {"key": SHUTDOWN_TAINT, "effect": "NoSchedule"},
        {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"},
    ]);
    let server = Server::from(simulator.add_server("worker"));
    cluster.join_initialized_with(&server, json!({"spec": {"taints": taints}})).await;
    let config = "[Node]\nout-of-service-after=1s";
    let _controller = controller(&cluster, &cloud).config(config).start().await;

    await_taint(&cluster, "worker", SHUTDOWN_TAINT, false).await;
    assert!(cluster.node("worker").await.has_taint(OUT_OF_SERVICE));
}
