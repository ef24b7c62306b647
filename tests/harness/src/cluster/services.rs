//! Services. A name is `namespace/name`, or just the name in `default`.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::Cluster;
use crate::{eventually, merged};

fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

impl Cluster {
    pub fn services(&self, namespace: &str) -> Api<Service> {
        Api::namespaced(self.client(), namespace)
    }

    /// Creates a LoadBalancer Service with TCP port 80, after a merge patch, and its namespace.
    pub async fn create_service(&self, name: &str, patch: Value) -> Service {
        let (namespace, name) = split(name);
        if namespace != "default" {
            self.ensure("/api/v1/namespaces", json!({"metadata": {"name": namespace}})).await;
        }
        let service = json!({
            "metadata": {"name": name},
            "spec": {"type": "LoadBalancer", "ports": [{"name": "http", "port": 80}]},
        });
        let path = format!("/api/v1/namespaces/{namespace}/services");
        let created = self.send("POST", &path, merged(service, patch)).await;
        serde_json::from_value(created.expect("creating a Service")).expect("a Service")
    }

    pub async fn service(&self, name: &str) -> Service {
        self.find_service(name).await.unwrap_or_else(|| panic!("there is no Service {name}"))
    }

    pub async fn find_service(&self, name: &str) -> Option<Service> {
        let (namespace, name) = split(name);
        self.services(namespace).get_opt(name).await.expect("reading a Service")
    }

    /// Applies a merge patch to a Service's metadata and spec.
    pub async fn patch_service(&self, name: &str, patch: Value) -> Service {
        let (namespace, name) = split(name);
        let (api, patch) = (self.services(namespace), Patch::Merge(patch));
        // Kubernetes 1.21 leaves it to the client to repeat a Service's patch that has lost a race.
        let attempt = async || match api.patch(name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.code == 409 => None,
            reply => Some(reply.expect("patching a Service")),
        };
        eventually("the Service to take the patch", attempt).await
    }

    pub async fn patch_service_status(&self, name: &str, status: Value) -> Service {
        let (namespace, name) = split(name);
        let (api, patch) = (self.services(namespace), Patch::Merge(json!({"status": status})));
        let patched = api.patch_status(name, &PatchParams::default(), &patch).await;
        patched.expect("patching a Service's status")
    }

    /// Asks for deletion. The Service stays until its finalizers are gone.
    pub async fn delete_service(&self, name: &str) {
        let (namespace, name) = split(name);
        let deleted = self.services(namespace).delete(name, &DeleteParams::default()).await;
        deleted.expect("deleting a Service");
    }

    /// Waits until the Service's status has an address or a host name, and returns it.
    pub async fn await_address(&self, name: &str) -> String {
        eventually(&format!("Service {name} to get an address"), async || {
            let service = self.service(name).await;
            service.address().map(String::from).ok_or(service.status)
        })
        .await
    }

    pub async fn await_service_gone(&self, name: &str) {
        eventually(&format!("Service {name} to go"), async || {
            self.find_service(name).await.map_or(Ok(()), |service| Err(service.status))
        })
        .await;
    }
}

/// Reads a Service without unwrapping every level.
pub trait ServiceExt {
    /// The first ingress entry's IP address or host name.
    fn address(&self) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn condition(&self, kind: &str) -> Option<&Condition>;
    fn node_ports(&self) -> Vec<i32>;
}

impl ServiceExt for Service {
    fn address(&self) -> Option<&str> {
        let ingress = self.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?;
        ingress.ip.as_deref().or(ingress.hostname.as_deref())
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.as_ref()?.iter().find(|found| found.type_ == kind)
    }

    fn node_ports(&self) -> Vec<i32> {
        let ports = self.spec.iter().flat_map(|spec| &spec.ports).flatten();
        ports.filter_map(|port| port.node_port).collect()
    }
}
