//! What controllers asked of the API server, from its audit log.

use serde_json::Value;

use super::Cluster;
use crate::ValueExt;
use crate::lab::lines_after;

/// One request by a service account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiCall {
    /// Such as `system:serviceaccount:kube-system:node-controller`.
    pub user: String,
    /// As RBAC names it: `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// Such as `nodes` or `services/status`; empty for a path like `/version`.
    pub resource: String,
    pub name: String,
    pub status: u16,
}

impl ApiCall {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    fn parse(line: &str) -> Option<Self> {
        let entry: Value = serde_json::from_str(line).ok()?;
        let status = entry["responseStatus"]["code"].as_u64().unwrap_or_default();
        // A watch is logged when it starts and again when it ends.
        if entry["verb"] == "watch" && entry["stage"] != "ResponseStarted" {
            return None;
        }
        let field = |key| entry["objectRef"][key].as_str();
        let resource: Vec<_> = ["resource", "subresource"].into_iter().filter_map(field).collect();
        Some(Self {
            user: entry["user"].text("username").to_owned(),
            verb: entry.text("verb").to_owned(),
            resource: resource.join("/"),
            name: field("name").unwrap_or_default().to_owned(),
            status: status.try_into().ok()?,
        })
    }
}

impl Cluster {
    /// Every request that this test's controllers have made, refused ones included.
    pub fn api_calls(&self) -> Vec<ApiCall> {
        let lines = lines_after(&self.lease.facts.audit_log, 0);
        lines.iter().filter_map(|line| ApiCall::parse(line)).collect()
    }

    /// Their writes, events included, but not the upkeep of Leases, tokens and access reviews.
    pub fn writes(&self) -> Vec<ApiCall> {
        let is_upkeep = |resource: &str| {
            resource == "leases"
                || resource.starts_with("serviceaccounts")
                || resource.ends_with("reviews")
        };
        let mut calls = self.api_calls();
        calls.retain(|call| call.is_write() && !is_upkeep(&call.resource));
        calls
    }

    /// Their writes to Nodes and Services, without those that lost a race and so changed nothing.
    /// Events are left out because they are published in the background, at no fixed time.
    pub fn changes(&self) -> Vec<ApiCall> {
        let mut calls = self.writes();
        calls.retain(|call| call.resource != "events" && call.status != 409);
        calls
    }
}
