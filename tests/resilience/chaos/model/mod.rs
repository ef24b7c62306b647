//! The edits, and what they have asked for so far.

mod convergence;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use fastrand::Rng;
use harness::{
    Cloud, Cluster, KeyPair, NodeExt, Server, ServiceExt, UNINITIALIZED_TAINT, Value, json, merged,
    pod_cidrs,
};
use k8s_openapi::api::core::v1::Service;

use crate::{INTERNAL, annotation, load_balancer_services};

pub const RANGES: [&str; 3] = ["192.0.2.0/26", "192.0.2.64/26", "192.0.2.128/26"];

const TLS_PORT: u16 = 82;
const CLASS: &str = "example.com/octavia";
/// In a namespace of its own, where the model's lists don't see it.
const UNSERVED: &str = "other/unserved";

/// Starts a Service's name, so that the cloud's state can be judged without the cluster's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Switches between public and internal.
    Public,
    /// Is always internal.
    Internal,
    /// Is always public, and always has source ranges.
    Fenced,
}

pub struct Scale {
    /// Services of each family.
    pub slots: u8,
    pub nodes: usize,
}

pub struct Model {
    seed: u64,
    rng: Rng,
    cluster: Cluster,
    cloud: Cloud,
    scale: Scale,
    services: BTreeMap<String, Wanted>,
    /// With a class in use, a Service that has none, as it was created.
    unserved: Option<Service>,
    /// The first is never stopped or removed.
    nodes: Vec<Machine>,
    /// Those whose Nodes the controller is to delete.
    deleted_servers: Vec<Server>,
    booted: u16,
    /// The first address of each Service that may never change it, by UID.
    addresses: HashMap<String, String>,
    began: Instant,
    history: Vec<String>,
}

#[derive(Debug)]
struct Wanted {
    ports: BTreeSet<u16>,
    internal: bool,
    ranges: BTreeSet<&'static str>,
    /// Whether port [`TLS_PORT`] terminates TLS.
    tls: bool,
    /// Never on a Service that could be open to everyone.
    metrics: bool,
    dual_stack: bool,
}

struct Machine {
    server: Server,
    range: u16,
    ready: bool,
    stopped: bool,
}

impl Model {
    pub async fn start(seed: u64, cluster: &Cluster, cloud: &Cloud, scale: Scale) -> Self {
        let mut model = Self {
            seed,
            rng: Rng::with_seed(!seed),
            cluster: cluster.clone(),
            cloud: cloud.clone(),
            scale,
            services: BTreeMap::new(),
            unserved: None,
            nodes: Vec::new(),
            deleted_servers: Vec::new(),
            booted: 0,
            addresses: HashMap::new(),
            began: Instant::now(),
            history: Vec::new(),
        };
        model.add_node().await;
        model.add_node().await;
        model.renew_certificate().await;
        model
    }

    pub fn first_server(&self) -> &Server {
        &self.nodes[0].server
    }

    pub fn service_count(&self) -> usize {
        self.services.len()
    }

    /// Gives a class to every Service from now on. Returns the cloud.conf line that serves it.
    pub async fn use_a_class(&mut self) -> String {
        self.unserved = Some(self.cluster.create_service(UNSERVED, json!({})).await);
        format!("load-balancer-class = {CLASS}")
    }

    pub fn note(&mut self, event: impl AsRef<str>) {
        self.history.push(format!(
            "{:5.1} s  {}",
            self.began.elapsed().as_secs_f32(),
            event.as_ref()
        ));
    }

    pub async fn edit(&mut self) {
        match self.rng.u8(..12) {
            0..3 => self.edit_a_node().await,
            3 => self.renew_certificate().await,
            _ => self.edit_a_service().await,
        }
    }

    async fn renew_certificate(&mut self) {
        self.cluster.put_tls_secret("web", &KeyPair::ecdsa("web.example.com")).await;
        self.note("the certificate is renewed");
    }

    async fn edit_a_service(&mut self) {
        let rng = &mut self.rng;
        let family = rng.choice([Family::Public, Family::Internal, Family::Fenced]).unwrap();
        let name = format!("{family:?}-{}", rng.u8(..self.scale.slots)).to_lowercase();
        let ports = BTreeSet::from([rng.u16(80..83), rng.u16(80..83)]);
        let wanted = Wanted {
            tls: rng.bool() && ports.contains(&TLS_PORT),
            ports,
            internal: family == Family::Internal || (family == Family::Public && rng.u8(..3) == 0),
            ranges: (0..2)
                .filter(|_| family == Family::Fenced)
                .filter_map(|_| rng.choice(RANGES))
                .collect(),
            metrics: family == Family::Fenced && rng.bool(),
            dual_stack: name.ends_with("-1"),
        };
        let delete = rng.u8(..5) == 0;
        let ports =
            wanted.ports.iter().map(|port| json!({"name": format!("p{port}"), "port": port}));
        let spec = json!({
            "ports": Value::from_iter(ports),
            "loadBalancerClass": self.unserved.as_ref().map(|_| CLASS),
            "loadBalancerSourceRanges": wanted.ranges,
            "ipFamilyPolicy": if wanted.dual_stack { "RequireDualStack" } else { "SingleStack" },
        });
        let annotations = [
            annotation(INTERNAL, wanted.internal.to_string()),
            annotation(&format!("tls-secret.{TLS_PORT}"), if wanted.tls { "web" } else { "" }),
            annotation("metrics-enable", wanted.metrics.to_string()),
            annotation("metrics-allow-cidrs", RANGES[0]),
        ];
        let patch = annotations.into_iter().fold(json!({ "spec": spec }), merged);

        match (self.services.contains_key(&name), self.cluster.find_service(&name).await) {
            (true, _) if delete => return self.delete_service(&name).await,
            (true, _) => drop(self.cluster.patch_service(&name, patch).await),
            (false, None) => drop(self.cluster.create_service(&name, patch).await),
            // Its deletion is under way.
            (false, Some(_)) => return,
        }
        self.note(format!("{name} is {wanted:?}"));
        self.services.insert(name, wanted);
    }

