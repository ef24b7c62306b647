//! Memory stays flat while objects come and go.

use std::time::{Duration, Instant};

use fastrand::Rng;
use harness::{Cloud, Cluster, Controller, Server, json, pod_cidrs};
use simulated_cloud::Fault;

use crate::api_proxy::ApiProxy;
use crate::{BINARY, quick_cloud, report, setting};

const OBJECTS_PER_ROUND: u16 = 10;
/// What the allocator's own habits may add.
const TOLERANCE_KIB: u64 = 1024;

#[tokio::test]
#[ignore = "takes 20 minutes; `make soak` runs it"]
async fn soak() {
    let period = Duration::from_secs(60 * setting("MINUTES").unwrap_or(20));
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    let cloud = Cloud::simulated(&simulated);
    let mut rng = Rng::with_seed(1);
    simulated.traffic().inject(move |_| (rng.u8(..50) == 0).then(|| Fault::status(500)));
    let proxy = ApiProxy::start(&cluster).await;
    let builder = Controller::builder(BINARY, &cluster, &cloud).routes().load_balancers();
    let builder = builder.config("manage-security-groups = true").flag("--node-monitor-period=1s");
    let controller = proxy.connect(builder).start().await;
    cluster.join(&simulated.add_server("constant").into()).await;

    let (began, mut samples) = (Instant::now(), Vec::new());
    while began.elapsed() < period || samples.len() < 8 {
        // New names every round, so that whatever is remembered by name or by ID piles up.
        let servers =
            simulated.add_servers(&format!("round-{}", samples.len()), OBJECTS_PER_ROUND.into());
        let servers: Vec<Server> = servers.into_iter().map(Into::into).collect();
        for (range, server) in (0..).zip(&servers) {
            cluster.join_with(server, pod_cidrs(range)).await;
            cluster.create_service(&server.name, json!({})).await;
        }
        for server in &servers {
            cluster.await_initialized(&server.name).await;
            cluster.await_address(&server.name).await;
        }
        proxy.expire_watches();
        simulated.revoke_tokens();
        for server in &servers {
            cluster.set_ready(&server.name, false).await;
            simulated.delete_server(&server.id);
            cluster.delete_service(&server.name).await;
        }
        for server in &servers {
            cluster.await_service_gone(&server.name).await;
            harness::eventually("the Node to go", async || {
                cluster.find_node(&server.name).await.is_none()
            })
            .await;
        }
        simulated.traffic().clear_log();
        samples.push(anonymous_kib(controller.pid()));
    }

    // The first quarter warms up.
    let quarter = samples.len() / 4;
    let early = median(&samples[quarter..2 * quarter]);
    let late = median(&samples[samples.len() - quarter..]);
    report(&format!(
        "memory: {} rounds, {early} KiB in the second quarter, {late} KiB in the last",
        samples.len()
    ));
    assert!(late <= early + TOLERANCE_KIB, "memory grows: {samples:?}");
}

/// Resident memory, without the pages of the binary, which come and go with the page cache.
fn anonymous_kib(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

fn median(samples: &[u64]) -> u64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2]
}
