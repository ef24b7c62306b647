//! Every pod and every node is replaced under steady traffic.

use std::time::{Duration, Instant};

use futures::future::join_all;
use harness::packets::{Backing, Client, Gaps, HTTP, LiveCluster, Load, Provider, Setup, Workers};
use harness::{eventually, json};

const LEAST_REQUESTS: usize = 5000;
const PER_SECOND: u32 = 30;

#[tokio::test]
async fn no_request_fails_while_pods_are_updated_and_nodes_join_and_go() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let gaps = Gaps { cordon: Duration::from_secs(30), pre_stop: Duration::from_secs(20) };
    let mut workers = Workers::start(&live, 2, gaps).await;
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
    let broken = workers.roll(&services).await;

    eventually("enough requests", async || loads.iter().all(|it| it.sent() >= LEAST_REQUESTS))
        .await;
    let tallies = join_all(loads.into_iter().map(Load::stop)).await;
    let report = cases.iter().zip(&tallies).map(|(case, tally)| format!("{case:?}: {tally}\n"));
    let report =
        format!("the nodes' roll began at {rolled_out:.1?}\n{}", String::from_iter(report));
    println!("{report}");
    assert!(tallies.iter().all(|tally| tally.failures.is_empty()), "{report}");
    let names = Vec::from_iter(services.iter().map(|it| &it.name).zip(cases));
    assert!(broken.is_empty(), "connections broke: {broken:#?}\n{names:?}");
    join_all(services.into_iter().map(|service| service.delete())).await;
    workers.stop().await;
}
