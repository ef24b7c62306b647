//! What the controllers would do to one object.

use kube_support::{KubeError, UnreadableObject};
use load_balancer::impact::ChangeSummary;
use serde::Serialize;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Preview {
    pub kind: Kind,
    pub name: String,
    /// Why a Service is or would be closed to clients that it has had, and how to keep it open.
    pub closings: Vec<String>,
    pub changes: Vec<Change>,
    /// What an operator should know, although nothing would be done about it.
    pub notes: Vec<String>,
    pub error: Option<String>,
    /// Why a Service's load balancer counts as its own.
    pub ownership: Option<String>,
    /// The cluster name that its load balancer carries, if that isn't `--cluster-name`.
    pub other_cluster_name: Option<String>,
}

impl Preview {
    pub fn new(kind: Kind, name: impl ToString) -> Self {
        Self { kind, name: name.to_string(), ..Self::default() }
    }

    pub(crate) fn of_unreadable(kind: Kind, object: &UnreadableObject) -> Self {
        Self { error: Some(object.to_string()), ..Self::new(kind, &object.key) }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    #[default]
    Node,
    Route,
    Service,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub description: String,
    pub interrupts_traffic: bool,
    #[serde(flatten)]
    pub summary: ChangeSummary,
}

impl Change {
    pub fn new(description: impl ToString, summary: ChangeSummary) -> Self {
        let interrupts_traffic = summary.impact.interrupts_traffic();
        Self { description: description.to_string(), interrupts_traffic, summary }
    }
}

/// A failure that concerns no single object.
#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
    #[error(transparent)]
    Cloud(#[from] openstack_client::Error),
}
