//! What initializing or refreshing each node would change, for a person.

use std::{collections::HashMap, sync::Arc};

use load_balancer::impact::{ChangeSummary, Impact};
use serde_json::json;

use super::{
    observe::observe,
    plan::{Plan, Step, plan},
};
use crate::{
    cluster::{Node, PROJECT_ANNOTATION, REGION_ANNOTATION, UNINITIALIZED_TAINT},
    node::{NotOurs, Partition, Unmatched, partition::RegionBatch},
    regions::Regions,
    report::{Change, Preview},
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
    for partition in Partition::all(regions) {
        let mut batch = Vec::new();
        for (node, preview) in nodes.iter().zip(&mut *previews) {
            match partition.identify(node) {
                Ok(identity) => batch.push((node.clone(), identity)),
                Err(NotOurs::OtherPartition) => {}
                Err(reason) => preview.notes.push(format!("left alone: {reason}")),
            }
        }
        for RegionBatch { region, nodes, servers } in partition.find(batch, nodes).await {
            let all_details = observe(&region.cloud, &settings.networking, &nodes, servers).await;
            for ((node, _), details) in nodes.iter().zip(all_details) {
                let name = region.cloud.region();
                let plan = details.map(|details| plan(node, &details, settings, name, region.role));
                plans.insert(node.meta.key.clone(), plan);
            }
        }
    }
    for (node, preview) in nodes.iter().zip(previews) {
        let initializing = node.has_taint(UNINITIALIZED_TAINT);
        match plans.remove(&node.meta.key).unwrap_or(Ok(Plan::default())) {
            Ok(Plan { steps, blocked }) => {
                preview
                    .changes
                    .extend(steps.iter().map(|step| Change::new(step, summary(step, node))));
                preview.error = blocked.map(|reason| reason.to_string());
            }
            Err(reason) if initializing || matches!(reason, Unmatched::Cloud(_)) => {
                preview.error = Some(reason.to_string());
            }
            Err(reason) => preview.notes.push(reason.to_string()),
        }
    }
}

fn summary(step: &Step, node: &Node) -> ChangeSummary {
    let annotation = |key: &str, new: &str| {
        (
            json!({"annotations": {key: node.meta.annotation(key)}}),
            json!({"annotations": {key: new}}),
        )
    };
    let (old, new) = match step {
        Step::SetAddresses(new) => {
            (json!({"addresses": node.addresses}), json!({"addresses": new}))
        }
        Step::SetProviderId(id) => {
            (json!({"providerID": node.provider_id}), json!({"providerID": id.to_string()}))
        }
        Step::SetLabel(key, new) => {
            (json!({"labels": {*key: node.labels.get(key)}}), json!({"labels": {*key: new}}))
        }
        Step::RecordProject(id) => annotation(PROJECT_ANNOTATION, id.as_str()),
        Step::RecordRegion(name) => annotation(REGION_ANNOTATION, name),
        Step::RemoveTaint => {
            let others = node.taints.iter().filter(|taint| taint.key != UNINITIALIZED_TAINT);
            (json!({"taints": node.taints}), json!({"taints": Vec::from_iter(others)}))
        }
    };
    let impact = if step.interrupts_traffic(node) { Impact::Interrupts } else { Impact::None };
    ChangeSummary::update("node", node.name(), old, new).with(impact)
}