    async fn delete_service(&mut self, name: &str) {
        self.note(format!("{name} is deleted"));
        self.services.remove(name);
        self.cluster.delete_service(name).await;
    }

    pub async fn delete_services(&mut self) {
        while let Some(name) = self.services.keys().next().cloned() {
            self.delete_service(&name).await;
        }
    }

    /// Deletes Services without their finalizers, so that what they had is left in the cloud.
    pub async fn abandon_services(&mut self, count: usize) {
        for name in self.rng.choose_multiple(self.services.keys().cloned(), count) {
            self.cluster.patch_service(&name, json!({"metadata": {"finalizers": null}})).await;
            self.delete_service(&name).await;
        }
    }

    async fn add_node(&mut self) {
        let server = self.cloud.boot(&format!("node-{}", self.booted)).await;
        // A range is free again as soon as its Node is known to be gone.
        let lingering = self.deleted_servers.len().try_into().unwrap_or(0) * 10;
        let taken = |range: &u16| self.nodes.iter().any(|node| node.range == *range);
        let range = (lingering..).find(|range| !taken(range)).unwrap();
        self.booted += 1;
        self.cluster.join_with(&server, pod_cidrs(range)).await;
        self.note(format!("{} joins with range {range}", server.name));
        self.nodes.push(Machine { server, range, ready: true, stopped: false });
    }

    async fn edit_a_node(&mut self) {
        if self.nodes.len() < self.rng.usize(2..=self.scale.nodes) {
            return self.add_node().await;
        }
        let index = self.rng.usize(1..self.nodes.len());
        let Machine { server, stopped, .. } = &self.nodes[index];
        let (server, stopped) = (server.clone(), *stopped);
        let initialized = !self.cluster.node(&server.name).await.has_taint(UNINITIALIZED_TAINT);
        let (event, ready, stopped) = match self.rng.u8(..5) {
            0 => {
                self.nodes.remove(index);
                self.cluster.delete_node(&server.name).await;
                return self.note(format!("{} leaves", server.name));
            }
            // Only a Node that has been matched to its server is ever deleted.
            1 if initialized => {
                self.nodes.remove(index);
                self.cluster.set_ready(&server.name, false).await;
                self.cloud.delete_server(&server).await;
                self.note(format!("{} loses its server", server.name));
                return self.deleted_servers.push(server);
            }
            _ if stopped => {
                self.cloud.start_server(&server).await;
                ("starts", true, false)
            }
            2 if initialized => {
                self.cloud.stop_server(&server).await;
                ("stops", false, true)
            }
            _ => ("falls silent", false, false),
        };
        self.cluster.set_ready(&server.name, ready).await;
        self.nodes[index] = Machine { ready, stopped, server: server.clone(), ..self.nodes[index] };
        self.note(format!("{} {event}", server.name));
    }

    /// No live Node is gone, no address has changed without a reason, and no other
    /// implementation's Service has been written to.
    pub async fn check_cluster(&mut self) {
        if let Some(unserved) = &self.unserved {
            assert_eq!(self.cluster.service(UNSERVED).await, *unserved);
        }
        let nodes = self.cluster.nodes().list(&Default::default()).await.unwrap();
        for Machine { server, .. } in &self.nodes {
            let exists = nodes.iter().any(|it| it.metadata.name.as_ref() == Some(&server.name));
            assert!(exists, "the live Node {} was deleted", server.name);
        }
        for service in load_balancer_services(&self.cluster).await {
            let (name, uid) = (service.metadata.name.as_ref().unwrap(), &service.metadata.uid);
            if let Some(address) = service.address().filter(|_| !name.starts_with("public")) {
                let first = self.addresses.entry(uid.clone().unwrap()).or_insert(address.into());
                assert_eq!(first, address, "the address of {name} changed");
            }
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "---- chaos failed with SEED={} after\n{}",
                self.seed,
                self.history.join("\n")
            );
        }
    }
}
