//! Starting on what an earlier release has stored.

use std::{collections::BTreeMap, time::Duration};

use harness::{Controller, KeyPair, Permission, Value, ValueExt, eventually, json, merged};
use k8s_openapi::api::core::v1::Service;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use simulated_cloud::{Kind, SimulatedCloud};

use crate::stage::*;

const PUBLIC: &str = include_str!("fixtures/format-1/public.yaml");
const VARIANTS: &str = include_str!("fixtures/format-1/variants.yaml");

/// Rebuilds the fixtures in a cluster and a cloud.
struct Restorer<'a> {
    stage: &'a Stage,
    placeholders: BTreeMap<&'static str, String>,
}

impl<'a> Restorer<'a> {
    async fn new(stage: &'a Stage) -> Self {
        let pair = KeyPair::ecdsa("web.example.com");
        stage.cluster.put_tls_secret("web", &pair).await;
        let placeholders = BTreeMap::from([
            ("cluster", stage.cluster.name().to_owned()),
            ("cluster_id", stage.cluster.uid().await),
            ("ipv4_subnet", stage.cloud.subnet("private-v4").to_owned()),
            ("ipv6_subnet", stage.cloud.subnet("private-v6").to_owned()),
            ("spare_address", stage.spare_address().await),
            ("chain_digest", chain_digest(&pair)),
        ]);
        Self { stage, placeholders }
    }

    fn define(&mut self, name: &'static str, value: &str) {
        self.placeholders.insert(name, value.to_owned());
    }

    fn fill(&self, template: &Value) -> Value {
        let replace = |text: String, (name, value): (_, &String)| {
            text.replace(&format!("${{{name}}}"), value)
        };
        let text = self.placeholders.iter().fold(template.to_string(), replace);
        assert!(!text.contains("${"), "a placeholder is left in {text}");
        serde_json::from_str(&text).unwrap()
    }

    async fn restore(&mut self, service: &str) {
        let (public, variants): (Value, Value) =
            (serde_saphyr::from_str(PUBLIC).unwrap(), serde_saphyr::from_str(VARIANTS).unwrap());
        let fixture = merged(public, variants.get(service).unwrap().clone());
        let (cluster, cloud) = (&self.stage.cluster, &self.stage.cloud);
        self.define("service", service);
        let created = cluster.create_service(service, self.fill(&fixture["service"])).await;
        self.define("uid", &created.metadata.uid.unwrap());

        if let Some(secret) = fixture.get("secret") {
            let stored = cloud.barbican().post("secrets", self.fill(secret)).await;
            self.define("secret_ref", stored.text("secret_ref"));
        }
        if let Some(fields) = fixture.get("load_balancer") {
            self.restore_addresses(fields, fixture.get("floating_ip")).await;
        }
        self.restore_parts(service, &fixture).await;
        if let Some(group) = fixture.get("security_group") {
            self.restore_group(service, group, &fixture["security_rule"]).await;
        }

        cluster.patch_service(service, json!({"metadata": self.fill(&fixture["metadata"])})).await;
        let status = json!({"loadBalancer": {"ingress": fixture["ingress"]}, "conditions": [fixture["condition"]]});
        cluster.patch_service_status(service, self.fill(&status)).await;
    }

    async fn restore_addresses(&mut self, load_balancer: &Value, floating_ip: Option<&Value>) {
        let cloud = &self.stage.cloud;
        let created = cloud.octavia().create("loadbalancers", self.fill(load_balancer)).await;
        self.define("id", created.id());
        self.define("address", created.text("vip_address"));
        if let Some(second) = created.items("additional_vips").first() {
            self.define("second_vip", second.text("ip_address"));
        }
        if let Some(fields) = floating_ip {
            let fields = merged(self.fill(fields), json!({"port_id": created["vip_port_id"]}));
            self.define(
                "address",
                cloud.create_floating_ip(fields).await.text("floating_ip_address"),
            );
        }
    }

