mod https;
mod pki;
mod relay;

use std::time::Duration;

use harness::{Builder, Cloud, Cluster, Controller, Server, ValueExt, pod_cidrs};
use simulated_cloud::SimulatedCloud;

pub use https::Caller;
pub use pki::Authority;
pub use relay::{Link, Relay};

pub const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");
/// How long a test watches for something that must not happen.
pub const A_WHILE: Duration = Duration::from_secs(3);
pub const LOGGED_IN: &str = "logged in to OpenStack";

/// A cluster and a cloud for one test.
pub struct World {
    pub cluster: Cluster,
    pub cloud: Cloud,
    _simulator: Option<SimulatedCloud>,
}

impl World {
    pub fn of(cluster: Cluster, cloud: Cloud) -> Self {
        Self { cluster, cloud, _simulator: None }
    }

    pub async fn chosen() -> Self {
        Self::of(Cluster::lease().await, Cloud::chosen().await)
    }

    pub async fn on_the_lab() -> Self {
        Self::of(Cluster::lease().await, Cloud::lab().await)
    }

    /// For tests in which cloud resources are only a sign that a process is at work.
    pub async fn simulated() -> Self {
        let simulator = SimulatedCloud::start().await;
        let cloud = Cloud::simulated(&simulator);
        Self { cluster: Cluster::lease().await, cloud, _simulator: Some(simulator) }
    }

    pub fn controller(&self) -> Builder {
        Controller::builder(BINARY, &self.cluster, &self.cloud)
    }

    pub async fn server(&self) -> Server {
        self.cloud.shared_servers(1).await.remove(0)
    }

    /// Joins an uninitialized node that has pod ranges.
    pub async fn join(&self) -> Server {
        let server = self.server().await;
        self.cluster.join_with(&server, pod_cidrs(0)).await;
        server
    }

    pub async fn route_count(&self) -> usize {
        let router = self.cloud.neutron().get(&format!("routers/{}", self.cloud.router())).await;
        router.items("routes").len()
    }
}
