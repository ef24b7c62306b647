//! Worker nodes and their pods, and what operators and fate do to them.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until, timeout};

use super::{Client, Connection, ECHO, EXCLUDE_LABEL, Exposed, HTTP, LiveCluster, NODES};
use crate::{Lab, ValueExt, eventually, unique};

const ID_ANNOTATION: &str = "loadbalancer.openstack.org/load-balancer-id";
const PROVIDER_ANNOTATION: &str = "loadbalancer.openstack.org/lb-provider";
/// An amphora closes a connection that has been idle for 50 seconds.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// What is behind a Service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backing {
    ClusterDeployment,
    LocalDeployment,
    LocalDaemonSet,
}

impl Backing {
    pub const ALL: [Self; 3] =
        [Self::ClusterDeployment, Self::LocalDeployment, Self::LocalDaemonSet];

    pub fn spec(self) -> Value {
        let app = if self == Self::LocalDaemonSet { "edge" } else { "shop" };
        let policy = if self == Self::ClusterDeployment { "Cluster" } else { "Local" };
        let ports = [Exposed::port(HTTP), Exposed::port(ECHO)];
        json!({"selector": {"app": app}, "externalTrafficPolicy": policy, "ports": ports})
    }
}

/// The notice that a load balancer gets.
#[derive(Clone, Copy, Debug)]
pub struct Gaps {
    /// From a node's cordon to the deletion of its server.
    pub cordon: Duration,
    /// For which a terminating pod still answers.
    pub pre_stop: Duration,
    /// Whether the gaps begin only once the pools have followed, so that a slow cloud loses nothing.
    pub await_pools: bool,
}

/// The nodes that Services use, while [`NODES`] are excluded like a control plane.
pub struct Workers<'a> {
    live: &'a LiveCluster,
    gaps: Gaps,
    pub names: Vec<String>,
}

impl<'a> Workers<'a> {
    /// The Deployment has one pod fewer than there are nodes, so that one node has none.
    pub async fn start(live: &'a LiveCluster, count: usize, gaps: Gaps) -> Self {
        let label = format!("{EXCLUDE_LABEL}=true");
        live.kubectl(&[&["label", "--overwrite", "nodes"], &NODES[..], &[&label]].concat()).await;
        let mut workers = Self { live, gaps, names: Vec::new() };
        workers.add(count).await;

        let manifest = include_str!("workers.yaml")
            .replace("$REPLICAS", &(count - 1).to_string())
            .replace("$AWAITS_POOLS", &gaps.await_pools.to_string())
            .replace("$PRE_STOP", &gaps.pre_stop.as_secs().to_string());
        live.apply(&manifest).await;
        workers.await_pods().await;
        workers
    }

    async fn add(&mut self, count: usize) {
        let names = Vec::from_iter((0..count).map(|_| unique("worker")));
        let arguments = ["node", "add"].into_iter().chain(names.iter().map(String::as_str));
        Lab::get().run(&Vec::from_iter(arguments)).await;
        for name in &names {
            self.live.cluster.await_initialized(name).await;
        }
        self.names.extend(names);
    }

    /// A rollout may wait for the pools once for each pod.
    async fn await_pods(&self) {
        for name in ["deployment/shop", "daemonset/edge"] {
            self.live.kubectl(&["rollout", "status", "--timeout=10m", name]).await;
        }
    }

    /// Replaces every pod, and waits until the old ones are gone.
    pub async fn roll_out_pods(&self) {
        self.live.kubectl(&["rollout", "restart", "deployment/shop", "daemonset/edge"]).await;
        let rollout = async {
            self.await_pods().await;
            eventually("the old pods to go", async || self.terminating_pods().await.is_empty())
                .await;
        };
        tokio::select! {
            () = rollout => {}
            never = self.let_pods_end() => match never {},
        }
    }

    async fn terminating_pods(&self) -> Vec<Value> {
        let mut pods = self.live.pods("default", "app%20in%20(shop,edge)").await;
        pods.retain(|pod| {
            !pod["metadata"]["deletionTimestamp"].is_null()
                && self.names.iter().any(|name| pod["spec"]["nodeName"] == *name)
        });
        pods
    }

