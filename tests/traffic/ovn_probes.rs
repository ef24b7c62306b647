//! With a monitor, OVN sends a member traffic only while it keeps a probe for it. Each of these
//! edits makes the provider lose its probes.

use harness::packets::{Client, Exposed, HTTP, LiveCluster, Provider, Setup};
use harness::{ServiceExt, Value, eventually, json, merged};

const SECOND: u16 = 82;

fn local(ports: &[Value]) -> Value {
    json!({"externalTrafficPolicy": "Local", "ports": ports})
}

async fn monitors(live: &LiveCluster, web: &Exposed) -> usize {
    let path =
        format!("pools?loadbalancer_id={}", web.load_balancer().await["id"].as_str().unwrap());
    let pools = live.cloud.octavia().list(&path).await;
    pools.iter().filter(|pool| !pool["healthmonitor_id"].is_null()).count()
}

#[tokio::test]
async fn a_monitored_service_serves_again_after_it_was_closed_and_on_a_new_node_port() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let mut web = live.expose(Provider::Ovn, json!({}), local(&[Exposed::port(HTTP)])).await;
    let target = web.socket(HTTP);
    Client::outside().is_served(target).await;
    assert_eq!(monitors(&live, &web).await, 1);

    web.edit(json!({"loadBalancerSourceRanges": [Client::OUTSIDE_RANGES[0]]})).await;
    web.await_problem("SourceRangesUnenforceable").await;
    Client::outside().comes_to_get_nothing(target).await;
    web.edit(json!({"loadBalancerSourceRanges": null})).await;
    web.await_ready().await;
    Client::outside().is_served(target).await;

    // Kubernetes hands out the lowest node ports last.
    web.edit(local(&[merged(Exposed::port(HTTP), json!({"nodePort": 30001}))])).await;
    assert_eq!(live.cluster.service(&web.name).await.node_ports(), [30001]);
    Client::outside().is_served(target).await;
    web.await_ready().await;
    eventually("the new monitor", async || monitors(&live, &web).await == 1).await;
    Client::outside().is_served(target).await;
    web.delete().await;
}

#[tokio::test]
async fn a_port_outlasts_the_removal_of_the_monitors_and_then_of_another_port() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let spec = local(&[Exposed::port(HTTP), Exposed::port(SECOND)]);
    let mut web = live.expose(Provider::Ovn, json!({}), spec).await;
    Client::outside().is_served(web.socket(HTTP)).await;

    web.annotate(json!({"enable-health-monitor": "false"})).await;
    web.await_health("NoMonitor").await;
    web.edit(local(&[Exposed::port(HTTP)])).await;
    Client::outside().comes_to_get_nothing(web.socket(SECOND)).await;

    web.await_ready().await;
    Client::outside().is_served(web.socket(HTTP)).await;
    web.delete().await;
}
