//! Under default settings, nobody gets in who was not asked for.

use harness::packets::{Client, HTTP, INTERNAL, LiveCluster, Provider, Setup};
use harness::{Lab, ServiceExt, ValueExt, eventually, json, merged};

use crate::{allocate, dual_stack, is_private, neighbour};

on_both_providers!(
    an_internal_service_serves_its_network_and_nobody_outside,
    a_misspelt_internal_annotation_closes_a_service_until_it_is_removed,
);

async fn an_internal_service_serves_its_network_and_nobody_outside(provider: Provider) {
    let live = LiveCluster::share(Setup::Defaults).await;
    let address = allocate(&live).await;
    let spec = merged(dual_stack(), json!({"loadBalancerIP": address}));
    let mut web = live.expose(provider, json!({}), spec).await;
    let (public, ipv6) = (web.socket(HTTP), web.ipv6_socket(HTTP));
    Client::outside().is_served(public).await;
    Client::outside().is_served(ipv6).await;

    let neighbour = neighbour(&live).await;
    neighbour.is_served(ipv6).await;

    let internal = json!({"annotations": {INTERNAL: "true"}});
    let patch = json!({"metadata": internal, "spec": {"loadBalancerIP": null}});
    live.cluster.patch_service(&web.name, patch).await;
    Client::outside().comes_to_get_nothing(public).await;
    Client::outside().comes_to_get_nothing(ipv6).await;

    if provider == Provider::Ovn {
        // Nothing can narrow its IPv6 address, so that is closed to everyone.
        web.await_problem("SourceRangesUnenforceable").await;
        neighbour.gets_nothing(ipv6).await;
        let vip = live.cluster.service(&web.name).await.address().unwrap().parse().unwrap();
        neighbour.is_served(std::net::SocketAddr::new(vip, HTTP)).await;
    } else {
        web.await_ready_at(is_private).await;
        neighbour.is_served(web.socket(HTTP)).await;
        neighbour.is_served(ipv6).await;
    }
    Client::outside().gets_nothing(ipv6).await;
    web.delete().await;
}

async fn a_misspelt_internal_annotation_closes_a_service_until_it_is_removed(provider: Provider) {
    const MISSPELT: &str = "service.beta.kubernetes.io/openstack-internal-loadbalancer";
    let live = LiveCluster::share(Setup::Defaults).await;
    let mut web = live.expose(provider, json!({}), json!({})).await;
    let target = web.socket(HTTP);
    Client::outside().is_served(target).await;

    web.annotate(json!({MISSPELT: "true"})).await;
    assert!(web.await_problem("InvalidConfiguration").await.contains(INTERNAL));
    Client::outside().comes_to_get_nothing(target).await;

    web.annotate(json!({MISSPELT: null})).await;
    web.await_ready().await;
    Client::outside().is_served(target).await;
    web.delete().await;
}

#[tokio::test]
async fn an_amphora_serves_only_the_source_ranges_in_both_families() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let spec = merged(dual_stack(), json!({"loadBalancerSourceRanges": Client::OUTSIDE_RANGES}));
    let web = live.expose(Provider::Amphora, json!({}), spec).await;

    for target in [web.socket(HTTP), web.ipv6_socket(HTTP)] {
        Client::stranger().gets_nothing(target).await;
        Client::outside().is_served(target).await;
        Client::stranger().gets_nothing(target).await;
    }
    web.delete().await;
}

#[tokio::test]
async fn ranges_that_ovn_cannot_enforce_close_the_service_unless_they_are_ignored() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let mut web = live.expose(Provider::Ovn, json!({}), dual_stack()).await;
    let targets = [web.socket(HTTP), web.ipv6_socket(HTTP)];
    Client::stranger().is_served(targets[0]).await;

    web.edit(json!({"loadBalancerSourceRanges": Client::OUTSIDE_RANGES})).await;
    web.await_problem("SourceRangesUnenforceable").await;
    for target in targets {
        Client::stranger().comes_to_get_nothing(target).await;
    }

    web.annotate(json!({"ignore-source-ranges": "true"})).await;
    web.await_ready().await;
    for target in targets {
        Client::stranger().is_served(target).await;
    }
    web.delete().await;
}

#[tokio::test]
async fn a_service_that_was_held_public_turns_internal_and_one_edit_brings_its_address_back() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let mut web = live.expose(Provider::Ovn, json!({}), json!({})).await;
    let public = web.socket(HTTP);
    Client::outside().is_served(public).await;

    // What the first release made of a Service that upstream had served publicly.
    let id = web.load_balancer().await["id"].clone();
    let record = json!({"id": id, "owner": true, "held": {"exposure": "True"}});
    web.annotate(json!({INTERNAL: "True", "controller-record": record.to_string()})).await;
    web.await_ready_at(is_private).await;
    Client::outside().comes_to_get_nothing(public).await;
    neighbour(&live).await.is_served(web.socket(HTTP)).await;

    web.annotate(json!({INTERNAL: "false"})).await;
    web.await_ready_at(|address| address == public.ip()).await;
    Client::outside().is_served(public).await;
    web.delete().await;
}

#[tokio::test]
async fn a_load_balancer_that_is_disabled_by_hand_is_not_ready() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let web = live.expose(Provider::Ovn, json!({}), json!({})).await;
    Client::outside().is_served(web.socket(HTTP)).await;

    let path = format!("loadbalancers/{}", web.load_balancer().await.id());
    live.cloud.octavia().update(&path, json!({"admin_state_up": false})).await;
    Client::outside().comes_to_get_nothing(web.socket(HTTP)).await;
    web.annotate(json!({"pool-tags": "spares-the-wait-for-a-resync"})).await;

    web.await_problem("Disabled").await;
    web.delete().await;
}

#[tokio::test]
async fn ranges_that_an_unreachable_amphora_has_missed_are_sent_again() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let mut web = live.expose(Provider::Amphora, json!({}), json!({})).await;
    let (target, balancer) = (web.socket(HTTP), web.load_balancer().await);
    Client::stranger().is_served(target).await;
    let query = format!(
        "{}/v2/octavia/amphorae?loadbalancer_id={}",
        live.cloud.url("octavia"),
        balancer.id()
    );
    let amphora = live.cloud.admin().octavia().list(&query).await.remove(0);
    let amphora = format!("amphora-{}", &amphora.text("compute_id")[..8]);
    let cut_off = "table ip cut { chain in { type filter hook input priority 0; \
                   tcp dport 9443 reject with tcp reset; }; }";
    Lab::get().run(&["exec", &amphora, "nft", cut_off]).await;

    web.edit(json!({"loadBalancerSourceRanges": [Client::OUTSIDE_RANGES[0]]})).await;
    let listener = format!("listeners/{}", balancer["listeners"][0].id());
    eventually("the listener to fail", async || {
        live.cloud.octavia().get(&listener).await["provisioning_status"] == "ERROR"
    })
    .await;
    let service = live.cluster.service(&web.name).await;
    assert_eq!(service.condition("LoadBalancerReady").unwrap().status, "False");
    // A member update that came first would clear the ERROR, and leave the old ranges in force.
    web.annotate(json!({"node-selector": "kubernetes.io/hostname=n2"})).await;
    Lab::get().run(&["exec", &amphora, "nft", "delete table ip cut"]).await;

    web.await_members(1).await;
    web.await_ready().await;
    Client::outside().is_served(target).await;
    Client::stranger().gets_nothing(target).await;
    web.delete().await;
}
