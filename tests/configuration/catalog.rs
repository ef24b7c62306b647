//! Which of the catalog's endpoints are used.

use harness::{Cloud, Value, ValueExt, json, unique};

use crate::support::{Authority, Front, World};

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
