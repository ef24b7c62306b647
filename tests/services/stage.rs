//! A cluster with two nodes, a cloud, and the words that the scenarios are written in.

use std::collections::BTreeSet;

use harness::{
    Builder, Cloud, Cluster, Controller, Server, ServiceExt, Value, ValueExt, eventually,
    eventually_eq, json,
};
use simulated_cloud::SimulatedCloud;

pub const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");
pub const OVN: &str = "lb-provider = ovn";
pub const FAST_RESYNC: &str = "resync-period = 2s";
pub const INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";

pub struct Stage {
    pub cluster: Cluster,
    pub cloud: Cloud,
    pub servers: Vec<Server>,
}

/// The full key of an annotation that is given without its prefix.
pub fn key(name: &str) -> String {
    if name.contains('/') { name.to_owned() } else { format!("loadbalancer.openstack.org/{name}") }
}

fn annotated(annotations: Value) -> Value {
    let full =
        annotations.as_object().unwrap().iter().map(|(name, value)| (key(name), value.clone()));
    json!({"annotations": Value::Object(full.collect())})
}

/// A spec with these TCP ports.
pub fn ports(numbers: &[u16]) -> Value {
    let ports: Vec<_> =
        numbers.iter().map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    json!({ "ports": ports })
}

pub fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap().to_owned()).collect()
}

pub fn fields(resource: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| resource[name].clone()).collect()
}

