//! The route controller, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod changes;
mod faults;
mod firewall;
mod ownership;
mod scale;

use std::collections::BTreeSet;

use harness::{
    Builder, Cloud, Cluster, Controller, NodeExt, Server, Value, ValueExt, eventually,
    eventually_eq, json, pod_cidrs, unique,
};
use simulated_cloud::{Fault, SimulatedCloud};

const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");
const FAST_RESYNC: &str = "--route-reconciliation-period=1s";
const NO_RESYNC: &str = "--route-reconciliation-period=24h";
const FAILED: &str = "FailedToCreateRoute";

/// Destination and next hop.
type Routes = BTreeSet<(String, String)>;

/// The route controller alone, as when something else initializes nodes.
fn controller(cluster: &Cluster, cloud: &Cloud) -> Builder {
    Controller::builder(BINARY, cluster, cloud).routes().flag("--controllers=route")
}

/// With a router of its own, on ranges that the lab's other networks have too.
async fn chosen() -> (Cluster, Cloud) {
    let cloud = Cloud::chosen().await.with_new_network().await;
    (Cluster::lease().await, cloud)
}

async fn lab() -> (Cluster, Cloud) {
    let cloud = Cloud::lab().await.with_new_network().await;
    (Cluster::lease().await, cloud)
}

async fn simulated() -> (Cluster, Cloud, SimulatedCloud) {
    let simulator = SimulatedCloud::start().await;
    (Cluster::lease().await, Cloud::simulated(&simulator), simulator)
}

/// A dual-stack port that stands for a server. The route controller never asks Nova, and on the
/// lab a boot is expensive.
async fn machine(cloud: &Cloud, name: &str) -> Server {
    let id = unique("server");
    let fields = json!({"network_id": cloud.network("private"), "device_id": id});
    let port = cloud.neutron().create("ports", fields).await;
    let address = |fixed: &Value| fixed.text("ip_address").parse().unwrap();
    let addresses = port.items("fixed_ips").iter().map(address).collect();
    Server { id, name: name.to_owned(), ports: vec![port.id().to_owned()], addresses }
}

/// The IPv4 and the IPv6 range of [`pod_cidrs`].
fn ranges(index: u16) -> [String; 2] {
    serde_json::from_value(pod_cidrs(index)["spec"]["podCIDRs"].take()).unwrap()
}

fn ipv4_range(index: u16) -> Value {
    let [range, _] = ranges(index);
    json!({"spec": {"podCIDR": range, "podCIDRs": [range]}})
}

fn routes_to(server: &Server, index: u16) -> Routes {
    ranges(index).into_iter().zip([server.ipv4(), server.ipv6()]).collect()
}

async fn routes(cloud: &Cloud) -> Routes {
    let router = cloud.neutron().get(&format!("routers/{}", cloud.router())).await;
    let route = |route: &Value| (route.text("destination").into(), route.text("nexthop").into());
    router.items("routes").iter().map(route).collect()
}

async fn set_routes(cloud: &Cloud, routes: &Routes) {
    let routes = routes.iter().map(|(range, hop)| json!({"destination": range, "nexthop": hop}));
    let fields = json!({"routes": Vec::from_iter(routes)});
    cloud.neutron().update(&format!("routers/{}", cloud.router()), fields).await;
}

/// Sorted.
async fn pairs(cloud: &Cloud, port: &str) -> Vec<String> {
    let port = cloud.neutron().get(&format!("ports/{port}")).await;
    let pairs =
        port.items("allowed_address_pairs").iter().map(|pair| pair.text("ip_address").to_owned());
    BTreeSet::from_iter(pairs).into_iter().collect()
}

async fn set_pairs(cloud: &Cloud, port: &str, ranges: &[&str]) {
    let pairs = Vec::from_iter(ranges.iter().map(|range| json!({"ip_address": range})));
    cloud.neutron().update(&format!("ports/{port}"), json!({"allowed_address_pairs": pairs})).await;
}

/// The ranges in the port's route tags, sorted.
async fn tagged(cloud: &Cloud, port: &str) -> Vec<String> {
    let port = cloud.neutron().get(&format!("ports/{port}")).await;
    let range = |tag: &Value| {
        let (_, range) = tag.as_str()?.strip_prefix("kube_route_")?.split_once('_')?;
        Some(range.replace('_', "/"))
    };
    BTreeSet::from_iter(port.items("tags").iter().filter_map(range)).into_iter().collect()
}

/// How many writes took effect on the router, on address pairs and on tags.
fn changes(controller: &Controller) -> [usize; 3] {
    let all = controller.cloud_changes();
    let to = |part| all.iter().filter(|write| write.uri.contains(part)).count();
    let (router, tags) = (to("/routers/"), to("/tags/"));
    [router, all.len() - router - tags, tags]
}

async fn await_condition(cluster: &Cluster, name: &str, status: &str, reason: &str) {
    let expected = Some((status.to_owned(), Some(reason.to_owned())));
    eventually_eq(&format!("NetworkUnavailable of {name}"), expected, async || {
        let node = cluster.node(name).await;
        node.condition("NetworkUnavailable")
            .map(|found| (found.status.clone(), found.reason.clone()))
    })
    .await;
}

async fn await_routed(cluster: &Cluster, name: &str) {
    await_condition(cluster, name, "False", "RouteCreated").await;
}

async fn await_unrouted(cluster: &Cluster, name: &str) {
    await_condition(cluster, name, "True", "NoRouteCreated").await;
}

/// Waits until `count` more passes have run from start to end.
async fn await_passes(controller: &Controller, count: usize) {
    let is_start =
        |request: &&harness::Request| request.method == "GET" && request.uri.contains("/routers/");
    let started = || controller.requests().iter().filter(is_start).count();
    let target = started() + count + 1;
    eventually("more passes", async || started() >= target).await;
}
