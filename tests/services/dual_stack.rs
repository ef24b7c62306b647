//! Services with an IPv4 and an IPv6 address.

use harness::{Value, ValueExt, eventually_eq, json, merged};
use simulated_cloud::Fault;

use crate::stage::*;

fn families(first: &str, second: &str) -> Value {
    json!({"ipFamilyPolicy": "RequireDualStack", "ipFamilies": [first, second]})
}

async fn ipv6_vip(balancer: &Balancer) -> String {
    balancer.get().await["additional_vips"][0].text("ip_address").to_owned()
}

async fn members_in_both_families(stage: &Stage) -> std::collections::BTreeSet<String> {
    let port = stage.node_port("web").await;
    let addresses = stage.servers.iter().flat_map(|server| [server.ipv4(), server.ipv6()]);
    set(addresses.map(|address| format!("{address}:{port}")))
}

#[tokio::test]
async fn one_load_balancer_has_both_addresses_and_keeps_them_when_it_is_made_again() {
    let stage = Stage::new().await;
    let ranges = ["192.0.2.0/24", "2001:db8:f::/48"];
    let spec = merged(families("IPv6", "IPv4"), json!({"loadBalancerSourceRanges": ranges}));
    stage.create("web", json!({}), spec).await;
    assert!(stage.planned(&[]).await.contains("an IPv4 and an IPv6 VIP"));

    let controller = stage.controller(&[]).await;
    let balancer = stage.ready("web").await;
    let addresses = [ipv6_vip(&balancer).await, balancer.public_address().await.unwrap()];
    assert_eq!(stage.addresses("web").await, addresses);
    assert_eq!(texts(&balancer.listener(80).await["allowed_cidrs"]), set(ranges));
    assert_eq!(balancer.members(80).await, members_in_both_families(&stage).await);

    balancer.delete_by_hand().await;
    controller.restart();
    eventually_eq("a new load balancer", true, async || {
        stage.annotation("web", "load-balancer-id").await.unwrap() != balancer.id
    })
    .await;
    let balancer = stage.ready("web").await;
    assert_eq!([ipv6_vip(&balancer).await, balancer.public_address().await.unwrap()], addresses);
    assert_eq!(stage.addresses("web").await, addresses);
}

#[tokio::test]
async fn on_ovn_the_security_rules_follow_the_families_and_a_dropped_family_is_closed() {
    let stage = Stage::lab().await;
    let _controller = stage.controller(&[OVN, "manage-security-groups = true"]).await;
    let balancer = stage.expose("web", json!({INTERNAL: "true"}), families("IPv4", "IPv6")).await;
    assert_eq!(stage.addresses("web").await, [balancer.vip().await, ipv6_vip(&balancer).await]);
    assert_eq!(balancer.members(80).await, members_in_both_families(&stage).await);
    let let_in = async || {
        let group = stage.groups(&stage.group("web").await).await.remove(0);
        let rules = group.items("security_group_rules").iter();
        set(rules.map(|it| format!("{} {}", it.text("ethertype"), it.text("remote_ip_prefix"))))
    };
    assert_eq!(let_in().await, set(["IPv4 0.0.0.0/0", "IPv6 2001:db8:1::/64", "IPv6 fc00::/7"]));

    let first = stage.cluster.service("web").await.spec.unwrap().cluster_ip;
    let single =
        json!({"ipFamilyPolicy": "SingleStack", "ipFamilies": ["IPv4"], "clusterIPs": [first]});
    stage.edit("web", single).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers).await).await;
    assert_eq!(stage.addresses("web").await, [balancer.vip().await]);
    assert_eq!(let_in().await, set(["IPv4 0.0.0.0/0"]));
    stage.delete("web").await;
}

#[tokio::test]
async fn where_there_can_be_only_one_vip_the_first_family_is_served_and_an_event_says_why() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    stage.expose("earlier", json!({}), json!({})).await;
    let writes = controller.cloud_writes().len();
    stage.edit("earlier", families("IPv4", "IPv6")).await;
    stage.event_saying("earlier", "LoadBalancerSingleStack", "only at creation").await;
    stage.condition("earlier", "PartlyApplied").await;
    assert_eq!(controller.cloud_writes().len(), writes);

    let refusal = "Provider 'amphora' does not support a requested option: no additional VIPs";
    simulator.traffic().inject(move |request| {
        let has_two = request.body["loadbalancer"]["additional_vips"].is_array();
        has_two.then(|| Fault::json(501, json!({ "faultstring": refusal })))
    });
    let preferred =
        harness::merged(families("IPv6", "IPv4"), json!({"ipFamilyPolicy": "PreferDualStack"}));
    let balancer = stage.expose("web", json!({}), preferred).await;
    stage
        .event_saying("web", "LoadBalancerSingleStack", "IPv6 only: the provider has refused")
        .await;
    assert_eq!(stage.addresses("web").await, [balancer.vip().await]);
    assert!(balancer.vip().await.contains(':'));
}
