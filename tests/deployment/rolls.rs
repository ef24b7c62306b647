//! Every pod and every node is replaced under steady traffic.

use std::time::{Duration, Instant};

use futures::future::join_all;
use harness::packets::{Backing, Client, Gaps, HTTP, LiveCluster, Load, Provider, Setup, Workers};
use harness::{eventually, json};

const LEAST_REQUESTS: usize = 5000;
/// Packets get the CPU first, so on a slow machine a higher rate leaves Octavia none.
const PER_SECOND: u32 = 24;
const WORKERS: usize = 2;
/// OVN cuts a request that is under way as its member is removed. Each worker is removed once for
/// its pod and once for good. A dead member would fail more than that in half a second.
const CUT_BY_OVN: usize = 2 * WORKERS;

#[tokio::test]
async fn no_request_fails_while_pods_are_updated_and_nodes_join_and_go() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let gaps = Gaps {
        cordon: Duration::from_secs(20),
        pre_stop: Duration::from_secs(10),
        await_pools: true,
    };
    let mut workers = Workers::start(&live, WORKERS, gaps).await;
    let cases =
        [Provider::Amphora, Provider::Ovn].map(|it| Backing::ALL.map(|backing| (it, backing)));
    let cases = cases.as_flattened();
    let expose =
        cases.iter().map(|(provider, backing)| live.expose(*provider, json!({}), backing.spec()));
    let (services, client) = (join_all(expose).await, Client::outside());
    join_all(services.iter().map(|it| client.is_served(it.socket(HTTP)))).await;
    let start = |target| Load::start(Client::outside(), target, PER_SECOND, Load::LIMIT);
    let loads: Vec<_> = services.iter().map(|it| start(it.socket(HTTP))).collect();
    let began = Instant::now();

    workers.roll_out_pods().await;
    let rolled_out = began.elapsed();
    let broken = workers.roll(&services[..Backing::ALL.len()]).await;

    eventually("enough requests", async || loads.iter().all(|it| it.sent() >= LEAST_REQUESTS))
        .await;
    let tallies = join_all(loads.into_iter().map(Load::stop)).await;
    let report = cases.iter().zip(&services).zip(&tallies);
    let report = report.map(|((case, it), tally)| format!("{}, {case:?}: {tally}\n", it.name));
    println!("the nodes' roll began at {rolled_out:.1?}\n{}", String::from_iter(report));
    assert!(broken.is_empty(), "connections through amphorae broke: {broken:#?}");
    for ((provider, backing), tally) in cases.iter().zip(&tallies) {
        let most = if *provider == Provider::Ovn { CUT_BY_OVN } else { 0 };
        assert!(tally.failures.len() <= most, "{provider:?}, {backing:?}: {tally}");
    }
    join_all(services.into_iter().map(|service| service.delete())).await;
    workers.stop().await;
}
