//! An address serves its own Service, and only while the status shows it.

use harness::packets::{Answer, Client, Exposed, HTTP, LiveCluster, NODES, Provider, Setup};
use harness::{Value, ValueExt, eventually, json};

use crate::allocate;

on_both_providers!(services_share_an_address_and_follow_it_when_it_moves);

async fn services_share_an_address_and_follow_it_when_it_moves(provider: Provider) {
    let live = LiveCluster::share(Setup::Defaults).await;
    let (client, old, new) = (Client::outside(), allocate(&live).await, allocate(&live).await);
    let mut owner = live.expose(provider, json!({}), json!({"loadBalancerIP": old})).await;
    let shared = json!({"load-balancer-id": owner.load_balancer().await.id()});
    let spec = json!({"selector": {"app": "single"}, "ports": [Exposed::port(82)]});
    let mut guest = live.expose(provider, shared, spec).await;
    assert_eq!(guest.socket(82).ip(), old);
    assert_eq!(Answer::nodes(&client.is_served(guest.socket(82)).await), ["n2"]);

    owner.edit(json!({"loadBalancerIP": new})).await;
    owner.await_ready_at(|address| address == new).await;
    guest.await_ready_at(|address| address == new).await;
    assert_eq!(Answer::nodes(&client.is_served(owner.socket(HTTP)).await), NODES);
    client.is_served(guest.socket(82)).await;
    client.gets_nothing((old, HTTP).into()).await;

    guest.delete().await;
    client.comes_to_get_nothing((new, 82).into()).await;
    client.is_served(owner.socket(HTTP)).await;
    owner.delete().await;
}

#[tokio::test]
async fn an_address_comes_back_to_its_service_when_the_load_balancer_is_deleted_by_hand() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let mut web = live.expose(Provider::Ovn, json!({}), json!({})).await;
    let target = web.socket(HTTP);
    let spec = json!({"loadBalancerIP": target.ip(), "selector": {"app": "single"}});
    let rival = live.create(Provider::Ovn, json!({}), spec).await;
    rival.await_problem("AddressUnavailable").await;

    let path = format!("loadbalancers/{}", web.load_balancer().await.id());
    live.cloud.octavia().delete(&format!("{path}?cascade=true")).await;
    eventually("the deletion", async || live.cloud.octavia().find(&path).await.is_none()).await;
    // Edits spare the wait for a resync. The rival is first to see the address free.
    rival.annotate(json!({"pool-tags": "again"})).await;
    web.annotate(json!({"pool-tags": "again"})).await;

    assert_eq!(Answer::nodes(&Client::outside().is_served(target).await), NODES);
    web.await_ready_at(|address| address == target.ip()).await;
    rival.await_problem("AddressUnavailable").await;
    rival.delete().await;
    web.delete().await;
}

#[tokio::test]
async fn a_service_that_is_replaced_by_a_node_port_stops_answering() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let address = allocate(&live).await;
    let web = live.expose(Provider::Ovn, json!({}), json!({"loadBalancerIP": address})).await;
    Client::outside().is_served(web.socket(HTTP)).await;

    let spec =
        json!({"type": "NodePort", "selector": {"app": "web"}, "ports": [Exposed::port(HTTP)]});
    let replacement: Value = json!({"metadata": {"name": web.name}, "spec": spec});
    let path = format!("/api/v1/namespaces/default/services/{}", web.name);
    live.cluster.send("PUT", &path, replacement).await.unwrap();

    Client::outside().comes_to_get_nothing(web.socket(HTTP)).await;
    web.delete().await;
}
