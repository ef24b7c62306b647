//! Service accounts for controllers.

use serde_json::{Value, json};

use super::Cluster;
use crate::{ValueExt, eventually};

const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// One rule of a ClusterRole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permission {
    pub group: &'static str,
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
}

impl Permission {
    /// Upstream's role, which must be enough for everything that upstream does.
    pub const UPSTREAM: &[Self] = &[
        Self::new("coordination.k8s.io", "leases", &["get", "create", "update"]),
        Self::new("", "events", &["create", "patch", "update"]),
        Self::new("", "nodes", &["*"]),
        Self::new("", "nodes/status", &["patch"]),
        Self::new("", "services", &["list", "watch", "patch", "update"]),
        Self::new("", "services/status", &["patch"]),
        Self::new("", "serviceaccounts", &["get", "create"]),
        Self::new("", "serviceaccounts/token", &["create"]),
        Self::new("", "secrets", &["get", "list", "watch"]),
        Self::new("", "configmaps", &["get", "list", "watch"]),
        Self::new("", "endpoints", &["get", "list", "watch"]),
    ];

    /// Lets the controller tell its cluster from others by the kube-system namespace's UID.
    pub const READ_NAMESPACES: &[Self] = &[Self::new("", "namespaces", &["get"])];

    /// Lets a `Local` Service's members follow its pods.
    pub const WATCH_ENDPOINTS: &[Self] =
        &[Self::new("discovery.k8s.io", "endpointslices", &["list", "watch"])];

    /// The rules of `system:auth-delegator`, which `/metrics` needs.
    pub const DELEGATE_AUTH: &[Self] = &[
        Self::new("authentication.k8s.io", "tokenreviews", &["create"]),
        Self::new("authorization.k8s.io", "subjectaccessreviews", &["create"]),
    ];

    pub const fn new(
        group: &'static str,
        resource: &'static str,
        verbs: &'static [&'static str],
    ) -> Self {
        Self { group, resource, verbs }
    }
}

impl Cluster {
    /// Gives a service account in kube-system, created if missing, more permissions, and waits
    /// until they are in force.
    pub async fn grant(&self, account: &str, permissions: &[Permission]) {
        self.ensure(ACCOUNTS, json!({"metadata": {"name": account}})).await;
        let role = crate::unique(account);
        let rules: Vec<_> = permissions
            .iter()
            .map(|p| json!({"apiGroups": [p.group], "resources": [p.resource], "verbs": p.verbs}))
            .collect();
        // Permission for a resource named after the role shows when this very role is in force.
        let marker = json!({"apiGroups": [""], "resources": [role], "verbs": ["get"]});
        let rules = [rules, vec![marker]].concat();
        let metadata = json!({"name": role});
        self.ensure(&format!("{RBAC}/clusterroles"), json!({"metadata": metadata, "rules": rules}))
            .await;
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": account}],
        });
        self.ensure(&format!("{RBAC}/clusterrolebindings"), binding).await;
        let attributes = json!({"verb": "get", "resource": role});
        eventually("RBAC to take effect", async || self.allows(account, &attributes).await).await;
    }

    /// Whether a service account in kube-system may do what `resourceAttributes` describe.
    pub async fn allows(&self, account: &str, attributes: &Value) -> bool {
        let user = format!("system:serviceaccount:kube-system:{account}");
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.send("POST", path, review).await.expect("reviewing access")["status"]["allowed"]
            == true
    }

    /// A day's token for a service account in kube-system, created if missing.
    pub async fn token(&self, account: &str) -> String {
        self.ensure(ACCOUNTS, json!({"metadata": {"name": account}})).await;
        let request = json!({"spec": {"expirationSeconds": 86400}});
        // The API server may still have the previous test's account of this name in its cache.
        let path = format!("{ACCOUNTS}/{account}/token");
        let reply = eventually("a token", async || self.send("POST", &path, request.clone()).await);
        reply.await["status"].text("token").to_owned()
    }
}
