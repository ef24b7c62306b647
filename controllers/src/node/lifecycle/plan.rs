//! From a node and the state of its server to taints, or to the node's deletion.

use std::time::Duration;

use derive_more::Display;
use k8s_openapi::api::core::v1::Taint;
use kube_support::label_value;
use openstack_client::{ProjectId, ServerId};

use crate::{
    cluster::{
        ConditionStatus, Node, PROJECT_ANNOTATION, REGION_ANNOTATION, REGION_LABEL, SHUTDOWN_TAINT,
    },
    settings::LifecycleSettings,
};

pub(super) const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
/// Kubernetes acts on the key alone, so the value can tell our taint from an operator's.
const OUR_VALUE: &str = "openstack-server-shut-down";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ServerState {
    /// Running, in between states, or unknown to us for any reason.
    MayBeUp,
    /// `settled_for` is `None` while Nova is doing something to it, such as starting it.
    ShutDown {
        settled_for: Option<Duration>,
    },
    Missing(Missing),
}

/// Nova's own "not found", to a request for the server of the node's provider ID.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Missing {
    pub server: ServerId,
    /// Whether the check before this one got the same answer.
    pub twice: bool,
    /// Where we asked.
    pub project: ProjectId,
    pub region: Option<String>,
    /// Whether the cluster has other regions too. Those that may have the server said the same.
    pub among_several: bool,
    /// Whether Nova shows the server of another node. If `region` is unknown, that node must have
    /// this one's region label, if it has one.
    pub nova_shows_other_nodes: bool,
    /// Another server, which exists and has the node's system UUID.
    pub runs_on: Option<ServerId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Plan {
    Nothing,
    Retaint(Vec<TaintChange>),
    Delete(ServerId),
    /// The server seems to be gone, and the node stays all the same.
    Keep(ServerId, KeepReason),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub(super) enum TaintChange {
    #[display("add taint {}, as the server is shut down", _0.key())]
    Add(OurTaint),
    #[display("remove taint {}, as the node is Ready", _0.key())]
    Remove(OurTaint),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OurTaint {
    Shutdown,
    OutOfService,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum KeepReason {
    #[error("[Node] delete-missing is false")]
    TurnedOff,
    #[error("the server was in project {seen}, and the credential is for {asked}")]
    OtherProject { seen: String, asked: ProjectId },
    #[error("the node's system UUID is that of server {0}, so the provider ID seems to be wrong")]
    WrongProviderId(ServerId),
    #[error("the node is labelled with region {0:?}, which is not the one that was asked")]
    OtherRegion(String),
    #[error("it was last seen in region {0:?}, which was not asked; check [Global] regions")]
    SeenElsewhere(String),
    #[error("the node has no {REGION_LABEL} label to tell which region is its own")]
    UnknownRegion,
    #[error("Nova shows no other node's server either, so it may be in another project or region")]
    NoEvidence,
    #[error(
        "Nova shows the server of no other node labelled with region {0:?}, \
         and [Global] region doesn't say that it is the one asked"
    )]
    UnprovenRegion(String),
}

impl KeepReason {
    pub fn explain(&self, server: &ServerId) -> String {
        format!("Nova has no server {server}, but {self}; if the server is gone, delete the Node")
    }
}

pub(super) fn plan(node: &Node, server: &ServerState, settings: &LifecycleSettings) -> Plan {
    if node.ready == ConditionStatus::True {
        return recovery(node);
    }
    match server {
        ServerState::MayBeUp => Plan::Nothing,
        ServerState::ShutDown { settled_for } => {
            // This taint releases volumes by force, so it never rests on a match by name.
            let out_of_service = node.provider_id.is_some()
                && settled_for
                    .zip(settings.out_of_service_after)
                    .is_some_and(|(is, due)| is >= due);
            let wanted = [OurTaint::Shutdown]
                .into_iter()
                .chain(out_of_service.then_some(OurTaint::OutOfService));
            retaint(wanted.filter(|taint| !node.has_taint(taint.key())).map(TaintChange::Add))
        }
        ServerState::Missing(missing) if !missing.twice || node.meta.deleting => Plan::Nothing,
        ServerState::Missing(missing) => match keep_reason(node, missing, settings) {
            Some(keep_reason) => Plan::Keep(missing.server.clone(), keep_reason),
            None => Plan::Delete(missing.server.clone()),
        },
    }
}

/// What a Ready node needs, whatever the cloud says.
pub(super) fn recovery(node: &Node) -> Plan {
    if node.ready != ConditionStatus::True {
        return Plan::Nothing;
    }
    let present = |ours: &OurTaint| node.taints.iter().any(|taint| ours.is(taint));
    let ours = [OurTaint::Shutdown, OurTaint::OutOfService].into_iter().filter(present);
    retaint(ours.map(TaintChange::Remove))
}

/// Nova answers "not found" for another project's or another region's server too.
fn keep_reason(node: &Node, missing: &Missing, settings: &LifecycleSettings) -> Option<KeepReason> {
    if !settings.delete_missing {
        return Some(KeepReason::TurnedOff);
    }
    if let Some(server) = &missing.runs_on {
        return Some(KeepReason::WrongProviderId(server.clone()));
    }
    if let (Some(label), Some(region)) = (node.labels.get(REGION_LABEL), &missing.region)
        && label != label_value(region)
    {
        return Some(KeepReason::OtherRegion(label.to_owned()));
    }
    let region = missing.region.as_deref();
    if let Some(seen) = node.meta.annotation(REGION_ANNOTATION).filter(|it| Some(*it) != region) {
        return Some(KeepReason::SeenElsewhere(seen.to_owned()));
    }
    if missing.among_several && !region.is_some_and(|region| node.is_in(region)) {
        return Some(KeepReason::UnknownRegion);
    }
    if let Some(seen) = node.meta.annotation(PROJECT_ANNOTATION)
        && seen != missing.project.as_str()
    {
        return Some(KeepReason::OtherProject {
            seen: seen.into(),
            asked: missing.project.clone(),
        });
    }
    if missing.nova_shows_other_nodes || !needs_evidence(node, region) {
        return None;
    }
    Some(match label_to_prove(node, region) {
        Some(label) => KeepReason::UnprovenRegion(label.to_owned()),
        None => KeepReason::NoEvidence,
    })
}

/// Whether the node itself fails to tell that `region` and our project are the place to ask.
pub(super) fn needs_evidence(node: &Node, region: Option<&str>) -> bool {
    node.meta.annotation(PROJECT_ANNOTATION).is_none()
        || !region.is_some_and(|region| node.is_in(region))
}

/// The server that the firmware names, if that isn't `missing` and we have never seen `missing`.
pub(super) fn other_server(node: &Node, missing: &ServerId) -> Option<ServerId> {
    let is_unseen = node.meta.annotation(PROJECT_ANNOTATION).is_none();
    node.firmware_server().filter(|server| is_unseen && server != missing)
}

/// The region label that another node must have for its server to show that we ask the right
/// region. None if the region is configured, or this node has no label.
pub(super) fn label_to_prove<'a>(node: &'a Node, region: Option<&str>) -> Option<&'a str> {
    if region.is_none() { node.labels.get(REGION_LABEL) } else { None }
}

