//! `cleanup`, and the gauge of leaks.

mod destroyed;
mod faults;
mod running;

use harness::{
    Builder, Cloud, Cluster, Controller, Output, Permission, ServiceExt, Value, ValueExt,
    eventually, json, unique,
};
use simulated_cloud::{Service, SimulatedCloud};

use crate::support::World;

const LIST: &[&str] = &["cleanup", "--release-floating-ips", "--output=json"];
const DELETE: &[&str] = &["cleanup", "--delete", "--release-floating-ips", "--output=json"];

/// What the cloud holds for one Service.
struct Made {
    uid: String,
    balancer: String,
    address: String,
}

fn annotated(name: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {format!("loadbalancer.openstack.org/{name}"): value}}})
}

/// Each resource as `verdict kind`, sorted.
#[track_caller]
fn verdicts(output: &Output, code: i32) -> Vec<String> {
    assert_eq!(output.code, code, "{output}");
    let describe = |it: &Value| format!("{} {}", it.text("verdict"), it.text("kind"));
    let mut all: Vec<_> = output.json().items("resources").iter().map(describe).collect();
    all.sort();
    all
}

impl World {
    /// A project of its own, because a later test's cluster has the same ID as this one's, and
    /// tests leave load balancers behind.
    async fn in_a_new_project() -> Self {
        let mut world = Self::chosen().await;
        world.cloud = world.cloud.new_project().await;
        world
    }

    async fn without_barbican() -> (Self, SimulatedCloud) {
        let simulator = SimulatedCloud::start().await;
        simulator.configure(|settings| settings.hidden_services.extend([Service::Barbican]));
        (Self::of(Cluster::lease().await, Cloud::simulated(&simulator)), simulator)
    }

    fn marking(&self) -> Builder {
        let builder = self.controller().allow(Permission::READ_NAMESPACES).load_balancers();
        builder.config("manage-security-groups = true").flag("--controllers=service")
    }

    async fn expose(&self, name: &str, patch: Value) -> Made {
        self.cluster.create_service(name, patch).await;
        self.made(name).await
    }

    async fn made(&self, name: &str) -> Made {
        let service = eventually("a ready Service", async || {
            let service = self.cluster.service(name).await;
            let is_ready =
                service.condition("LoadBalancerReady").is_some_and(|it| it.status == "True");
            if is_ready { Ok(service) } else { Err(service.status) }
        });
        let service = service.await;
        Made {
            uid: service.metadata.uid.clone().unwrap(),
            balancer: service
                .annotation("loadbalancer.openstack.org/load-balancer-id")
                .unwrap()
                .into(),
            address: service.address().unwrap().into(),
        }
    }

    /// Deletes Services as an impatient person does, while the controller is down.
    async fn abandon(&self, controller: &Controller, names: &[&str]) {
        controller.kill();
        for name in names {
            self.cluster.patch_service(name, json!({"metadata": {"finalizers": null}})).await;
            self.cluster.delete_service(name).await;
        }
    }

    /// Stores a secret under the name that a Service's certificate gets.
    async fn store_secret(&self, service: &str, cluster_id: &str) -> String {
        let balancer = format!("kube_service_{}_default_web", self.cluster.name());
        let secret = json!({
            "name": format!("kube_tls_{service}_0123456789abcdef_{cluster_id}_{balancer}"),
            "payload": unique("payload"),
            "payload_content_type": "text/plain",
        });
        self.cloud.barbican().post("secrets", secret).await.text("secret_ref").to_owned()
    }

    async fn has_secret(&self, url: &str) -> bool {
        self.cloud.barbican().find(url).await.is_some()
    }

    async fn has_balancer(&self, made: &Made) -> bool {
        self.cloud.octavia().find(&format!("loadbalancers/{}", made.balancer)).await.is_some()
    }

    async fn has_group(&self, made: &Made) -> bool {
        let groups = self.cloud.neutron().list("security-groups").await;
        groups.iter().any(|group| group.text("name").contains(&made.uid))
    }

    async fn floating_ip(&self, made: &Made) -> Option<Value> {
        let query = format!("floatingips?floating_ip_address={}", made.address);
        self.cloud.neutron().list(&query).await.pop()
    }
}
