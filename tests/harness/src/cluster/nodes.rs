//! Nodes, registered the way a kubelet would.

use k8s_openapi::api::core::v1::{Node, NodeCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::Cluster;
use crate::{Server, eventually, merged};

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";

/// The `--cluster-cidr` that [`pod_cidrs`] lie in.
pub const POD_CIDRS: &str = "10.128.0.0/10,fd00:10:244::/48";

/// A patch that gives a Node the `index`th pair of pod ranges, counting from 0.
pub fn pod_cidrs(index: u16) -> Value {
    let [high, low] = index.to_be_bytes();
    assert!(high < 64, "{POD_CIDRS} has no range number {index}");
    let ipv4 = format!("10.{}.{low}.0/24", 128 + high);
    let ipv6 = format!("fd00:10:244:{:x}::/64", index + 1);
    json!({"spec": {"podCIDR": ipv4, "podCIDRs": [ipv4, ipv6]}})
}

impl Cluster {
    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client())
    }

    /// Registers a Ready node as `kubelet --cloud-provider=external` does: named after the server,
    /// tainted as uninitialized, and without a provider ID.
    pub async fn join(&self, server: &Server) -> Node {
        self.join_with(server, json!({})).await
    }

    /// [`Self::join`] after a merge patch, such as `{"metadata": {"name": "other"}}`.
    pub async fn join_with(&self, server: &Server, patch: Value) -> Node {
        let taint = json!({"key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule"});
        let node = merged(registration(server), json!({"spec": {"taints": [taint]}}));
        self.create_node(merged(node, patch)).await
    }

    /// Registers a Ready node that already has its provider ID and the server's fixed addresses.
    pub async fn join_initialized(&self, server: &Server) -> Node {
        self.join_initialized_with(server, json!({})).await
    }

    pub async fn join_initialized_with(&self, server: &Server, patch: Value) -> Node {
        let internal =
            server.addresses.iter().map(|ip| json!({"type": "InternalIP", "address": ip}));
        let hostname = json!({"type": "Hostname", "address": server.name});
        let initialized = json!({
            "spec": {"providerID": server.provider_id()},
            "status": {"addresses": internal.chain([hostname]).collect::<Vec<_>>()},
        });
        self.create_node(merged(merged(registration(server), initialized), patch)).await
    }

    async fn create_node(&self, node: Value) -> Node {
        let created = self.send("POST", "/api/v1/nodes", node).await.expect("creating a Node");
        serde_json::from_value(created).expect("a Node")
    }

    pub async fn node(&self, name: &str) -> Node {
        self.find_node(name).await.unwrap_or_else(|| panic!("there is no Node {name}"))
    }

    pub async fn find_node(&self, name: &str) -> Option<Node> {
        self.nodes().get_opt(name).await.expect("reading a Node")
    }

    /// Waits until the node has lost the uninitialized taint, and returns it.
    pub async fn await_initialized(&self, name: &str) -> Node {
        eventually(&format!("Node {name} to be initialized"), async || {
            let node = self.node(name).await;
            if node.has_taint(UNINITIALIZED_TAINT) {
                Err(self.event_reasons("Node", name).await)
            } else {
                Ok(node)
            }
        })
        .await
    }

    /// Applies a merge patch to a Node's metadata and spec.
    pub async fn patch_node(&self, name: &str, patch: Value) -> Node {
        let patched = self.nodes().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.expect("patching a Node")
    }

    /// Merges into a Node's status; a list, such as `addresses`, is replaced whole.
    pub async fn patch_node_status(&self, name: &str, status: Value) -> Node {
        self.write_node_status(name, Patch::Merge(json!({"status": status}))).await
    }

    /// Sets the Ready condition to True, or to Unknown as when a kubelet falls silent. Each call is
    /// also a heartbeat.
    pub async fn set_ready(&self, name: &str, ready: bool) -> Node {
        let status = json!({"status": {"conditions": [ready_condition(ready)]}});
        self.write_node_status(name, Patch::Strategic(status)).await
    }

    async fn write_node_status(&self, name: &str, patch: Patch<Value>) -> Node {
        let patched = self.nodes().patch_status(name, &PatchParams::default(), &patch).await;
        patched.expect("patching a Node's status")
    }

    pub async fn delete_node(&self, name: &str) {
        self.nodes().delete(name, &DeleteParams::default()).await.expect("deleting a Node");
    }
}

fn registration(server: &Server) -> Value {
    json!({
        "metadata": {
            "name": server.name,
            "labels": {"kubernetes.io/hostname": server.name, "kubernetes.io/os": "linux"},
        },
        "status": {
            "addresses": [{"type": "Hostname", "address": server.name}],
            "conditions": [ready_condition(true)],
            "nodeInfo": {"systemUUID": server.id, "operatingSystem": "linux"},
        },
    })
}

fn ready_condition(ready: bool) -> Value {
    let (status, reason) =
        if ready { ("True", "KubeletReady") } else { ("Unknown", "NodeStatusUnknown") };
    let now = Time(Timestamp::now());
    json!({
        "type": "Ready",
        "status": status,
        "reason": reason,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    })
}

/// Reads a Node without unwrapping every level.
pub trait NodeExt {
    fn has_taint(&self, key: &str) -> bool;
    fn label(&self, key: &str) -> Option<&str>;
    fn provider_id(&self) -> Option<&str>;
    /// Type and address, in order.
    fn addresses(&self) -> Vec<(&str, &str)>;
    fn condition(&self, kind: &str) -> Option<&NodeCondition>;
}

impl NodeExt for Node {
    fn has_taint(&self, key: &str) -> bool {
        self.spec.iter().flat_map(|spec| &spec.taints).flatten().any(|taint| taint.key == key)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn provider_id(&self) -> Option<&str> {
        self.spec.as_ref()?.provider_id.as_deref()
    }

    fn addresses(&self) -> Vec<(&str, &str)> {
        let addresses = self.status.iter().flat_map(|status| &status.addresses).flatten();
        addresses.map(|entry| (entry.type_.as_str(), entry.address.as_str())).collect()
    }

    fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.status.as_ref()?.conditions.as_ref()?.iter().find(|found| found.type_ == kind)
    }
}