pub fn set<T: ToString>(items: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

impl Stage {
    pub async fn new() -> Self {
        Self::on(Cluster::lease().await, Cloud::chosen().await).await
    }

    /// Two clusters on one network, with two nodes each.
    pub async fn neighbours() -> (Self, Self) {
        let ((first, second), cloud) = (Cluster::lease_two().await, Cloud::chosen().await);
        let servers = cloud.shared_servers(4).await;
        let first = Self::with(first, cloud.clone(), servers[..2].to_vec()).await;
        (first, Self::with(second, cloud, servers[2..].to_vec()).await)
    }

    /// For what only the real services can show.
    pub async fn lab() -> Self {
        Self::on(Cluster::lease().await, Cloud::lab().await).await
    }

    pub async fn simulated() -> (Self, SimulatedCloud) {
        let cluster = Cluster::lease().await;
        let simulator = SimulatedCloud::start().await;
        (Self::on(cluster, Cloud::simulated(&simulator)).await, simulator)
    }

    pub async fn on(cluster: Cluster, cloud: Cloud) -> Self {
        let servers = cloud.shared_servers(2).await;
        Self::with(cluster, cloud, servers).await
    }

    pub async fn with(cluster: Cluster, cloud: Cloud, servers: Vec<Server>) -> Self {
        for server in &servers {
            cluster.join_initialized(server).await;
        }
        Self { cluster, cloud, servers }
    }

    /// The nodes' servers, and a third that has no Node.
    pub async fn with_spare_server(&self) -> Vec<Server> {
        [&self.servers[..], &self.cloud.shared_servers(3).await[2..]].concat()
    }

    /// The service controller alone, so that a test's edits to Nodes stay.
    pub fn bare_builder(&self) -> Builder {
        Controller::builder(BINARY, &self.cluster, &self.cloud).flag("--controllers=service")
    }

    /// `settings` are further lines of the `[LoadBalancer]` section.
    pub fn builder(&self, settings: &[&str]) -> Builder {
        self.bare_builder().load_balancers().config(settings.join("\n"))
    }

    pub async fn controller(&self, settings: &[&str]) -> Controller {
        self.builder(settings).start().await
    }

    /// Upstream's name for the load balancer of a Service in the default namespace.
    pub fn name_of(&self, service: &str) -> String {
        format!("kube_service_{}_default_{service}", self.cluster.name())
    }

    pub async fn create(&self, service: &str, annotations: Value, spec: Value) {
        self.cluster
            .create_service(service, json!({"metadata": annotated(annotations), "spec": spec}))
            .await;
    }

    /// Creates a Service, waits until it is ready, and returns its load balancer.
    pub async fn expose(&self, service: &str, annotations: Value, spec: Value) -> Balancer {
        self.create(service, annotations, spec).await;
        self.ready(service).await
    }

    pub async fn annotate(&self, service: &str, annotations: Value) {
        self.cluster.patch_service(service, json!({"metadata": annotated(annotations)})).await;
    }

    pub async fn edit(&self, service: &str, spec: Value) {
        self.cluster.patch_service(service, json!({ "spec": spec })).await;
    }

    pub async fn delete(&self, service: &str) {
        self.cluster.delete_service(service).await;
        self.cluster.await_service_gone(service).await;
    }

    pub async fn annotation(&self, service: &str, name: &str) -> Option<String> {
        self.cluster.service(service).await.annotation(&key(name)).map(str::to_owned)
    }

    pub async fn address(&self, service: &str) -> Option<String> {
        self.cluster.service(service).await.address().map(str::to_owned)
    }

    /// Every address in the status, in order.
    pub async fn addresses(&self, service: &str) -> Vec<String> {
        let status = json!(self.cluster.service(service).await.status);
        status["loadBalancer"].items("ingress").iter().map(|it| it.text("ip").to_owned()).collect()
    }

    /// What `plan` prints, where it finds changes.
    pub async fn planned(&self, settings: &[&str]) -> String {
        let plan = self.builder(settings).run(&["plan"]).await;
        assert_eq!(plan.code, 2, "{plan}");
        plan.stdout
    }

    pub async fn await_address(&self, service: &str, address: &str) {
        eventually_eq("the published address", Some(address.to_owned()), async || {
            self.address(service).await
        })
        .await;
    }

    pub async fn node_port(&self, service: &str) -> i32 {
        self.cluster.service(service).await.node_ports()[0]
    }

    /// Waits until the `LoadBalancerReady` condition has this reason, and returns its message.
    pub async fn condition(&self, service: &str, reason: &str) -> String {
        self.condition_saying(service, reason, "").await
    }

    pub async fn condition_saying(&self, service: &str, reason: &str, text: &str) -> String {
        eventually(&format!("{service} to be {reason} {text:?}"), async || {
            match self.cluster.service(service).await.condition("LoadBalancerReady") {
                Some(shown) if shown.reason == reason && shown.message.contains(text) => {
                    assert_eq!(shown.status, if reason == "Ready" { "True" } else { "False" });
                    Ok(shown.message.clone())
                }
                other => Err(format!("{other:?}")),
            }
        })
        .await
    }

    pub async fn ready(&self, service: &str) -> Balancer {
        self.condition(service, "Ready").await;
        self.balancer(&self.annotation(service, "load-balancer-id").await.unwrap())
    }

    pub async fn event(&self, service: &str, reason: &str) -> String {
        self.cluster.await_event("Service", service, reason).await
    }

    pub async fn event_saying(&self, service: &str, reason: &str, text: &str) {
        eventually(&format!("a {reason} event with {text:?}"), async || {
            let events = self.cluster.events("Service", service).await;
            let said: Vec<_> = events
                .into_iter()
                .map(|event| (event.reason.unwrap(), event.message.unwrap()))
                .collect();
            if said.iter().any(|(r, message)| r == reason && message.contains(text)) {
                Ok(())
            } else {
                Err(said)
            }
        })
        .await;
    }

    pub fn balancer(&self, id: &str) -> Balancer {
        Balancer { cloud: self.cloud.clone(), id: id.to_owned() }
    }

    /// The load balancers with this Service's name.
    pub async fn named(&self, service: &str) -> Vec<Value> {
        self.cloud.octavia().list(&format!("loadbalancers?name={}", self.name_of(service))).await
    }

    pub async fn floating_ip(&self, address: &str) -> Option<Value> {
        self.cloud.neutron().list(&format!("floatingips?floating_ip_address={address}")).await.pop()
    }

    /// The addresses whose description names this cluster.
    pub async fn allocated(&self) -> BTreeSet<String> {
        let all = self.cloud.neutron().list("floatingips").await;
        let suffix = format!("from cluster {}", self.cluster.name());
        set(all
            .iter()
            .filter(|ip| ip.text("description").ends_with(&suffix))
            .map(|ip| ip.text("floating_ip_address")))
    }

    /// An address that a person has allocated.
    pub async fn spare_address(&self) -> String {
        self.cloud.create_floating_ip(json!({})).await.text("floating_ip_address").to_owned()
    }

    pub async fn group(&self, service: &str) -> String {
        let uid = self.cluster.service(service).await.metadata.uid.unwrap();
        format!("lb-sg-{uid}-default-{service}")
    }

    pub async fn groups(&self, name: &str) -> Vec<Value> {
        self.cloud.neutron().list(&format!("security-groups?name={name}")).await
    }

    /// `address:node port` of these servers.
    pub async fn members_on(&self, service: &str, servers: &[Server]) -> BTreeSet<String> {
        let port = self.node_port(service).await;
        set(servers.iter().map(|server| format!("{}:{port}", server.ipv4())))
    }
}

/// Changes to the cloud that the lab's shared servers must be spared.
impl Stage {
    /// Puts a new, empty security group on every node's port, and returns its ID.
    pub async fn add_node_group(&self) -> String {
        let group = self.cloud.neutron().create("security-groups", json!({"name": "nodes"})).await;
        self.put_on_nodes(group.id()).await;
        group.id().to_owned()
    }

    pub async fn put_on_nodes(&self, group: &str) {
        let neutron = self.cloud.neutron();
        for server in &self.servers {
            let path = format!("ports/{}", server.port());
            let mut groups = texts(&neutron.get(&path).await["security_groups"]);
            groups.insert(group.to_owned());
            neutron.update(&path, json!({"security_groups": groups})).await;
        }
    }

    /// Adds a rule, and returns its ID. Unless patched, it opens all TCP node ports to all of IPv4.
    pub async fn add_rule(&self, group: &str, patch: Value) -> String {
        let rule = json!({
            "security_group_id": group, "direction": "ingress", "protocol": "tcp",
            "port_range_min": 30000, "port_range_max": 32767,
        });
        let rule = harness::merged(rule, patch);
        self.cloud.neutron().create("security-group-rules", rule).await.id().to_owned()
    }

    /// Deletes the server, and boots another at its IPv4 address.
    pub async fn replace_server(&self, server: &Server, name: &str) -> Server {
        self.cloud.delete_server(server).await;
        let fixed_ips = json!([{"ip_address": server.ipv4()}]);
        let port = json!({"network_id": self.cloud.network("private"), "fixed_ips": fixed_ips});
        let port = self.cloud.neutron().create("ports", port).await;
        self.cloud.boot_with(name, json!({"networks": [{"port": port.id()}]})).await
    }
}

pub fn source_ranges(ranges: &[&str]) -> Value {
    json!({"loadBalancerSourceRanges": ranges})
}

pub fn ip_families(families: &[&str]) -> Value {
    let policy = if families.len() == 2 { "RequireDualStack" } else { "SingleStack" };
    json!({"ipFamilyPolicy": policy, "ipFamilies": families})
}

/// Restarts the controller with `old` replaced in its cloud.conf.
pub fn restart_replacing(controller: &Controller, old: &str, new: &str) {
    controller.kill();
    let config = std::fs::read_to_string(controller.path("cloud.conf")).unwrap();
    assert!(config.contains(old), "cloud.conf lacks {old:?}");
    controller.write_file("cloud.conf", config.replace(old, new));
    controller.restart();
}

/// For a controller that serves them to anyone.
pub async fn metrics(controller: &Controller) -> String {
    let http =
        reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true).build().unwrap();
    let reply = http.get(format!("https://127.0.0.1:{}/metrics", controller.port())).send().await;
    reply.unwrap().text().await.unwrap()
}

