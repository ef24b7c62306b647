//! The operator's own groups, quotas and host firewalls.

use harness::packets::{Client, HTTP, LiveCluster, NODES, Provider, Setup};
use harness::{Lab, ValueExt, eventually, json};

#[tokio::test]
async fn another_group_that_opens_the_node_ports_closes_a_service_on_ovn() {
    let live = LiveCluster::take(Setup::ManagedGroups).await;
    let spec = json!({"loadBalancerSourceRanges": [Client::OUTSIDE_RANGES[0]]});
    let mut web = live.expose(Provider::Ovn, json!({}), spec).await;
    let target = web.socket(HTTP);
    Client::outside().is_served(target).await;

    live.set_group("node-ports", true).await;
    web.annotate(json!({"pool-tags": "spares-the-wait-for-a-resync"})).await;
    assert!(web.await_problem("SourceRangesUnenforceable").await.contains("\"node-ports\""));
    Client::stranger().comes_to_get_nothing(target).await;

    live.set_group("node-ports", false).await;
    web.annotate(json!({"pool-tags": null})).await;
    web.await_ready().await;
    Client::outside().is_served(target).await;
    Client::stranger().gets_nothing(target).await;
    web.delete().await;
}

#[tokio::test]
async fn strangers_are_kept_out_although_the_quota_has_no_room_for_the_ranges() {
    let live = LiveCluster::take(Setup::ManagedGroups).await;
    let web = live.expose(Provider::Ovn, json!({}), json!({})).await;
    Client::stranger().is_served(web.socket(HTTP)).await;
    let rules = live.cloud.neutron().list("security-group-rules").await.len();
    live.cloud.set_network_quota(json!({"security_group_rule": rules + 10})).await;

    let ranges: Vec<_> = (0..60).map(|index| format!("192.0.2.{}/32", 2 * index)).collect();
    web.edit(json!({"loadBalancerSourceRanges": ranges})).await;
    Client::stranger().comes_to_get_nothing(web.socket(HTTP)).await;

    live.cloud.set_network_quota(json!({"security_group_rule": -1})).await;
    Client::outside().is_served(web.socket(HTTP)).await;
    Client::stranger().gets_nothing(web.socket(HTTP)).await;
    web.delete().await;
}

#[tokio::test]
async fn a_default_monitor_whose_probes_a_host_firewall_refuses_is_removed() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let firewall = async |rules: &str| {
        for node in NODES {
            Lab::get().run(&["exec", node, "nft", rules]).await;
        }
    };
    firewall("table inet host { chain in { type filter hook input priority 0; tcp dport 30999 drop; }; }")
        .await;

    let spec = json!({"externalTrafficPolicy": "Local", "healthCheckNodePort": 30999});
    let mut web = live.create(Provider::Amphora, json!({}), spec).await;
    let message =
        live.cluster.await_event("Service", &web.name, "LoadBalancerMonitorMissing").await;

    assert!(message.contains("took every member down"), "{message}");
    // The members follow the pods, so the Service serves as asked without it.
    web.await_ready().await;
    let address = live.cluster.await_address(&web.name).await.parse().unwrap();
    Client::outside().is_served(std::net::SocketAddr::new(address, HTTP)).await;
    firewall("delete table inet host").await;
    web.delete().await;
}

#[tokio::test]
async fn groups_that_keep_pods_apart_are_reported_with_the_rule_that_mends_it() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let pods = live.pods("default", "app=web").await;
    let address = pods[1]["status"].text("podIP").parse().unwrap();
    let connects = async || live.ask_from_pod(&pods[0], address).await.is_ok();
    eventually("pods to reach each other", connects).await;

    live.set_group("pods", false).await;
    eventually("pod traffic to fail", async || !connects().await).await;
    // A start spares the wait for a resync.
    crate::rollout(&live, "restart").await;
    let message = live.cluster.await_event("Node", "n1", "PodTrafficBlocked").await;

    let command = message.split('`').nth(1).unwrap().strip_prefix("openstack ").unwrap();
    let mut openstack = tokio::process::Command::new(Lab::get().program("openstack"));
    openstack.env("OS_CLIENT_CONFIG_FILE", Lab::get().state().join("clouds.yaml"));
    openstack.arg("--os-cloud=tenant").args(command.split(' ')).args(["-f", "value", "-c", "id"]);
    let rule = harness::Output::from(openstack.output().await.unwrap());
    assert_eq!(rule.code, 0, "{message}: {rule}");
    eventually("pods to reach each other again", connects).await;
    live.cloud.neutron().delete(&format!("security-group-rules/{}", rule.stdout.trim())).await;
}
