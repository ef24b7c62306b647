//! Which nodes have pods of a Service, by its EndpointSlices.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Api, api::ListParams};
use kube_support::{Key, KubeError, may_watch};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodState {
    /// It still answers, and kube-proxy uses it while the node has no ready one.
    Terminating,
    Ready,
}

/// What is known of a Service's endpoints.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PodLocations {
    /// They don't concern the Service, or the role may not watch them.
    NotWatched,
    NotReadYet,
    Known(Arc<PodStateByNode>),
}

/// The state of each node's best pod, by the node's name.
pub type PodStateByNode = BTreeMap<String, PodState>;

/// The pods that answer, each with its node.
pub fn pods_of(slice: &EndpointSlice) -> impl Iterator<Item = (String, PodState)> {
    slice.endpoints.iter().filter_map(|endpoint| {
        let conditions = endpoint.conditions.clone().unwrap_or_default();
        let is_ready = conditions.ready != Some(false);
        let state = match conditions.terminating {
            Some(true) if is_ready || conditions.serving != Some(false) => PodState::Terminating,
            _ if is_ready => PodState::Ready,
            _ => return None,
        };
        Some((endpoint.node_name.clone()?, state))
    })
}

pub fn best_per_node(pods: impl Iterator<Item = (String, PodState)>) -> PodStateByNode {
    let mut by_node = BTreeMap::new();
    for (node, state) in pods {
        let best = by_node.entry(node).or_insert(state);
        *best = state.max(*best);
    }
    by_node
}

/// Where a Service's slices are, and the label selector that finds them.
pub fn slices_of(client: &kube::Client, service: &Key) -> (Api<EndpointSlice>, String) {
    let namespace = service.namespace.as_deref().unwrap_or_default();
    let labels = format!("kubernetes.io/service-name={}", service.name);
    (Api::namespaced(client.clone(), namespace), labels)
}

/// What a watch would show now.
pub async fn read_endpoints(
    client: &kube::Client,
    service: &Key,
) -> Result<PodLocations, KubeError> {
    let (slices, labels) = slices_of(client, service);
    if !may_watch(&slices).await? {
        return Ok(PodLocations::NotWatched);
    }
    let listed = slices.list(&ListParams::default().labels(&labels)).await;
    let failure = |error| KubeError::new(format!("read the endpoints of Service {service}"), error);
    Ok(PodLocations::Known(Arc::new(best_per_node(
        listed.map_err(failure)?.iter().flat_map(pods_of),
    ))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::parse;

    fn state(pods: &[Value]) -> Option<PodState> {
        let endpoint = |it| json!({"addresses": ["10.128.0.5"], "nodeName": "a", "conditions": it});
        let endpoints = Vec::from_iter(pods.iter().map(endpoint));
        let slice = parse(json!({"addressType": "IPv4", "endpoints": endpoints}));
        best_per_node(pods_of(&slice)).remove("a")
    }

    #[test]
    fn a_node_counts_by_its_best_pod() {
        let draining = json!({"ready": false, "serving": true, "terminating": true});
        let stopped = json!({"ready": false, "serving": false, "terminating": true});
        let starting = json!({"ready": false, "serving": false, "terminating": false});
        assert_eq!(state(&[json!({}), draining.clone()]), Some(PodState::Ready));
        assert_eq!(state(&[draining, starting.clone()]), Some(PodState::Terminating));
        assert_eq!(state(&[stopped, starting]), None);
        // With publishNotReadyAddresses, a pod is called ready to its end.
        assert_eq!(
            state(&[json!({"ready": true, "terminating": true})]),
            Some(PodState::Terminating)
        );
    }
}
