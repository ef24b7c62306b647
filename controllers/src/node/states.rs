//! The gauge of nodes by state.

use derive_more::Display;

use crate::{
    cluster::{ConditionStatus, Node, SHUTDOWN_TAINT, UNINITIALIZED_TAINT},
    context::Context,
};

#[derive(Debug, Clone, Copy, Display)]
#[display(rename_all = "snake_case")]
pub(crate) enum NodePhase {
    Foreign,
    Uninitialized,
    Ready,
    ShutDown,
    NotReady,
}

impl NodePhase {
    pub fn of(node: &Node) -> Self {
        if node.is_foreign() {
            Self::Foreign
        } else if node.has_taint(UNINITIALIZED_TAINT) {
            Self::Uninitialized
        } else if node.ready == ConditionStatus::True {
            Self::Ready
        } else if node.has_taint(SHUTDOWN_TAINT) {
            Self::ShutDown
        } else {
            Self::NotReady
        }
    }
}

pub(crate) fn count_states(context: &Context) {
    use NodePhase::*;
    let telemetry = context.telemetry.clone();
    // The gauges outlive the informer when the configuration is reloaded.
    for phase in [Foreign, Uninitialized, Ready, ShutDown, NotReady] {
        telemetry.nodes(phase).set(0);
    }
    context.nodes.subscribe(move |change| {
        for (node, difference) in [(change.old, -1), (change.new, 1)] {
            if let Some(node) = node {
                telemetry.nodes(NodePhase::of(node)).inc_by(difference);
            }
        }
    });
}
