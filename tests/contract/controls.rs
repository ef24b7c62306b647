//! What tests can make the simulated cloud do that the lab cannot.

use std::time::Duration;

use harness::{Cloud, Value, ValueExt, json};
use simulated_cloud::{Kind, RouteLimit, SimulatedCloud};

use crate::column;

async fn start() -> (SimulatedCloud, Cloud) {
    let simulated = SimulatedCloud::start().await;
    simulated.configure(|settings| settings.provisioning_time = Duration::ZERO);
    let cloud = Cloud::simulated(&simulated);
    (simulated, cloud)
}

async fn create_load_balancer(cloud: &Cloud, name: &str) -> Value {
    let fields = json!({"name": name, "vip_subnet_id": cloud.subnet("private-v4")});
    cloud.octavia().create("loadbalancers", fields).await
}

#[tokio::test]
async fn an_unlisted_server_still_answers_by_id() {
    let (simulated, cloud) = start().await;
    let servers = simulated.add_servers("node", 5);
    simulated.configure(|settings| settings.page_size = 2);
    simulated.set_server_listed(&servers[1].id, false);
    simulated.set_server_status(&servers[1].id, "MIGRATING");

    let listed = cloud.nova().list("servers/detail").await;

    assert_eq!(column(&listed, "name"), ["node-0", "node-2", "node-3", "node-4"]);
    assert_eq!(
        cloud.nova().get(&format!("servers/{}", servers[1].id)).await["status"],
        "MIGRATING"
    );
}

#[tokio::test]
async fn frozen_addresses_miss_a_floating_ip_until_refreshed() {
    let (simulated, cloud) = start().await;
    let server = simulated.add_server("node");
    let count =
        || simulated.find(Kind::Server, &server.id).unwrap()["addresses"].items("private").len();

    simulated.freeze_addresses(&server.id);
    cloud.create_floating_ip(json!({"port_id": server.port_id})).await;
    assert_eq!(count(), 2);
    simulated.refresh_addresses(&server.id);
    assert_eq!(count(), 3);
}

#[tokio::test]
async fn a_held_or_failed_load_balancer_takes_no_change() {
    let (simulated, cloud) = start().await;
    simulated.configure(|settings| {
        settings.failing_creates = 1;
        settings.update_time = Duration::ZERO;
    });
    let failed = create_load_balancer(&cloud, "failed").await;
    let held = create_load_balancer(&cloud, "held").await;
    simulated.hold_load_balancer(held.id());
    let rename = async |balancer: &Value| {
        let path = format!("loadbalancers/{}", balancer.id());
        cloud.octavia().send("PUT", &path, json!({"loadbalancer": {"name": "x"}})).await.status
    };

    let statuses = column(&simulated.list(Kind::LoadBalancer), "provisioning_status");
    assert_eq!(statuses, ["ERROR", "PENDING_UPDATE"]);
    assert_eq!((rename(&failed).await, rename(&held).await), (409, 409));
    simulated.release_load_balancer(held.id());
    assert_eq!(rename(&held).await, 200);
}

#[tokio::test]
async fn quotas_and_limits_refuse_in_each_services_words() {
    let (simulated, cloud) = start().await;
    simulated.configure(|settings| {
        settings.quotas.extend([(Kind::FloatingIp, 0), (Kind::LoadBalancer, 0)]);
        settings.route_limit = Some(RouteLimit::MaxRoutes(0));
    });
    let (neutron, octavia) = (cloud.neutron(), cloud.octavia());

    let floating = json!({"floatingip": {"floating_network_id": cloud.network("public")}});
    let floating = neutron.send("POST", "floatingips", floating).await;
    let balancer = json!({"loadbalancer": {"vip_subnet_id": cloud.subnet("private-v4")}});
    let balancer = octavia.send("POST", "loadbalancers", balancer).await;
    let routes =
        json!({"router": {"routes": [{"destination": "10.9.0.0/24", "nexthop": "10.0.0.9"}]}});
    let routes = neutron.send("PUT", &format!("routers/{}", cloud.router()), routes).await;

    assert_eq!((floating.status, floating.body["NeutronError"].text("type")), (409, "OverQuota"));
    assert_eq!(balancer.body["faultstring"], "Quota has been met for resources: Load Balancer");
    assert_eq!((routes.status, routes.body["NeutronError"].text("type")), (400, "RoutesExhausted"));
}

#[tokio::test]
async fn snapshots_ignore_order_but_not_duplicates() {
    let snapshot = async |names: &[&str]| {
        let (simulated, cloud) = start().await;
        for name in names {
            let balancer = create_load_balancer(&cloud, name).await;
            cloud.create_floating_ip(json!({"port_id": balancer["vip_port_id"]})).await;
        }
        simulated.snapshot()
    };

    let expected = snapshot(&["a", "b"]).await;

    assert_eq!(snapshot(&["b", "a"]).await, expected);
    let surplus = snapshot(&["a", "b", "b"]).await.difference(&expected);
    let kinds: Vec<_> = surplus.lines().map(|line| line.split(" of ").next().unwrap()).collect();
    assert_eq!(kinds, ["+ FloatingIp", "+ LoadBalancer", "+ Port"]);
}
