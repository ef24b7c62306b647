//! Crashes, faults and outages, mostly against the simulated cloud. See `docs/reliability.md`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod api_proxy;
mod chaos;
mod crash;
mod memory;
mod outage;
mod secrets;
mod stale;
mod unreadable;

use std::io::Write;
use std::time::Duration;

use harness::{Cluster, Value, json};
use k8s_openapi::api::core::v1::Service;
use kube::api::ListParams;
use simulated_cloud::SimulatedCloud;

const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");
const INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";

/// A cloud whose load balancers are pending just long enough to refuse a hasty change.
async fn quick_cloud() -> SimulatedCloud {
    let cloud = SimulatedCloud::start().await;
    cloud.configure(|settings| {
        settings.provisioning_time = Duration::from_millis(40);
        settings.update_time = Duration::from_millis(20);
    });
    cloud
}

/// A patch for a Service's annotation. A name without a prefix gets ours; null removes it.
fn annotation(name: &str, value: impl Into<Value>) -> Value {
    let prefix = if name.contains('/') { "" } else { "loadbalancer.openstack.org/" };
    json!({"metadata": {"annotations": {format!("{prefix}{name}"): value.into()}}})
}

/// Sorted by name. The API server's own Service is not among them.
async fn load_balancer_services(cluster: &Cluster) -> Vec<Service> {
    let query = ListParams::default().fields("spec.type=LoadBalancer");
    cluster.services("default").list(&query).await.unwrap().items
}

/// A number from the environment.
fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Prints even when the test passes, which `eprintln!` doesn't.
fn report(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}
