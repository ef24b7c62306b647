//! With `manage-security-groups`, where the controller's groups are all that opens the node ports.

use harness::packets::{
    Answer, Client, Exposed, HTTP, INTERNAL, LiveCluster, NODES, Provider, Setup, UDP,
};
use harness::{ValueExt, json, merged};

use crate::{dual_stack, neighbour};

on_both_providers!(a_local_service_loses_no_request);

async fn a_local_service_loses_no_request(provider: Provider) {
    let live = LiveCluster::share(Setup::ManagedGroups).await;
    let spec = json!({
        "externalTrafficPolicy": "Local",
        "selector": {"app": "single"},
        "loadBalancerSourceRanges": Client::OUTSIDE_RANGES,
    });
    let web = live.expose(provider, json!({}), merged(spec, dual_stack())).await;

    for target in [web.socket(HTTP), web.ipv6_socket(HTTP)] {
        assert_eq!(Answer::nodes(&Client::outside().is_served(target).await), ["n2"]);
        Client::stranger().gets_nothing(target).await;
    }
    web.delete().await;
}

#[tokio::test]
async fn ranges_that_are_added_on_ovn_keep_strangers_from_every_port() {
    let live = LiveCluster::share(Setup::ManagedGroups).await;
    let spec = json!({"ports": [Exposed::port(HTTP), Exposed::port(UDP)]});
    let mut web = live.expose(Provider::Ovn, json!({}), merged(spec, dual_stack())).await;
    let targets = [web.socket(HTTP), web.ipv6_socket(HTTP), web.socket(UDP)];
    let speaking = |client: Client, port| if port == UDP { client.over_udp() } else { client };
    for target in targets {
        speaking(Client::stranger(), target.port()).is_served(target).await;
    }

    web.edit(json!({"loadBalancerSourceRanges": Client::OUTSIDE_RANGES})).await;
    for target in targets {
        speaking(Client::stranger(), target.port()).comes_to_get_nothing(target).await;
        speaking(Client::outside(), target.port()).is_served(target).await;
    }
    web.await_ready().await;
    web.delete().await;
}

#[tokio::test]
async fn an_internal_service_on_ovn_keeps_its_ipv6_address_to_its_network() {
    let live = LiveCluster::share(Setup::ManagedGroups).await;
    let web = live.expose(Provider::Ovn, json!({INTERNAL: "true"}), dual_stack()).await;

    neighbour(&live).await.is_served(web.ipv6_socket(HTTP)).await;
    Client::outside().gets_nothing(web.ipv6_socket(HTTP)).await;
    web.delete().await;
}

#[tokio::test]
async fn an_amphora_with_its_vip_on_another_network_reaches_the_nodes() {
    let live = LiveCluster::share(Setup::ManagedGroups).await;
    let network = live.cloud.create_network("front").await;
    let subnet = live.cloud.create_subnet(&network, "front", "10.9.0.0/24").await;
    live.cloud.create_router(&[&subnet]).await;
    let port = live.cloud.neutron().create("ports", json!({"network_id": network})).await;

    let web = live.expose(Provider::Amphora, json!({"port-id": port.id()}), json!({})).await;

    assert_eq!(Answer::nodes(&Client::outside().is_served(web.socket(HTTP)).await), NODES);
    web.delete().await;
}
