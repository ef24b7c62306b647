//! The node and node lifecycle controllers, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod deletion;
mod initialization;
mod matching;
mod regions;
mod scale;
mod shutdown;

use std::{fmt::Debug, time::Duration};

use harness::{
    Builder, Cloud, Cluster, Controller, NodeExt, SHUTDOWN_TAINT, Server, UNINITIALIZED_TAINT,
    Value, ValueExt, consistently, eventually, eventually_eq, json, unique,
};
use simulated_cloud::{Fault, Kind, Service, SimulatedCloud};

const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");
const FAST_REFRESH: &str = "--node-status-update-frequency=1s";

/// A controller that checks silent nodes five times a second.
fn controller(cluster: &Cluster, cloud: &Cloud) -> Builder {
    Controller::builder(BINARY, cluster, cloud).flag("--node-monitor-period=200ms")
}

async fn chosen() -> (Cluster, Cloud) {
    (Cluster::lease().await, Cloud::chosen().await)
}

async fn lab() -> (Cluster, Cloud) {
    (Cluster::lease().await, Cloud::lab().await)
}

async fn simulated() -> (Cluster, Cloud, SimulatedCloud) {
    let simulator = SimulatedCloud::start().await;
    (Cluster::lease().await, Cloud::simulated(&simulator), simulator)
}

/// A patch for a node whose firmware doesn't tell its server's ID.
fn without_uuid() -> Value {
    json!({"status": {"nodeInfo": {"systemUUID": ""}}})
}

/// The same server, for a node that goes by another name.
fn called(name: &str, server: &Server) -> Server {
    Server { name: name.to_owned(), ..server.clone() }
}

async fn await_taint(cluster: &Cluster, node: &str, key: &str, present: bool) {
    let has_it = async || cluster.node(node).await.has_taint(key);
    eventually_eq(&format!("whether {node} has {key}"), present, has_it).await;
}

async fn await_gone(cluster: &Cluster, node: &str) {
    eventually(&format!("{node} to be deleted"), async || cluster.find_node(node).await.is_none())
        .await;
}

/// Waits until the controller has asked Nova `count` more times, and so has had its chances.
async fn await_checks(controller: &Controller, count: usize) {
    let checks = || controller.requests().iter().filter(|r| r.service == "nova").count();
    let target = checks() + count;
    eventually("more requests to Nova", async || checks() >= target).await;
}

#[track_caller]
fn assert_at_most(limit: usize, items: &[impl Debug]) {
    assert!(items.len() <= limit, "{} is over {limit}: {items:#?}", items.len());
}
