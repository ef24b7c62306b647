//! Runs the real binary against a real API server and a cloud, so that a test reads like a scenario.
//!
//! ```ignore
//! use harness::{Cloud, Cluster, Controller, NodeExt, eventually};
//!
//! const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");
//!
//! #[tokio::test]
//! async fn a_stopped_servers_node_is_tainted() {
//!     let (cluster, cloud) = (Cluster::lease().await, Cloud::lab().await);
//!     let server = cloud.boot(&harness::unique("worker")).await;
//!     cluster.join_initialized(&server).await;
//!     let _controller = Controller::builder(BINARY, &cluster, &cloud).start().await;
//!
//!     cloud.stop_server(&server).await;
//!     cluster.set_ready(&server.name, false).await;
//!
//!     eventually("the shutdown taint", async || {
//!         cluster.node(&server.name).await.has_taint(harness::SHUTDOWN_TAINT)
//!     })
//!     .await;
//! }
//! ```
//!
//! | Part | What it is | Who else sees it |
//! |---|---|---|
//! | [`Cluster`] | An empty kube-apiserver of the lab, leased by file lock | Nobody |
//! | [`Cloud`] | One account on the lab's OpenStack or on a simulated cloud, as raw JSON | Every test shares the lab's tenant: use [`unique`] names, or [`Cloud::new_project`] |
//! | [`Controller`] | The binary, under upstream's RBAC role; killed on drop | Nobody |
//! | [`packets::LiveCluster`] | The cluster of `lab up --cluster`, with the shipped image running | Tests that share its [`packets::Setup`] |
//! | [`eventually`], [`consistently`] | Waiting for a condition | |
//!
//! For faults and scale, `Cloud::simulated(&simulator)` takes the place of `Cloud::lab()`, and
//! `Server::from(simulator.add_server(name))` that of a boot. [`Builder::through`] puts a
//! `FaultProxy` between a controller and the lab.
//!
//! Every helper panics, with the reason, when it fails. A failed test prints its controllers' logs.
//!
//! The lab must be up (`tests/lab/lab up`); `LAB_STATE`, `LAB_HOME` and `LAB_PORT` find it as they
//! do for that command. `TEST_PATIENCE` is how many seconds [`eventually`] waits, 240 by default.

mod cloud;
mod cluster;
mod controller;
mod json;
mod lab;
pub mod packets;
mod wait;

pub use cloud::{Account, Api, Cloud, Reply, Request, Server};
pub use cluster::{
    ApiCall, Cluster, KeyPair, NodeExt, POD_CIDRS, Permission, SHUTDOWN_TAINT, ServiceExt,
    UNINITIALIZED_TAINT, pod_cidrs,
};
pub use controller::{Builder, Controller, Output, Signal};
pub use json::{ValueExt, merged};
pub use lab::{Lab, Port};
pub use serde_json::{Value, json};
pub use wait::{Outcome, consistently, eventually, eventually_eq, eventually_within};

/// `prefix` and a random suffix: a valid name for a server or a Kubernetes object.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}
