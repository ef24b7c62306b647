//! While the cloud is down, the controller backs off as a whole. When it is back, so are we.

use std::time::{Duration, Instant};

use harness::{
    Cloud, Cluster, Controller, NodeExt, SHUTDOWN_TAINT, Server, ServiceExt, UNINITIALIZED_TAINT,
    eventually_eq, eventually_within, json, pod_cidrs,
};
use simulated_cloud::{Fault, Service};

use crate::{BINARY, load_balancer_services, quick_cloud, report};

/// Of each: new Services, new nodes and stopped nodes.
const OBJECTS: u16 = 20;
/// Long enough for every object's own backoff to reach its cap.
const OUTAGE: Duration = Duration::from_secs(40);
/// The end of the outage, in which requests are counted.
const WINDOW: Duration = Duration::from_secs(20);
/// One probe every two seconds, and one for the window's edge. The number of objects is no part of
/// it, and their own retries would come to several times as many.
const MOST_REQUESTS_PER_SERVICE: usize = 11;
const RECOVERY: Duration = Duration::from_secs(30);

#[tokio::test]
async fn a_cloud_that_answers_503() {
    ride_out(Fault::html(503)).await;
}

#[tokio::test]
async fn a_cloud_that_hangs() {
    ride_out(Fault::Hang).await;
}

async fn ride_out(fault: Fault) {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    let cloud = Cloud::simulated(&simulated);
    let servers = |prefix| -> Vec<Server> {
        simulated.add_servers(prefix, OBJECTS.into()).into_iter().map(Into::into).collect()
    };
    let (old, new) = (servers("old"), servers("new"));
    let builder = Controller::builder(BINARY, &cluster, &cloud).routes().load_balancers();
    let _controller = builder.config("[Metadata]\nrequest-timeout = 5s").start().await;
    for server in &old {
        cluster.join(server).await;
    }
    for server in &old {
        cluster.await_initialized(&server.name).await;
    }
    cluster.create_service("first", json!({})).await;
    let address = cluster.await_address("first").await;

    let injected = fault.clone();
    simulated.traffic().inject(move |_| Some(injected.clone()));
    for (index, (old, new)) in (0..).zip(old.iter().zip(&new)) {
        simulated.set_server_status(&old.id, "SHUTOFF");
        cluster.set_ready(&old.name, false).await;
        cluster.join_with(new, pod_cidrs(index)).await;
        cluster.create_service(&format!("web-{index}"), json!({})).await;
    }
    tokio::time::sleep(OUTAGE).await;
    simulated.traffic().heal();
    let ended = Instant::now();

    let mut late = simulated.traffic().requests();
    late.retain(|request| request.faulted && request.arrived + WINDOW >= ended);
    for service in Service::ALL {
        let count = late.iter().filter(|request| request.service == service).count();
        assert!(
            count <= MOST_REQUESTS_PER_SERVICE,
            "{count} requests to {service:?} in {WINDOW:?}"
        );
    }
    assert!(!late.is_empty(), "the controller gave up");
    assert_eq!(cluster.service("first").await.address(), Some(address.as_str()));

    let progress = async || {
        let nodes = cluster.nodes().list(&Default::default()).await.unwrap().items;
        let services = load_balancer_services(&cluster).await;
        let routed = |node: &&_| {
            NodeExt::condition(*node, "NetworkUnavailable").is_some_and(|it| it.status == "False")
        };
        [
            nodes.iter().filter(|node| node.has_taint(SHUTDOWN_TAINT)).count(),
            nodes.iter().filter(|node| !node.has_taint(UNINITIALIZED_TAINT)).filter(routed).count(),
            services.iter().filter(|service| service.address().is_some()).count() - 1,
        ]
    };
    // How long the whole backlog takes depends on the machine, so it is reported and not judged.
    eventually_within("each controller to finish an object", RECOVERY, async || {
        let done = progress().await;
        if done.contains(&0) { Err(done) } else { Ok(()) }
    })
    .await;
    eventually_eq("the backlog", [usize::from(OBJECTS); 3], progress).await;
    let (count, took) = (late.len(), ended.elapsed());
    report(&format!("outage: {count} requests in its last {WINDOW:?}, backlog done in {took:.1?}"));
}
