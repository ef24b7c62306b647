//! The shipped image under a real kubelet, and failures of the cluster around it. Each test has the
//! cluster to itself.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bootstrap;
mod firewalls;
mod node_failures;
mod pod;
mod rolls;
mod routes;
mod subnets;

use harness::packets::{CONTROLLER, LiveCluster};
use harness::{Value, ValueExt};

/// The pods of the DaemonSet, however it was installed.
async fn controller_pods(live: &LiveCluster) -> Vec<Value> {
    let mut pods = live.pods("kube-system", "").await;
    pods.retain(|pod| pod["metadata"].text("name").starts_with(CONTROLLER));
    pods
}

async fn rollout(live: &LiveCluster, action: &str) {
    let daemon_set = format!("daemonset/{CONTROLLER}");
    live.kubectl(&["rollout", "--namespace=kube-system", action, &daemon_set]).await;
}

async fn controller_log(live: &LiveCluster) -> String {
    let daemon_set = format!("daemonset/{CONTROLLER}");
    live.kubectl(&["logs", "--namespace=kube-system", "--all-pods", "--tail=-1", &daemon_set]).await
}
