//! A node's steps as at most two patches: its addresses, then everything else at once.

use std::sync::Arc;

use kube_support::{KubeError, Writer};
use serde_json::json;

use super::plan::Step;
use crate::cluster::{Node, PROJECT_ANNOTATION, REGION_ANNOTATION, UNINITIALIZED_TAINT};

/// Both patches replace a list that others write too, so both name the version that was planned on.
pub(super) async fn apply(
    writer: &Writer<Node>,
    mut node: Arc<Node>,
    steps: &[Step],
) -> Result<(), KubeError> {
    let mut patch = json!({});
    for step in steps {
        match step {
            Step::SetAddresses(addresses) => {
                // Without this directive, entries would be merged by their type.
                let replace = json!({"$patch": "replace"});
                let list: Vec<_> = addresses.iter().map(|a| json!(a)).chain([replace]).collect();
                let patch = json!({
                    "metadata": {"resourceVersion": node.meta.resource_version},
                    "status": {"addresses": list},
                });
                node = writer.patch_status(&node, patch).await?.unwrap_or(node);
            }
            Step::SetProviderId(id) => patch["spec"]["providerID"] = json!(id.to_string()),
            Step::SetLabel(key, value) => patch["metadata"]["labels"][key] = json!(value),
            Step::RecordProject(id) => {
                patch["metadata"]["annotations"][PROJECT_ANNOTATION] = json!(id)
            }
            Step::RecordRegion(name) => {
                patch["metadata"]["annotations"][REGION_ANNOTATION] = json!(name)
            }
            Step::RemoveTaint => {
                let others = node.taints.iter().filter(|taint| taint.key != UNINITIALIZED_TAINT);
                patch["spec"]["taints"] = json!(others.collect::<Vec<_>>());
            }
        }
    }
    if patch != json!({}) {
        patch["metadata"]["resourceVersion"] = json!(node.meta.resource_version);
        writer.patch(&node, patch).await?;
    }
    Ok(())
}