    async fn restore_parts(&self, service: &str, fixture: &Value) {
        let (stage, octavia) = (self.stage, self.stage.cloud.octavia());
        let balancer = stage.balancer(&self.placeholders["id"]);
        let tags = ["tags", "more_tags"].map(|list| texts(&self.fill(&fixture[list])));
        let tags = set(balancer.tags().await.iter().chain(tags.iter().flatten()));
        octavia.update(&balancer.path(), json!({"tags": tags})).await;

        let listener =
            merged(self.fill(&fixture["listener"]), json!({"loadbalancer_id": balancer.id}));
        let listener = octavia.create("listeners", listener).await;
        let pool = merged(self.fill(&fixture["pool"]), json!({"listener_id": listener.id()}));
        let pool = octavia.create("pools", pool).await;

        let port = stage.node_port(service).await;
        let is_dual_stack = fixture["load_balancer"].get("additional_vips").is_some();
        let members = stage.servers.iter().flat_map(|server| {
            let families = [(server.ipv4(), "private-v4"), (server.ipv6(), "private-v6")];
            families.into_iter().take(if is_dual_stack { 2 } else { 1 }).map(|(address, subnet)| {
                let subnet = stage.cloud.subnet(subnet);
                json!({"name": server.name, "address": address, "protocol_port": port, "subnet_id": subnet})
            })
        });
        let members = json!({"members": Value::from_iter(members)});
        octavia.put(&format!("pools/{}/members", pool.id()), members).await;
    }

    async fn restore_group(&self, service: &str, group: &Value, rule: &Value) {
        let (stage, neutron) = (self.stage, self.stage.cloud.neutron());
        let group = neutron.create("security-groups", self.fill(group)).await;
        for egress in group.items("security_group_rules") {
            neutron.delete(&format!("security-group-rules/{}", egress.id())).await;
        }
        let port = stage.node_port(service).await;
        let ports = json!({"port_range_min": port, "port_range_max": port});
        stage.add_rule(group.id(), merged(rule.clone(), ports)).await;
        stage.put_on_nodes(group.id()).await;
    }
}

/// The first ten hexadecimal digits of the certificate's SHA-256.
fn chain_digest(pair: &KeyPair) -> String {
    let certificate = CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap();
    let suite = rustls::crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256.tls13().unwrap();
    let digest = suite.common.hash_provider.hash(&certificate);
    digest.as_ref()[..5].iter().map(|byte| format!("{byte:02x}")).collect()
}

async fn restored(services: &[&str]) -> (Stage, SimulatedCloud) {
    let (stage, simulator) = Stage::simulated().await;
    simulator
        .configure(|it| (it.provisioning_time, it.update_time) = (Duration::ZERO, Duration::ZERO));
    for (index, server) in stage.servers.iter().enumerate() {
        let addresses = json!([
            {"type": "InternalIP", "address": server.ipv4()},
            {"type": "InternalIP", "address": server.ipv6()},
            {"type": "ExternalIP", "address": format!("198.18.0.{}", index + 1)},
        ]);
        stage.cluster.patch_node_status(&server.name, json!({"addresses": addresses})).await;
    }
    let mut restorer = Restorer::new(&stage).await;
    for service in services {
        restorer.restore(service).await;
    }
    (stage, simulator)
}

/// Starts this release, and waits until it has looked at each load balancer several times.
async fn upgrade(stage: &Stage, simulator: &SimulatedCloud, settings: &str) -> Controller {
    let builder = stage.builder(&[FAST_RESYNC, settings]).allow(Permission::READ_NAMESPACES);
    let controller = builder.start().await;
    for _ in 0..2 {
        let seen = controller.requests().len();
        eventually("a look at every pool's members", async || {
            let requests = controller.requests().split_off(seen);
            let is_read =
                |id: &Value| requests.iter().any(|it| it.uri.contains(id.as_str().unwrap()));
            let pools = simulator.list(Kind::Pool);
            pools
                .iter()
                .all(|pool| is_read(&pool["id"]) || is_read(&pool["loadbalancers"][0]["id"]))
        })
        .await;
        resynced(&controller).await;
    }
    controller
}

/// Without the health condition, which an upgrade adds, and the traces of writing it.
async fn snapshot(stage: &Stage, services: &[&str]) -> Vec<Service> {
    let mut all =
        futures::future::join_all(services.iter().map(|name| stage.cluster.service(name))).await;
    for service in &mut all {
        (service.metadata.resource_version, service.metadata.managed_fields) = (None, None);
        let conditions = service.status.iter_mut().flat_map(|status| &mut status.conditions);
        conditions.for_each(|all| all.retain(|it| it.type_ != "LoadBalancerHealthy"));
    }
    all
}

