use futures::{StreamExt, stream};

use super::*;

const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=500", "--kube-api-burst=500"];

async fn for_each(servers: &[Server], action: impl AsyncFn(&Server)) {
    stream::iter(servers).for_each_concurrent(8, |server| action(server)).await;
}

fn add_servers(simulator: &SimulatedCloud, count: usize) -> Vec<Server> {
    simulator.add_servers("worker", count).into_iter().map(Server::from).collect()
}

/// How many nodes have the taint, and how many there are.
async fn census(cluster: &Cluster, taint: &str) -> (usize, usize) {
    let nodes = cluster.nodes().list(&Default::default()).await.unwrap().items;
    (nodes.iter().filter(|node| node.has_taint(taint)).count(), nodes.len())
}

fn is_listing(request: &harness::Request) -> bool {
    request.service == "nova"
        && request.uri.contains("/servers/detail")
        && !request.uri.contains("name=")
}

#[tokio::test]
async fn two_hundred_nodes_initialize_and_refresh_in_a_few_paged_requests() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.configure(|settings| settings.page_size = 120);
    for_each(&add_servers(&simulator, 200), async |server| drop(cluster.join(server).await)).await;
    let controller = controller(&cluster, &cloud).flags(UNTHROTTLED).start().await;

    eventually_eq("uninitialized nodes", (0, 200), async || {
        census(&cluster, UNINITIALIZED_TAINT).await
    })
    .await;
    assert_at_most(12, &controller.requests());

    eventually_eq("patches", 400, async || cluster.changes().len()).await;
    let node_writes = || cluster.writes().iter().filter(|call| call.resource != "events").count();
    let (writes, before) = (node_writes(), controller.requests().len());
    controller.restart();
    eventually("a refresh", async || controller.requests().len() >= before + 9).await;
    let quiet = async || node_writes() == writes && controller.requests().len() <= before + 12;
    consistently("no writes and no more requests", Duration::from_secs(2), quiet).await;
}

#[tokio::test]
async fn a_single_node_never_costs_a_listing_and_needs_no_timer() {
    let (cluster, cloud, simulator) = simulated().await;
    let servers = add_servers(&simulator, 50);
    let never = ["--node-status-update-frequency=24h", "--node-monitor-period=24h"];
    let controller = controller(&cluster, &cloud).flags(never).start().await;

    for (server, patch) in servers.iter().zip([json!({}), without_uuid()]) {
        cluster.join_with(server, patch).await;
        cluster.await_initialized(&server.name).await;
    }

    assert_at_most(9, &controller.requests());
    assert!(!controller.requests().iter().any(is_listing));
}

#[tokio::test]
async fn many_silent_nodes_cost_one_listing_a_check() {
    let (cluster, cloud, simulator) = simulated().await;
    let servers = add_servers(&simulator, 40);
    for_each(&servers, async |server| {
        simulator.set_server_status(&server.id, "SHUTOFF");
        cluster.join_initialized(server).await;
        cluster.set_ready(&server.name, false).await;
    })
    .await;
    let controller =
        controller(&cluster, &cloud).flag("--controllers=cloud-node-lifecycle").start().await;

    eventually_eq("tainted nodes", (40, 40), async || census(&cluster, SHUTDOWN_TAINT).await).await;
    await_checks(&controller, 3).await;
    let others = controller.requests().into_iter().filter(|r| !r.is_login() && !is_listing(r));
    assert_at_most(0, &Vec::from_iter(others));
    assert_at_most(40, &cluster.changes());
    assert_at_most(0, &cluster.all_events().await);
}

/// With the default period of five seconds, two checks are well within half a minute.
#[tokio::test]
async fn when_half_the_servers_are_deleted_their_nodes_go_at_the_second_check() {
    let (cluster, cloud, simulator) = simulated().await;
    let servers = add_servers(&simulator, 100);
    for_each(&servers, async |server| drop(cluster.join_initialized(server).await)).await;
    for_each(&servers[..50], async |server| {
        simulator.delete_server(&server.id);
        cluster.set_ready(&server.name, false).await;
    })
    .await;
    let only_this = "--controllers=cloud-node-lifecycle";
    let controller = Controller::builder(BINARY, &cluster, &cloud).flag(only_this).start().await;

    eventually_eq("the nodes", (0, 50), async || census(&cluster, SHUTDOWN_TAINT).await).await;
    let requests = controller.requests();
    for server in &servers[..50] {
        assert_eq!(requests.iter().filter(|request| request.uri.ends_with(&server.id)).count(), 2);
    }
    for server in &servers[50..] {
        assert!(cluster.find_node(&server.name).await.is_some());
    }
}

#[tokio::test]
async fn heartbeats_cause_no_request_and_no_write() {
    let (cluster, cloud, simulator) = simulated().await;
    cluster.join(&simulator.add_server("worker").into()).await;
    let controller = controller(&cluster, &cloud).start().await;
    cluster.await_event("Node", "worker", "Synced").await;
    let accepted = async || cluster.writes().iter().filter(|call| call.status != 409).count();
    eventually_eq("two patches and an event", 3, accepted).await;
    let (requests, writes) = (controller.requests().len(), cluster.writes().len());

    consistently("silence", Duration::from_secs(3), async || {
        cluster.set_ready("worker", true).await;
        controller.requests().len() == requests && cluster.writes().len() == writes
    })
    .await;
}

#[tokio::test]
async fn single_reads_stand_in_for_a_list_that_keeps_failing() {
    let (cluster, cloud, simulator) = simulated().await;
    for_each(&add_servers(&simulator, 120), async |server| drop(cluster.join(server).await)).await;
    simulator.traffic().inject(|request| request.is("GET", "/detail").then(|| Fault::status(500)));
    let controller = controller(&cluster, &cloud).flags(UNTHROTTLED).start().await;

    eventually_eq("uninitialized nodes", (0, 120), async || {
        census(&cluster, UNINITIALIZED_TAINT).await
    })
    .await;
    for between_lists in controller.requests().split(is_listing) {
        let reads = between_lists.iter().filter(|request| request.uri.contains("/servers/"));
        assert_at_most(100, &Vec::from_iter(reads));
    }
}