fn retaint(changes: impl Iterator<Item = TaintChange>) -> Plan {
    let changes: Vec<_> = changes.collect();
    if changes.is_empty() { Plan::Nothing } else { Plan::Retaint(changes) }
}

impl OurTaint {
    fn key(self) -> &'static str {
        match self {
            Self::Shutdown => SHUTDOWN_TAINT,
            Self::OutOfService => OUT_OF_SERVICE_TAINT,
        }
    }

    fn is(self, taint: &Taint) -> bool {
        taint.key == self.key()
            && (self == Self::Shutdown || taint.value.as_deref() == Some(OUR_VALUE))
    }

    fn build(self) -> Taint {
        let (value, effect) = match self {
            Self::Shutdown => (None, "NoSchedule"),
            Self::OutOfService => (Some(OUR_VALUE.to_owned()), "NoExecute"),
        };
        Taint { key: self.key().to_owned(), value, effect: effect.to_owned(), time_added: None }
    }
}

/// The node's taints after `changes`.
pub(super) fn taints_after(node: &Node, changes: &[TaintChange]) -> Vec<Taint> {
    let mut taints = node.taints.clone();
    for change in changes {
        match change {
            TaintChange::Add(ours) => taints.push(ours.build()),
            TaintChange::Remove(ours) => taints.retain(|taint| !ours.is(taint)),
        }
    }
    taints
}