/// Waits until the controller has made two more passes, which takes a short resync period.
pub async fn resynced(controller: &Controller) {
    let passes = || {
        controller
            .requests()
            .iter()
            .filter(|request| {
                request.uri.contains("security-groups?") && request.uri.contains("&name=")
            })
            .count()
    };
    let before = passes();
    eventually("two more passes", async || passes() >= before + 3).await;
}

/// A load balancer, as a person with the project's credential sees it.
pub struct Balancer {
    cloud: Cloud,
    pub id: String,
}

impl Balancer {
    pub fn path(&self) -> String {
        format!("loadbalancers/{}", self.id)
    }

    pub async fn get(&self) -> Value {
        self.cloud.octavia().get(&self.path()).await
    }

    pub async fn exists(&self) -> bool {
        self.cloud.octavia().find(&self.path()).await.is_some()
    }

    pub async fn vip(&self) -> String {
        self.get().await.text("vip_address").to_owned()
    }

    pub async fn tags(&self) -> BTreeSet<String> {
        texts(&self.get().await["tags"])
    }

    pub async fn floating_ip(&self) -> Option<Value> {
        let port = self.get().await.text("vip_port_id").to_owned();
        self.cloud.neutron().list(&format!("floatingips?port_id={port}")).await.pop()
    }