async fn only_health_is_written(services: &[&str], settings: &str) {
    let (stage, simulator) = restored(services).await;
    let before = snapshot(&stage, services).await;

    let controller = upgrade(&stage, &simulator, settings).await;

    assert_eq!(controller.cloud_writes(), []);
    assert_eq!(json!(snapshot(&stage, services).await), json!(before));
    assert_eq!(stage.cluster.writes().len(), services.len(), "{:#?}", stage.cluster.writes());
}

#[tokio::test]
async fn an_upgrade_only_adds_health_for_services_that_are_served_as_asked() {
    only_health_is_written(&["public", "owner", "guest", "kept", "tls"], "").await;
}

#[tokio::test]
async fn an_upgrade_only_says_that_a_dual_stack_amphora_has_lost_its_second_vip() {
    let (stage, simulator) = restored(&["dual-stack"]).await;
    let lasting = async || {
        let service = stage.cluster.service("dual-stack").await;
        (service.metadata.annotations, service.status.unwrap().load_balancer)
    };
    let before = lasting().await;

    let controller = upgrade(&stage, &simulator, "").await;

    stage.condition("dual-stack", "PartlyApplied").await;
    assert_eq!(controller.cloud_writes(), []);
    assert_eq!(lasting().await, before);
}

#[tokio::test]
async fn an_upgrade_only_adds_a_field_to_an_internal_services_record() {
    const RECORD: &str = "loadbalancer.openstack.org/controller-record";
    let (stage, simulator) = restored(&["internal"]).await;
    let parts = async || {
        let service = snapshot(&stage, &["internal"]).await.remove(0);
        let mut annotations = service.metadata.annotations.unwrap();
        let record: Value = serde_json::from_str(&annotations.remove(RECORD).unwrap()).unwrap();
        (record, annotations, service.status)
    };
    let mut expected = parts().await;
    expected.0["internal"] = json!("true");

    let controller = upgrade(&stage, &simulator, "").await;

    assert_eq!(controller.cloud_writes(), []);
    assert_eq!(parts().await, expected);
}

#[tokio::test]
async fn an_upgrade_only_adds_health_for_a_managed_group() {
    only_health_is_written(&["managed-group"], "manage-security-groups = true").await;
}

#[tokio::test]
async fn an_upgrade_keeps_held_settings_held_and_only_turns_their_services_not_ready() {
    let services = ["held-address", "held-protocols", "held-port-protocols", "held-member-subnet"];
    let (stage, simulator) = restored(&services).await;
    let lasting = async || {
        let all = snapshot(&stage, &services).await.into_iter();
        Vec::from_iter(all.map(|it| (it.metadata.annotations, it.status.unwrap().load_balancer)))
    };
    let before = lasting().await;

    let controller = upgrade(&stage, &simulator, "").await;

    for service in services {
        stage.condition(service, "PartlyApplied").await;
    }
    assert_eq!(controller.cloud_writes(), []);
    assert_eq!(lasting().await, before);
}

#[tokio::test]
async fn an_upgrade_detaches_and_reserves_the_address_of_a_held_exposure() {
    let service = "held-exposure";
    let (stage, simulator) = restored(&[service]).await;
    let address = stage.address(service).await.unwrap();
    let listeners = simulator.list(Kind::Listener);

    let _controller = upgrade(&stage, &simulator, "").await;

    eventually("the address to be detached", async || stage.is_detached(&address).await).await;
    stage.await_address(service, &stage.ready(service).await.vip().await).await;
    assert_eq!(simulator.list(Kind::Listener), listeners);
    stage.create("other", json!({}), json!({"loadBalancerIP": address})).await;
    stage.condition("other", "AddressUnavailable").await;

    stage.annotate(service, json!({INTERNAL: "false"})).await;
    stage.await_address(service, &address).await;
}

#[tokio::test]
async fn what_an_earlier_release_made_is_deleted_with_its_services() {
    let services = ["public", "internal", "owner", "guest", "kept", "tls", "managed-group"];
    let (stage, simulator) = restored(&services).await;
    let kept = stage.address("kept").await.unwrap();
    let group = stage.group("managed-group").await;
    for service in services {
        stage.cluster.delete_service(service).await;
    }

    let _controller = stage.builder(&[]).allow(Permission::READ_NAMESPACES).start().await;

    for service in services {
        stage.cluster.await_service_gone(service).await;
    }
    assert!(
        simulator.list(Kind::LoadBalancer).is_empty() && simulator.list(Kind::Secret).is_empty()
    );
    assert!(stage.allocated().await.is_empty() && stage.groups(&group).await.is_empty());
    assert!(stage.is_detached(&kept).await);
}
