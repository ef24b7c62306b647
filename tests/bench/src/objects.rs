//! Creates Services in bulk, and waits for what a controller does to objects.

use std::collections::HashSet;
use std::fmt::Debug;
use std::pin::pin;

use futures::{StreamExt, stream};
use harness::{Cluster, NodeExt, Server, ServiceExt, UNINITIALIZED_TAINT, json};
use k8s_openapi::api::core::v1::{Node, Service};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

/// Requests in flight when many objects are made "at once".
pub const AT_ONCE: usize = 32;

/// Creates Services of type LoadBalancer, and waits until all have an address.
pub async fn serve(cluster: &Cluster, prefix: &str, count: usize) {
    tokio::join!(create_load_balancers(cluster, prefix, count), addresses(cluster, prefix, count));
}

pub async fn create_load_balancers(cluster: &Cluster, prefix: &str, count: usize) {
    create(cluster, "default", prefix, count, "LoadBalancer").await;
}

/// Services that are none of the controller's business, but that it has to watch.
pub async fn create_cluster_ips(cluster: &Cluster, count: usize) {
    create(cluster, "internal", "backend", count, "ClusterIP").await;
}

async fn create(cluster: &Cluster, namespace: &str, prefix: &str, count: usize, kind: &str) {
    stream::iter(0..count)
        .for_each_concurrent(AT_ONCE, async |index| {
            let name = format!("{prefix}-{index}");
            let labels = json!({
                "app.kubernetes.io/name": name,
                "app.kubernetes.io/instance": "production",
            });
            let service =
                json!({"metadata": {"labels": labels}, "spec": {"type": kind, "selector": labels}});
            cluster.create_service(&format!("{namespace}/{name}"), service).await;
        })
        .await;
}

pub async fn addresses(cluster: &Cluster, prefix: &str, count: usize) {
    let names = (0..count).map(|index| format!("{prefix}-{index}")).collect();
    await_all(cluster.services("default"), names, |it: &Service| it.address().is_some()).await;
}

pub async fn initialized(cluster: &Cluster, servers: &[Server]) {
    await_all(cluster.nodes(), names(servers), is_initialized).await;
}

pub async fn routed(cluster: &Cluster, servers: &[Server]) {
    let is_routed = |node: &Node| {
        let condition = node.condition("NetworkUnavailable");
        is_initialized(node) && condition.is_some_and(|condition| condition.status == "False")
    };
    await_all(cluster.nodes(), names(servers), is_routed).await;
}

fn is_initialized(node: &Node) -> bool {
    let has_address = node.addresses().iter().any(|(kind, _)| *kind == "InternalIP");
    has_address && !node.has_taint(UNINITIALIZED_TAINT)
}

fn names(servers: &[Server]) -> HashSet<String> {
    servers.iter().map(|server| server.name.clone()).collect()
}

/// A watch gives the moment exactly, and costs the API server less than polling would.
async fn await_all<K>(api: Api<K>, mut names: HashSet<String>, is_done: impl Fn(&K) -> bool)
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let objects = watcher(api, watcher::Config::default()).default_backoff().applied_objects();
    let mut objects = pin!(objects);
    while !names.is_empty() {
        match objects.next().await.expect("a watcher has no end") {
            Ok(object) if is_done(&object) => drop(names.remove(&object.name_any())),
            Ok(_) => {}
            Err(error) => eprintln!("the benchmark's own watch restarts: {error}"),
        }
    }
}
