//! New Services, and Services whose members have to follow the nodes.

use std::slice;
use std::time::Duration;

use futures::future::join_all;
use harness::{Request, Server, ValueExt, json};
use simulated_cloud::Kind;
use tokio::time::sleep;

use super::Stage;
use crate::kubelets::NOT_A_MEMBER;
use crate::meter::{CutOff, Meter, tally};
use crate::objects::{create_load_balancers, initialized, serve};
use crate::results::{Figure, Step};

pub const PROVISIONING: Duration = Duration::from_secs(20);
const UPDATE: Duration = Duration::from_secs(1);

const NODES: usize = 10;
const BURST: usize = 200;

const FOLLOWERS: usize = 100;
const LARGE_CLUSTER: usize = 1000;
const JOINERS: usize = 50;
const JOINING: Duration = Duration::from_secs(10);

async fn small_cluster<'a>(stage: &'a Stage<'_>, config: &str) -> Result<Meter<'a>, CutOff> {
    let servers = stage.servers("node", NODES);
    stage.kubelets.join_all(&servers, |_| json!({})).await;
    let meter = stage.ready(stage.builder().config(config)).await;
    meter.within_deadline(initialized(&stage.cluster, &servers)).await?;
    Ok(meter)
}

pub async fn one_then_many(stage: &Stage<'_>) -> Result<(), CutOff> {
    stage.set_octavia_times(PROVISIONING, UPDATE);
    let meter = small_cluster(stage, "").await?;
    meter.measure(Step::OneService, serve(&stage.cluster, "alone", 1)).await?;
    meter.measure(Step::Services, serve(&stage.cluster, "web", stage.trial.scale.of(BURST))).await
}

pub async fn node_in_burst(stage: &Stage<'_>) -> Result<(), CutOff> {
    stage.set_octavia_times(PROVISIONING, UPDATE);
    let meter = small_cluster(stage, "").await?;
    let join = async |server: &Server| {
        let apart = json!({"metadata": {"labels": {NOT_A_MEMBER: ""}}});
        let joining = stage.kubelets.join(server, apart);
        tokio::join!(joining, initialized(&stage.cluster, slice::from_ref(server)));
    };
    let servers = stage.servers("late", 2);
    meter.measure(Step::NodeAlone, join(&servers[0])).await?;

    // Nodes and Services have only Neutron in common, and it is busiest when addresses are due.
    let count = stage.trial.scale.of(BURST);
    let under_way = async {
        create_load_balancers(&stage.cluster, "web", count).await;
        while stage.simulator.list(Kind::FloatingIp).len() < count.div_ceil(10) {
            sleep(Duration::from_millis(50)).await;
        }
    };
    meter.within_deadline(under_way).await?;
    meter.lap(Step::NodeInBurst).time(join(&servers[1])).await.save()
}

pub async fn follow_nodes(stage: &Stage<'_>, with_groups: bool) -> Result<(), CutOff> {
    let services = stage.trial.scale.of(FOLLOWERS);
    stage.set_octavia_times(Duration::ZERO, Duration::ZERO);
    let meter = small_cluster(stage, &format!("manage-security-groups = {with_groups}")).await?;
    meter.within_deadline(serve(&stage.cluster, "web", services)).await?;
    meter.settle().await;

    stage.set_octavia_times(PROVISIONING, UPDATE);
    let joiners = stage.servers("late", JOINERS);
    let groups_of = |server: &Server| {
        let port = stage.simulator.find(Kind::Port, server.port()).expect("the server's port");
        port.items("security_groups").len()
    };
    let groups = groups_of(&joiners[0]) + if with_groups { services } else { 0 };
    let work = async {
        trickle_in(stage, &joiners).await;
        while !(stage.simulator.is_settled()
            && joiners.iter().all(|server| groups_of(server) == groups)
            && stage.simulator.list(Kind::Member).len() == services * (NODES + JOINERS))
        {
            sleep(Duration::from_millis(250)).await;
        }
    };
    let step = if with_groups { Step::Groups } else { Step::Members };
    let lap = meter.lap(step).time(work).await.settle().await;
    let requests = lap.requests();
    lap.with(Figure::WritesPerPool, most_writes_to_one(&requests, "/pools/"))
        .with(Figure::WritesPerPort, most_writes_to_one(&requests, "/ports/"))
        .save()
}

pub async fn grow_a_large_cluster(stage: &Stage<'_>) -> Result<(), CutOff> {
    stage.set_octavia_times(Duration::ZERO, Duration::ZERO);
    let servers = stage.servers("node", stage.trial.scale.of(LARGE_CLUSTER));
    stage.kubelets.join_all(&servers, |_| json!({})).await;
    let meter = stage.ready(stage.builder()).await;
    meter.within_deadline(initialized(&stage.cluster, &servers)).await?;
    meter.within_deadline(serve(&stage.cluster, "web", stage.trial.scale.of(FOLLOWERS))).await?;
    meter.settle().await;

    let joiners = stage.servers("late", JOINERS);
    let work = async {
        _ = tokio::join!(trickle_in(stage, &joiners), initialized(&stage.cluster, &joiners))
    };
    let lap = meter.lap(Step::Subset).time(work).await.settle().await;
    let writes = most_writes_to_one(&lap.requests(), "/pools/");
    lap.with(Figure::WritesPerPool, writes).save()
}

async fn trickle_in(stage: &Stage<'_>, joiners: &[Server]) {
    join_all(joiners.iter().enumerate().map(async |(index, server)| {
        sleep(JOINING.mul_f64(index as f64 / JOINERS as f64)).await;
        stage.kubelets.join(server, json!({})).await;
    }))
    .await;
}

/// Refused writes count too.
fn most_writes_to_one(requests: &[Request], collection: &str) -> f64 {
    let writes = requests.iter().filter(|request| request.is_write());
    let ids = writes.filter_map(|write| write.uri.split_once(collection)?.1.split('/').next());
    tally(ids).into_values().max().unwrap_or_default() as f64
}
