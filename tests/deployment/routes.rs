//! Pods go on reaching each other while routes change around them.

use std::net::IpAddr;

use harness::packets::{LiveCluster, Setup};
use harness::{Cluster, Controller, Server, Value, ValueExt, eventually, json, unique};

const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");

/// Echo requests from a pod on one node to a pod on another, fifty a second.
struct Pings<'a> {
    live: &'a LiveCluster,
    from: String,
    /// The node of the other pod.
    to: String,
}

impl<'a> Pings<'a> {
    async fn start(live: &'a LiveCluster) -> Self {
        let pods = live.pods("default", "app=web").await;
        let address: IpAddr = pods[1]["status"].text("podIP").parse().unwrap();
        eventually("the pods to reach each other", async || {
            live.ask_from_pod(&pods[0], address).await.is_ok()
        })
        .await;
        let from = pods[0]["metadata"].text("name").to_owned();
        let pings = Self { live, from, to: pods[1]["spec"].text("nodeName").to_owned() };
        pings.run(&format!("ping -i 0.02 -w 600 {address} > /pings 2>&1 &")).await;
        pings.await_more().await;
        pings
    }

    async fn run(&self, script: &str) -> String {
        self.live.kubectl(&["exec", &self.from, "--", "sh", "-c", script]).await
    }

    async fn answered(&self) -> Vec<usize> {
        let sequence = |line: &str| line.split_once("seq=")?.1.split_once(' ')?.0.parse().ok();
        let mut answered: Vec<_> =
            self.run("cat /pings").await.lines().filter_map(sequence).collect();
        answered.sort_unstable();
        answered
    }

    async fn await_more(&self) {
        let enough = self.answered().await.len() + 100;
        eventually("more answers", async || self.answered().await.len() >= enough).await;
    }

    async fn lost_none(self) {
        self.await_more().await;
        let answered = self.answered().await;
        self.run("killall ping").await;
        let gaps: Vec<_> = answered.windows(2).filter(|pair| pair[1] > pair[0] + 1).collect();
        assert!(gaps.is_empty(), "pings were lost between these: {gaps:?}");
    }
}

async fn routes(live: &LiveCluster) -> Vec<Value> {
    let router = live.cloud.neutron().get(&format!("routers/{}", live.cloud.router())).await;
    router.items("routes").to_vec()
}

async fn pod_range(live: &LiveCluster, node: &str) -> String {
    live.cluster.node(node).await.spec.unwrap().pod_cidr.unwrap()
}

#[tokio::test]
async fn another_cluster_with_the_same_pod_range_takes_none_of_our_traffic() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let pings = Pings::start(&live).await;
    let other = Cluster::lease().await;
    let _controller = Controller::builder(BINARY, &other, &live.cloud)
        .routes()
        .flags(["--controllers=route", "--cluster-cidr=10.244.0.0/16", "--cluster-name=kubernetes"])
        .start()
        .await;
    let free = "10.244.200.0/24";
    for (name, range) in [("rival", &*pod_range(&live, &pings.to).await), ("neighbour", free)] {
        let id = unique("server");
        let fields = json!({"network_id": live.cloud.network("private"), "device_id": id});
        let port = live.cloud.neutron().create("ports", fields).await;
        let address = |fixed: &Value| fixed.text("ip_address").parse().unwrap();
        let addresses = port.items("fixed_ips").iter().map(address).collect();
        let server = Server { id, name: name.into(), ports: vec![port.id().into()], addresses };
        let spec = json!({"spec": {"podCIDR": range, "podCIDRs": [range]}});
        other.join_initialized_with(&server, spec).await;
    }
    let has_their_route = async || routes(&live).await.iter().any(|it| it["destination"] == free);

    other.await_event("Node", "rival", "FailedToCreateRoute").await;
    eventually("the other cluster's own route", has_their_route).await;
    pings.lost_none().await;

    other.delete_node("neighbour").await;
    eventually("their route to go with their Node", async || !has_their_route().await).await;
}

#[tokio::test]
async fn a_route_moves_to_its_nodes_address_without_losing_a_packet() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let pings = Pings::start(&live).await;
    let (server, neutron) = (live.cloud.server_named(&pings.to).await, live.cloud.neutron());
    let (port, former) = (format!("ports/{}", server.port()), "10.0.15.250");
    let own = neutron.get(&port).await["fixed_ips"].clone();
    let mut both = own.as_array().unwrap().clone();
    both.push(json!({"ip_address": former}));
    neutron.update(&port, json!({"fixed_ips": both})).await;

    // The route is as it would be had the node been known by its port's other address.
    let (mut stale, range) = (routes(&live).await, pod_range(&live, &pings.to).await);
    let wanted = json!({"destination": range, "nexthop": server.ipv4()});
    stale.iter_mut().find(|route| **route == wanted).unwrap()["nexthop"] = json!(former);
    neutron.update(&format!("routers/{}", live.cloud.router()), json!({"routes": stale})).await;

    // A start spares the wait for a resync.
    crate::rollout(&live, "restart").await;
    eventually("the route to move", async || {
        let routes = routes(&live).await;
        routes.contains(&wanted) && routes.iter().all(|route| route["nexthop"] != former)
    })
    .await;
    pings.lost_none().await;
    neutron.update(&port, json!({"fixed_ips": own})).await;
}
