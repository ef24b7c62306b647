//! What initializing or refreshing each node would change, for a person.

use std::{collections::HashMap, sync::Arc};

use super::{
    observe::observe,
    plan::{Plan, plan},
};
use crate::{
    Change, Preview, Regions,
    cluster::{Node, UNINITIALIZED_TAINT},
    node::{Lane, Unmatched, lane::Share},
    settings::NodeSettings,
};

/// Adds to the preview of each of `nodes`, which `previews` has in the same order.
pub(in crate::node) async fn preview(
    regions: &Regions,
    settings: &NodeSettings,
    nodes: &[Arc<Node>],
    previews: &mut [Preview],
) {
    let mut plans = HashMap::new();
    for lane in Lane::all(regions) {
        let mut batch = Vec::new();
        for (node, preview) in nodes.iter().zip(&mut *previews) {
            match lane.identify(node) {
                Some(Ok(identity)) => batch.push((node.clone(), identity)),
                Some(Err(reason)) => preview.notes.push(format!("left alone: {reason}")),
                None => {}
            }
        }
        for Share { site, nodes, servers } in lane.find(batch, nodes).await {
            let machines = observe(&site.cloud, &settings.networking, &nodes, servers).await;
            for ((node, _), machine) in nodes.iter().zip(machines) {
                let region = site.cloud.region();
                let plan = machine.map(|machine| plan(node, &machine, settings, region, site.rank));
                plans.insert(node.meta.key.clone(), plan);
            }
        }
    }
    for (node, preview) in nodes.iter().zip(previews) {
        let initializing = node.has_taint(UNINITIALIZED_TAINT);
        match plans.remove(&node.meta.key).unwrap_or(Ok(Plan::default())) {
            Ok(Plan { steps, blocked }) => {
                preview.changes.extend(steps.iter().map(|step| Change {
                    description: step.to_string(),
                    interrupts_traffic: step.interrupts_traffic(node),
                }));
                preview.error = blocked.map(|reason| reason.to_string());
            }
            Err(reason) if initializing || matches!(reason, Unmatched::Cloud(_)) => {
                preview.error = Some(reason.to_string());
            }
            Err(reason) => preview.notes.push(reason.to_string()),
        }
    }
}
