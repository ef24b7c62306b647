//! What would happen to the nodes that are not Ready, for a person.

use std::{collections::HashMap, sync::Arc, time::Duration};

use load_balancer::impact::{ChangeSummary, Impact};
use serde_json::json;

use super::{
    observe::Observer,
    plan::{Missing, OurTaint, Plan, ServerState, TaintChange, plan, taints_after},
};
use crate::{
    cluster::Node,
    node::Partition,
    regions::Regions,
    report::{Change, Preview},
    settings::LifecycleSettings,
};

/// Adds to the preview of each of `nodes`, which `previews` has in the same order.
pub(in crate::node) async fn preview(
    regions: &Regions,
    settings: &LifecycleSettings,
    nodes: &[Arc<Node>],
    previews: &mut [Preview],
) {
    let mut observations = Vec::new();
    for partition in Partition::all(regions) {
        observations.extend(Observer::new(partition).check(nodes, |_| true).await);
    }
    let mut servers: HashMap<_, _> =
        observations.into_iter().map(|seen| (seen.node.meta.key.clone(), seen.server)).collect();
    for (node, preview) in nodes.iter().zip(previews) {
        // What would happen if the server stayed as it is.
        let server = match servers.remove(&node.meta.key).unwrap_or(Ok(ServerState::MayBeUp)) {
            Ok(ServerState::Missing(missing)) => {
                ServerState::Missing(Missing { twice: true, ..missing })
            }
            Ok(ServerState::ShutDown { settled_for }) => {
                ServerState::ShutDown { settled_for: settled_for.and(Some(Duration::MAX)) }
            }
            Ok(state) => state,
            Err(error) => {
                preview.error = Some(error.to_string());
                continue;
            }
        };
        match plan(node, &server, settings) {
            Plan::Nothing => {}
            Plan::Keep(server, keep_reason) => preview.notes.push(keep_reason.explain(&server)),
            Plan::Delete(server) => preview.changes.push(Change::new(
                format!("delete the Node, as Nova has no server {server}"),
                ChangeSummary::delete("node", node.name(), json!({"providerID": node.provider_id}))
                    .with(Impact::Interrupts),
            )),
            Plan::Retaint(changes) => {
                preview.changes.extend(changes.iter().map(|it| of_taint(node, *it)))
            }
        }
    }
}

fn of_taint(node: &Node, change: TaintChange) -> Change {
    let (old, new) =
        (json!({"taints": node.taints}), json!({"taints": taints_after(node, &[change])}));
    let evicts_pods = change == TaintChange::Add(OurTaint::OutOfService);
    let impact = if evicts_pods { Impact::Interrupts } else { Impact::None };
    Change::new(change, ChangeSummary::update("node", node.name(), old, new).with(impact))
}