    /// Starts the `preStop` sleep of each terminating pod once its `Local` Service has left its node.
    async fn let_pods_end(&self) -> Infallible {
        let mut ending = Vec::new();
        loop {
            for pod in self.terminating_pods().await {
                let (name, app) = (pod["metadata"].text("name"), &pod["metadata"]["labels"]["app"]);
                if self.gaps.await_pools && !ending.iter().any(|it| it == name) {
                    let follows_it = |spec: &Value| {
                        spec["externalTrafficPolicy"] == "Local" && spec["selector"]["app"] == *app
                    };
                    self.await_pools(pod["spec"].text("nodeName"), follows_it).await;
                    self.live.kubectl(&["exec", name, "--", "rm", "/tmp/member"]).await;
                    ending.push(name.to_owned());
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Waits until the Services whose spec passes the test send no new connection to the node.
    async fn await_pools(&self, node: &str, is_awaited: impl Fn(&Value) -> bool) {
        let has_left =
            |members: &[Value]| members.iter().all(|it| it["name"] != node || it["backup"] == true);
        let is_awaited = |service: &Value| is_awaited(&service["spec"]);
        self.await_members(&format!("{node} to leave"), is_awaited, has_left).await;
    }

    /// Waits until the node is a member of the amphorae of `Local` Services. HAProxy takes a new
    /// backup for healthy until its first probe, so it must not arrive while the backups serve.
    async fn await_backups(&self, node: &str) {
        let has_backups = |service: &Value| {
            service["spec"]["externalTrafficPolicy"] == "Local"
                && service["metadata"]["annotations"][PROVIDER_ANNOTATION] == "amphora"
        };
        let has_joined = |members: &[Value]| members.iter().any(|it| it["name"] == node);
        self.await_members(&format!("{node} to join"), has_backups, has_joined).await;
    }

    /// Waits until Octavia has applied the right members to each pool of the awaited Services.
    async fn await_members(
        &self,
        what: &str,
        is_awaited: impl Fn(&Value) -> bool,
        are_right: impl Fn(&[Value]) -> bool,
    ) {
        let (cluster, octavia) = (&self.live.cluster, self.live.cloud.octavia());
        let services = cluster.send("GET", "/api/v1/services", Value::Null).await;
        let services = services.expect("listing Services");
        for service in services.items("items").iter().filter(|it| is_awaited(it)) {
            let Some(id) = service["metadata"]["annotations"][ID_ANNOTATION].as_str() else {
                continue;
            };
            for pool in octavia.list(&format!("pools?loadbalancer_id={id}")).await {
                eventually(&format!("{what} pool {}", pool.id()), async || {
                    let members = octavia.list(&format!("pools/{}/members", pool.id())).await;
                    let is_applied = members.iter().all(|it| it["provisioning_status"] == "ACTIVE");
                    if is_applied && are_right(&members) { Ok(()) } else { Err(members) }
                })
                .await;
            }
        }
    }

    /// Replaces every node as Cluster API does: a new one joins, and the old one is cordoned and
    /// drained. Its server is deleted, and its Node last. Returns the connections to `services`
    /// that couldn't be opened, or broke while their pods still ran.
    pub async fn roll(&mut self, services: &[Exposed]) -> Vec<String> {
        let mut broken = Vec::new();
        for _ in 0..self.names.len() {
            self.add(1).await;
            self.await_pods().await;
            if let (true, Some(new)) = (self.gaps.await_pools, self.names.last()) {
                self.await_backups(new).await;
            }
            let (old, mut connections) = (self.names.remove(0), hold(services, &mut broken).await);
            let server = self.live.cloud.server_named(&old).await;

            self.live.kubectl(&["cordon", &old]).await;
            let mut cordoned = Instant::now();
            let on_node = format!("--field-selector=spec.nodeName={old}");
            self.live
                .kubectl(&["delete", "pods", "--selector=app=shop", &on_node, "--wait=false"])
                .await;
            if self.gaps.await_pools {
                keeping_alive(&mut connections, self.await_pools(&old, |_| true)).await;
                cordoned = Instant::now();
            }
            sleep(self.gaps.pre_stop.min(self.gaps.cordon) / 2).await;
            let check = async {
                let check = connections.iter_mut().map(async |(service, connection)| {
                    let is_alive = connection.is_alive().await;
                    (!is_alive).then(|| {
                        format!("{service} to a pod on {}, as {old} left", connection.node)
                    })
                });
                broken.extend(join_all(check).await.into_iter().flatten());
            };
            let delete = async {
                sleep_until((cordoned + self.gaps.cordon).into()).await;
                self.live.cloud.delete_server(&server).await;
            };
            tokio::join!(check, delete);
            self.live.kubectl(&["delete", "node", &old, "--ignore-not-found"]).await;
        }
        broken
    }

    /// Cuts the power of a node, and removes it after `watched`. It has no pod of the Deployment,
    /// so the failures are the load balancers' and not kube-proxy's.
    pub async fn kill_one(&mut self, watched: Duration) {
        let pods = self.live.pods("default", "app=shop").await;
        let is_idle = |name: &String| pods.iter().all(|pod| pod["spec"].text("nodeName") != name);
        let name =
            self.names.remove(self.names.iter().position(is_idle).expect("a node without a pod"));
        let server = self.live.cloud.server_named(&name).await;
        self.live.cloud.stop_server(&server).await;
        sleep(watched).await;
        self.remove(&name).await;
    }

    /// Brings the nodes back to `count`.
    pub async fn fill_up(&mut self, count: usize) {
        if count > self.names.len() {
            self.add(count - self.names.len()).await;
            self.await_pods().await;
        }
    }

    async fn remove(&self, name: &str) {
        self.live.cloud.delete_server(&self.live.cloud.server_named(name).await).await;
        self.live.kubectl(&["delete", "node", name, "--ignore-not-found"]).await;
    }

    pub async fn stop(self) {
        self.live.delete_worker_pods().await;
        join_all(self.names.iter().map(|name| self.remove(name))).await;
        self.live.delete_pods_of_gone_nodes().await;
        self.live.kubectl(&["label", "nodes", "--all", &format!("{EXCLUDE_LABEL}-")]).await;
    }
}

/// Uses the connections until `wait` ends, however long a slow cloud makes it.
async fn keeping_alive(connections: &mut [(&str, Connection)], wait: impl Future<Output = ()>) {
    let mut wait = pin!(wait);
    while timeout(KEEP_ALIVE, &mut wait).await.is_err() {
        // One that has broken stays broken, so the check after the wait finds it.
        join_all(connections.iter_mut().map(|(_, connection)| connection.is_alive())).await;
    }
}

/// Enough to each Service that some go through every node.
async fn hold<'a>(services: &'a [Exposed], broken: &mut Vec<String>) -> Vec<(&'a str, Connection)> {
    let client = Client::outside();
    let open = services
        .iter()
        .flat_map(|service| [service; 8])
        .map(async |service| (&*service.name, client.try_hold(service.socket(ECHO)).await));
    let mut opened = Vec::new();
    for (service, outcome) in join_all(open).await {
        match outcome {
            Ok(connection) => opened.push((service, connection)),
            Err(error) => broken.push(format!("{service} at its opening: {error}")),
        }
    }
    opened
}
