//! Requests reach the pods.

use std::net::IpAddr;

use harness::packets::{Answer, Client, Exposed, HTTP, LiveCluster, NODES, Provider, Setup, UDP};
use harness::{ValueExt, eventually, json, merged};

use crate::{allocate, dual_stack};

on_both_providers!(
    every_pod_answers_in_both_families_until_the_service_is_deleted,
    a_local_service_with_one_pod_loses_no_request,
    a_service_is_unhealthy_while_nothing_answers_its_probes,
);

async fn every_pod_answers_in_both_families_until_the_service_is_deleted(provider: Provider) {
    let live = LiveCluster::share(Setup::Defaults).await;
    let spec = merged(dual_stack(), json!({"loadBalancerIP": allocate(&live).await}));
    let web = live.expose(provider, json!({}), spec).await;
    let targets = [web.socket(HTTP), web.ipv6_socket(HTTP)];
    for target in targets {
        assert_eq!(Answer::nodes(&Client::outside().is_served(target).await), NODES);
    }

    web.delete().await;
    for target in targets {
        Client::outside().comes_to_get_nothing(target).await;
    }
}

async fn a_local_service_with_one_pod_loses_no_request(provider: Provider) {
    let live = LiveCluster::share(Setup::Defaults).await;
    let spec = json!({"externalTrafficPolicy": "Local", "selector": {"app": "single"}});
    let web = live.expose(provider, json!({}), spec).await;

    let (client, target) = (Client::outside(), web.socket(HTTP));
    let answers = client.is_served(target).await;

    assert_eq!(Answer::nodes(&answers), ["n2"]);
    let keeps_the_address = answers.iter().all(|it| it.peer == client.address_for(target));
    assert_eq!(keeps_the_address, provider == Provider::Ovn);
    web.delete().await;
}

async fn a_service_is_unhealthy_while_nothing_answers_its_probes(provider: Provider) {
    let live = LiveCluster::share(Setup::Defaults).await;
    let monitor = json!({"enable-health-monitor": "true", "health-monitor-max-retries-down": "1"});
    let web = live.expose(provider, monitor, json!({})).await;
    Client::outside().is_served(web.socket(HTTP)).await;
    web.await_health("Healthy").await;

    web.edit(json!({"selector": {"app": "absent"}})).await;
    web.await_health("NoHealthyMembers").await;
    Client::outside().gets_nothing(web.socket(HTTP)).await;

    web.edit(json!({"selector": {"app": "web"}})).await;
    web.await_health("Healthy").await;
    web.delete().await;
}

/// OVN's UDP check takes the silence of a node without a pod for health.
#[tokio::test]
async fn a_local_udp_service_on_ovn_sends_nothing_to_a_node_without_a_pod() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let local = json!({"externalTrafficPolicy": "Local", "selector": {"app": "single"}});
    let spec = merged(local, json!({"ports": [Exposed::port(UDP)]}));
    let web = live.expose(Provider::Ovn, json!({}), spec).await;

    let answers = Client::outside().over_udp().is_served(web.socket(UDP)).await;

    assert_eq!(Answer::nodes(&answers), ["n2"]);
    web.await_members(1).await;
    web.delete().await;
}

#[tokio::test]
async fn ovn_carries_udp_beside_tcp() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let spec = json!({"ports": [Exposed::port(HTTP), Exposed::port(UDP)]});
    let web = live.expose(Provider::Ovn, json!({}), spec).await;

    assert_eq!(
        Answer::nodes(&Client::outside().over_udp().is_served(web.socket(UDP)).await),
        NODES
    );
    Client::outside().is_served(web.socket(HTTP)).await;
    web.delete().await;
}

#[tokio::test]
async fn pods_reach_each_other_over_our_routes_with_their_own_addresses() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let pods = live.pods("default", "app=web").await;
    assert_eq!(pods.len(), NODES.len());
    let address = |pod: usize, family: usize| -> IpAddr {
        pods[pod]["status"]["podIPs"][family].text("ip").parse().unwrap()
    };
    for (from, to) in [(0, 1), (1, 2), (2, 0)] {
        for family in 0..2 {
            let answer = eventually("an answer from the other pod", async || {
                live.ask_from_pod(&pods[from], address(to, family)).await
            })
            .await;
            assert_eq!(answer.node, pods[to]["spec"].text("nodeName"));
            assert_eq!(answer.peer, address(from, family));
        }
    }
}
