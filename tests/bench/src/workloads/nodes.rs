//! Many nodes join a running controller at once.

use harness::{Value, json, pod_cidrs};

use super::Stage;
use crate::meter::CutOff;
use crate::objects::{initialized, routed};
use crate::results::Step;

const NODES: usize = 1000;

pub async fn join(stage: &Stage<'_>) -> Result<(), CutOff> {
    let servers = stage.servers("node", stage.trial.scale.of(NODES));
    let meter = stage.ready(stage.builder()).await;
    let work = async {
        let joining = stage.kubelets.join_all(&servers, |_| json!({}));
        tokio::join!(joining, initialized(&stage.cluster, &servers));
    };
    meter.measure(Step::Nodes, work).await
}

pub async fn join_with_routes(stage: &Stage<'_>) -> Result<(), CutOff> {
    let servers = stage.servers("node", stage.trial.scale.of(NODES));
    let meter = stage.ready(stage.builder().routes()).await;
    let work = async {
        let joining = stage.kubelets.join_all(&servers, ipv4_pod_range);
        tokio::join!(joining, routed(&stage.cluster, &servers));
    };
    // Routes are checked periodically, which for a slow controller leaves no quiet to wait for.
    meter.lap(Step::Routes).time(work).await.save()
}

fn ipv4_pod_range(index: usize) -> Value {
    let both = pod_cidrs(index.try_into().expect("a range for each node"));
    let range = &both["spec"]["podCIDR"];
    json!({"spec": {"podCIDR": range, "podCIDRs": [range]}})
}
