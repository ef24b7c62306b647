//! Which of the catalog's endpoints are used.

use harness::{Cloud, Cluster, Controller, Value, ValueExt, json, unique};
use simulated_cloud::{Fault, Service, SimulatedCloud};

use crate::support::{Authority, BINARY, Front, Keystone, World, assert_has};

/// A new region in the lab's catalog, whose Nova is reached through a front of its own.
///
/// It has only `admin` endpoints, so tests that name no region never land in it.
struct Region {
    name: String,
    nova: Front,
    endpoints: Vec<Value>,
}

impl Region {
    async fn add(cloud: &Cloud, authority: &Authority) -> Self {
        let (keystone, name) = (cloud.admin().keystone(), unique("region"));
        let nova = Front::start(cloud.url("nova"), &authority.issue("127.0.0.1")).await;
        keystone.create("regions", json!({"id": name})).await;
        let mut endpoints = Vec::new();
        for (kind, url) in [("compute", nova.url().as_str()), ("network", cloud.url("neutron"))] {
            let service = keystone.list(&format!("services?type={kind}")).await.remove(0);
            let fields = json!({
                "service_id": service.id(), "interface": "admin", "url": url, "region_id": name,
            });
            endpoints.push(keystone.create("endpoints", fields).await);
        }
        Self { name, nova, endpoints }
    }

    async fn remove(self, cloud: &Cloud) {
        let keystone = cloud.admin().keystone();
        for endpoint in &self.endpoints {
            keystone.delete(&format!("endpoints/{}", endpoint.id())).await;
        }
        keystone.delete(&format!("regions/{}", self.name)).await;
    }
}

#[tokio::test]
async fn the_region_and_the_interface_pick_the_endpoint() {
    let (world, authority) = (World::new().await, Authority::new());
    let one = Region::add(&world.cloud, &authority).await;
    let other = Region::add(&world.cloud, &authority).await;
    let pem = authority.certificate().pem();

    let keys = format!("region = {}\nos-endpoint-type = adminURL\nca-file = ca.pem", other.name);
    world.assert_works(world.controller().config(keys).file("ca.pem", &pem)).await;
    assert!(other.nova.handshakes() > 0 && one.nova.handshakes() == 0);

    let keys = [&format!("region_name: {}", one.name), "interface: admin", "cacert: ca.pem"];
    let from_yaml = world.with_clouds_yaml(world.cloud.url("keystone"), &keys);
    world.assert_works(from_yaml.file("ca.pem", &pem)).await;
    assert!(one.nova.handshakes() > 0);

    one.remove(&world.cloud).await;
    other.remove(&world.cloud).await;
}

#[tokio::test]
async fn a_region_or_an_interface_that_the_catalog_lacks_is_named() {
    let world = World::new().await;
    world.cluster.join(&world.server).await;

    for (key, complaint) in [
        ("region = Nowhere", r#"no public endpoint in region "Nowhere""#),
        ("os-endpoint-type = admin", r#"no admin endpoint in region "RegionOne""#),
    ] {
        world.controller().config(key).start().await.await_log(complaint).await;
    }
}

#[tokio::test]
async fn an_endpoint_override_in_clouds_yaml_beats_the_catalog() {
    let (world, authority) = (World::new().await, Authority::new());
    let nova = Front::start(world.cloud.url("nova"), &authority.issue("127.0.0.1")).await;
    let keys = [&format!("compute_endpoint_override: {}", nova.url()), "cacert: ca.pem"];
    let controller = world.with_clouds_yaml(world.cloud.url("keystone"), &keys);

    world.assert_works(controller.file("ca.pem", authority.certificate().pem())).await;

    assert!(nova.handshakes() > 0);
}

#[tokio::test]
async fn without_a_region_a_catalog_with_two_is_refused_until_one_is_named() {
    let world = World::new().await;
    let keystone = Keystone::before(&world.cloud).await;
    let elsewhere = Front::closed(world.cloud.url("nova"));
    let setup = || world.controller().config(keystone.config()).config("region =");
    for unused in ["identity", "volumev3", "load-balancer"] {
        keystone.list_first(unused, "RegionTwo", &elsewhere.url());
    }
    world.assert_works(setup()).await;

    keystone.list_first("compute", "RegionTwo", &elsewhere.url());
    let complaint = "Nova in several regions: RegionOne, RegionTwo";
    for command in ["check", "plan", "cleanup"] {
        let run = setup().run(&[command]).await;
        assert_eq!(run.code, 1, "{run}");
        assert_has(&run.stdout, &[complaint]);
    }
    let controller = setup().start().await;
    assert_has(&controller.await_log(complaint).await, &["can't log in", "set [Global] region"]);

    controller.append_config("[Global]\nregion = RegionOne");
    world.assert_a_node_is_initialized().await;
}

#[tokio::test]
async fn a_region_that_appears_later_is_taken_neither_by_a_new_login_nor_by_a_reload() {
    let (simulated, cluster) = (SimulatedCloud::start().await, Cluster::lease().await);
    let cloud = Cloud::simulated(&simulated);
    let (keystone, elsewhere) = (Keystone::before(&cloud).await, Front::closed(cloud.url("nova")));
    let setup = Controller::builder(BINARY, &cluster, &cloud).config(keystone.config());
    let controller = setup.config("region =").start().await;
    controller.await_log("logged in to OpenStack").await;
    let server = cloud.boot(&unique("worker")).await;

    keystone.list_first("compute", "RegionTwo", &elsewhere.url());
    simulated.revoke_tokens();
    controller.append_config("# An edit.");
    assert_has(&controller.await_log("the old one stays").await, &["RegionOne, RegionTwo"]);

    cluster.join(&server).await;
    cluster.await_initialized(&server.name).await;
    controller.await_log("the next start will fail").await;

    controller.append_config("[Global]\nregion = RegionTwo");
    controller.await_log("it changes the region from RegionOne to RegionTwo").await;
    controller.append_config("[Global]\nregion = RegionOne");
    controller.await_log("reloaded the configuration").await;
}

#[tokio::test]
async fn octavia_is_followed_to_its_new_address_when_the_old_one_answers_502() {
    let (simulated, cluster) = (SimulatedCloud::start().await, Cluster::lease().await);
    let (cloud, authority) = (Cloud::simulated(&simulated), Authority::new());
    let keystone = Keystone::before(&cloud).await;
    let moved = Front::start(cloud.url("octavia"), &authority.issue("127.0.0.1")).await;
    let new_address = moved.address();
    simulated.traffic().inject(move |request| {
        let is_old = request.service == Service::Octavia && request.header("host") != new_address;
        is_old.then(|| Fault::html(502))
    });
    let controller = Controller::builder(BINARY, &cluster, &cloud)
        .config(keystone.config())
        .config("ca-file = ca.pem")
        .file("ca.pem", authority.certificate().pem())
        .load_balancers()
        .start()
        .await;
    cluster.join(&cloud.boot(&unique("worker")).await).await;
    cluster.create_service("web", json!({})).await;
    controller.await_log("HTTP 502").await;

    keystone.list_first("load-balancer", cloud.region(), &moved.url());

    cluster.await_address("web").await;
}
