mod front;
mod keystone;
mod pki;
mod proxy;

use harness::{Builder, Cloud, Cluster, Controller, Server, Value, json};

pub use self::{
    front::Front,
    keystone::Keystone,
    pki::{Authority, Identity},
    proxy::Proxy,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_openstack-cloud-controller-manager");

/// Its first label is too long for DNS, so the lookup fails without leaving this machine.
pub fn unresolvable_url() -> String {
    format!("http://{}.invalid:5000/v3", "a".repeat(64))
}

/// An empty cluster, and a server of the lab's tenant.
pub struct World {
    pub cluster: Cluster,
    pub cloud: Cloud,
    pub server: Server,
}

impl World {
    pub async fn new() -> Self {
        let cloud = Cloud::lab().await;
        let server = cloud.shared_servers(1).await.remove(0);
        Self { cluster: Cluster::lease().await, cloud, server }
    }

    pub fn controller(&self) -> Builder {
        Controller::builder(BINARY, &self.cluster, &self.cloud)
    }

    /// A controller whose `[Global]` has Keystone's URL and `keys`, and no more.
    pub fn logging_in_with(&self, keys: &str) -> Builder {
        let url = self.cloud.url("keystone");
        self.controller().global(format!("[Global]\nauth-url = {url}\n{keys}"))
    }

    /// A controller that reaches the API server by a kubeconfig's `cluster` and `user` entries.
    /// Without a plug-in, it has the administrator's token.
    pub fn reaching_the_cluster_by(&self, cluster: Value, mut user: Value) -> Builder {
        if user.get("exec").is_none() {
            user["token"] = self.cluster.admin_token().into();
        }
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        });
        let controller = self.controller().without_flag("--kubeconfig");
        controller.file("other.yaml", kubeconfig.to_string()).flag("--kubeconfig=other.yaml")
    }

    /// A controller that gets the tenant's login, and `more` of the same cloud, from clouds.yaml.
    pub fn with_clouds_yaml(&self, auth_url: &str, more: &[&str]) -> Builder {
        let harness::Account { name, password, .. } = self.cloud.account();
        let more: String = more.iter().map(|line| format!("    {line}\n")).collect();
        let clouds = format!(
            "clouds:\n  lab:\n    auth:\n      auth_url: {auth_url}\n      username: {name}\n      \
             password: {password}\n      project_name: {name}\n{more}"
        );
        self.controller().global("[Global]\nuse-clouds = true").file("clouds.yaml", clouds)
    }

    /// Passes once a running controller has logged in and found the server in the right project.
    pub async fn assert_a_node_is_initialized(&self) {
        self.cluster.join(&self.server).await;
        let node = self.cluster.await_initialized(&self.server.name).await;
        assert_eq!(node.spec.unwrap().provider_id, Some(self.server.provider_id()));
        self.cluster.delete_node(&self.server.name).await;
    }

    /// Returns the log.
    pub async fn assert_works(&self, controller: Builder) -> String {
        let controller = controller.start().await;
        self.assert_a_node_is_initialized().await;
        controller.logs()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let on_one_line = text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(on_one_line, "no line has all of {parts:?}:\n{text}");
}