    pub async fn public_address(&self) -> Option<String> {
        self.floating_ip().await.map(|ip| ip.text("floating_ip_address").to_owned())
    }

    pub async fn listeners(&self) -> Vec<Value> {
        self.cloud.octavia().list(&format!("listeners?loadbalancer_id={}", self.id)).await
    }

    /// Each listener as `PROTOCOL:port`.
    pub async fn listening(&self) -> BTreeSet<String> {
        set(self
            .listeners()
            .await
            .iter()
            .map(|listener| format!("{}:{}", listener.text("protocol"), listener["protocol_port"])))
    }

    pub async fn await_listening(&self, expected: &[&str]) {
        eventually_eq("the listeners", set(expected), async || self.listening().await).await;
    }

    /// The listener of a port that isn't UDP. This and the following are null while there is none.
    pub async fn listener(&self, port: u16) -> Value {
        let is_it =
            |listener: &Value| listener["protocol_port"] == port && listener["protocol"] != "UDP";
        self.listeners().await.into_iter().find(is_it).unwrap_or_default()
    }

    pub async fn pools(&self) -> Vec<Value> {
        self.cloud.octavia().list(&format!("pools?loadbalancer_id={}", self.id)).await
    }

    pub async fn pool(&self, port: u16) -> Value {
        self.follow("pools", &self.listener(port).await["default_pool_id"]).await
    }

    pub async fn monitor(&self, port: u16) -> Value {
        self.follow("healthmonitors", &self.pool(port).await["healthmonitor_id"]).await
    }

    pub async fn member_list(&self, port: u16) -> Vec<Value> {
        let Some(pool) = self.listener(port).await["default_pool_id"].as_str().map(str::to_owned)
        else {
            return Vec::new();
        };
        let reply =
            self.cloud.octavia().send("GET", &format!("pools/{pool}/members"), Value::Null).await;
        reply.body["members"].as_array().cloned().unwrap_or_default()
    }

    /// Each member as `address:port`.
    pub async fn members(&self, port: u16) -> BTreeSet<String> {
        set(self
            .member_list(port)
            .await
            .iter()
            .map(|member| format!("{}:{}", member.text("address"), member["protocol_port"])))
    }

    pub async fn await_members(&self, port: u16, expected: BTreeSet<String>) {
        eventually_eq("the members", expected, async || self.members(port).await).await;
    }

    async fn follow(&self, collection: &str, id: &Value) -> Value {
        let Some(id) = id.as_str() else { return Value::Null };
        self.cloud.octavia().find(&format!("{collection}/{id}")).await.unwrap_or_default()
    }

    /// Waits until nothing in it is pending.
    pub async fn settled(&self) {
        eventually("the load balancer to settle", async || {
            let tree =
                self.cloud.octavia().get(&format!("{}/status", self.path())).await.to_string();
            if tree.contains("PENDING") { Err(tree) } else { Ok(()) }
        })
        .await;
    }

    /// A person's write, repeated for as long as the controller keeps the load balancer busy.
    pub async fn by_hand(&self, method: &str, path: &str, body: Value) -> Value {
        eventually(&format!("{method} {path} to be accepted"), async || {
            self.settled().await;
            let reply = self.cloud.octavia().send(method, path, body.clone()).await;
            assert!(
                reply.status < 300 || reply.status == 409,
                "{method} {path}: {} {}",
                reply.status,
                reply.body
            );
            (reply.status < 300).then_some(reply.body)
        })
        .await
    }

    pub async fn delete_by_hand(&self) {
        self.by_hand("DELETE", &format!("{}?cascade=true", self.path()), Value::Null).await;
        eventually("the load balancer to go", async || !self.exists().await).await;
    }
}
