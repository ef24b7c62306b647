//! A global IPv6 VIP needs no floating IP to be reachable, so an internal Service must limit it.

use std::collections::BTreeSet;

use harness::{Controller, eventually_eq, json};

use crate::{observations::*, stage::*};

/// Unique local addresses, `--cluster-cidr`, a Node's pod range, the VIP's subnet, another of its
/// network, and another of its router.
const NEARBY: [&str; 6] = [
    "fc00::/7",
    "2001:db8:c0::/48",
    "2001:db8:d0::/64",
    "2001:db8:1::/64",
    "2001:db8:10::/64",
    "2001:db8:20::/64",
];

async fn start_among_neighbours(stage: &Stage, settings: &str) -> Controller {
    let cloud = &stage.cloud;
    let pods = json!({"spec": {"podCIDR": NEARBY[2], "podCIDRs": [NEARBY[2]]}});
    stage.cluster.patch_node(&stage.servers[0].name, pods).await;
    cloud.create_subnet(cloud.network("private"), "same-network", NEARBY[4]).await;
    let routed = cloud.create_subnet(&cloud.create_network("routed").await, "", NEARBY[5]).await;
    let interfaces = format!("routers/{}/add_router_interface", cloud.router());
    cloud.neutron().put(&interfaces, json!({"subnet_id": routed})).await;
    cloud.create_subnet(&cloud.create_network("apart").await, "", "2001:db8:30::/64").await;

    let builder = stage.bare_builder().flag(format!("--cluster-cidr=10.128.0.0/10,{}", NEARBY[1]));
    builder.config(format!("[LoadBalancer]\n{settings}")).start().await
}

async fn allowed(balancer: &Balancer) -> BTreeSet<String> {
    texts(&balancer.listener(80).await["allowed_cidrs"])
}

#[tokio::test]
async fn an_internal_services_global_vip_admits_only_what_is_nearby() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = start_among_neighbours(&stage, "").await;
    let internal = json!({INTERNAL: "true"});

    let dual = stage.expose("dual", internal.clone(), ip_families(&["IPv4", "IPv6"])).await;
    let single = stage.expose("single", internal, ip_families(&["IPv6"])).await;
    let public = stage.expose("public", json!({}), ip_families(&["IPv6"])).await;

    assert_eq!(allowed(&dual).await, set(NEARBY.into_iter().chain(["0.0.0.0/0"])));
    assert_eq!(allowed(&single).await, set(NEARBY));
    assert!(allowed(&public).await.is_subset(&set(["::/0"])));
}

#[tokio::test]
async fn on_ovn_the_managed_group_limits_an_internal_services_global_vip() {
    let (stage, _simulator) = Stage::simulated().await;
    let settings = format!("{OVN}\nmanage-security-groups = true");
    let _controller = start_among_neighbours(&stage, &settings).await;

    stage.expose("web", json!({INTERNAL: "true"}), ip_families(&["IPv4", "IPv6"])).await;

    assert_eq!(stage.admitted("web").await, set(NEARBY.into_iter().chain(["0.0.0.0/0"])));
}

#[tokio::test]
async fn where_nothing_can_limit_a_global_vip_only_ipv6_is_closed() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[OVN]).await;
    let running = stage.expose("running", json!({}), ip_families(&["IPv4", "IPv6"])).await;
    assert_eq!(running.members(80).await.len(), 4);

    stage.annotate("running", json!({INTERNAL: "true"})).await;
    stage.create("new", json!({INTERNAL: "true"}), ip_families(&["IPv4", "IPv6"])).await;

    for service in ["running", "new"] {
        stage.cluster.await_address(service).await;
        let balancer =
            stage.balancer(&stage.annotation(service, "load-balancer-id").await.unwrap());
        balancer.await_members(80, stage.members_on(service, &stage.servers).await).await;
        let vip = Some(balancer.vip().await);
        eventually_eq("the IPv4 address", vip, async || stage.address(service).await).await;
        stage.not_ready(service).await;
    }
    assert_never_closed(&simulator);
}

#[tokio::test]
async fn a_second_vip_without_an_address_counts_as_a_refusal() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.ignore_additional_vips = true);
    let _controller = stage.controller(&[OVN]).await;

    stage.create("web", json!({}), ip_families(&["IPv6", "IPv4"])).await;

    stage.event("web", "LoadBalancerSingleStack").await;
    let address = stage.cluster.await_address("web").await;
    let balancer = stage.balancer(&stage.annotation("web", "load-balancer-id").await.unwrap());
    let port = stage.node_port("web").await;
    let members = set(stage.servers.iter().map(|server| format!("{}:{port}", server.ipv6())));
    balancer.await_members(80, members).await;
    assert!(address.contains(':'), "{address}");
    assert_eq!(stage.addresses("web").await, [balancer.vip().await]);
    assert_eq!(stage.named("web").await.len(), 1);
}
