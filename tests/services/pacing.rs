//! Work grows no faster than the job, and no write causes a loop.

use std::time::Duration;

use harness::{Server, Value, consistently, eventually, json};
use simulated_cloud::{Fault, Kind};

use crate::stage::*;

#[tokio::test]
async fn a_node_that_joins_under_fifty_ports_costs_a_few_requests_for_each_pool() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.update_time = Duration::ZERO);
    let _controller = stage.controller(&[]).await;
    stage.expose("web", json!({}), ports(&Vec::from_iter(1..=50))).await;
    simulator.traffic().clear_log();

    stage.cluster.join_initialized(&Server::from(simulator.add_server("third"))).await;

    stage.event("web", "UpdatedLoadBalancer").await;
    assert_eq!(simulator.list(Kind::Member).len(), 150);
    let requests = simulator.traffic().requests().len();
    assert!(requests <= 50 * 8, "{requests} requests");
}

#[tokio::test]
async fn a_service_past_the_limits_is_refused_within_128_mib_and_others_are_served() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let tags = Vec::from_iter((0..1000).map(|number| format!("{number:0243}"))).join(",");
    for (name, count) in [("many-ports", 2500), ("many-tags", 100)] {
        // The API server has too few node ports for more, so these ask for none.
        let spec = json!({"allocateLoadBalancerNodePorts": false});
        let spec = harness::merged(ports(&Vec::from_iter(1..=count * 2)), spec);
        stage.create(name, json!({"listener-tags": tags}), spec).await;
        stage.condition_saying(name, "InvalidConfiguration", "more than").await;
    }

    stage.expose("web", json!({}), json!({})).await;
    assert_eq!(simulator.list(Kind::LoadBalancer).len(), 1);
    let status = std::fs::read_to_string(format!("/proc/{}/status", controller.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kibibytes: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!(kibibytes < 128 * 1024, "{peak}");
}

#[tokio::test]
async fn a_write_that_does_not_stick_backs_off_and_is_reported() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let reply = Fault::json(200, json!({"listener": balancer.listener(80).await}));
    simulator
        .traffic()
        .inject(move |request| request.is("PUT", "/listeners/").then(|| reply.clone()));
    simulator.traffic().clear_log();

    stage.annotate("web", json!({"connection-limit": "5"})).await;

    stage.condition_saying("web", "CloudRefused", "doesn't show that").await;
    let writes = || simulator.traffic().writes().len();
    let before = writes();
    assert!(before <= 4, "{before} writes");
    consistently("few writes", Duration::from_secs(3), async || writes() <= before + 1).await;
}

#[tokio::test]
async fn annotations_that_are_stripped_again_and_again_are_rewritten_ever_more_slowly() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    simulator.traffic().clear_log();
    let is_there = async || stage.annotation("web", "load-balancer-address").await.is_some();
    let strip = async || {
        stage.cluster.patch_service("web", json!({"metadata": {"annotations": Value::Null}})).await;
    };

    let mut rounds = 0;
    eventually("the event", async || {
        if is_there().await {
            rounds += 1;
            strip().await;
        }
        stage
            .cluster
            .event_reasons("Service", "web")
            .await
            .contains(&"LoadBalancerContested".into())
    })
    .await;

    assert!(rounds <= 8, "{rounds} rounds");
    assert!(stage.event("web", "LoadBalancerContested").await.contains("load-balancer-address"));
    eventually("the annotations to come back", is_there).await;
    assert_eq!(stage.ready("web").await.id, balancer.id);
    assert!(simulator.traffic().writes().is_empty());
}
