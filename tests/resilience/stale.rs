//! A write that was planned on an object which has since been replaced.

use harness::{Cloud, Cluster, Controller, Server, eventually};
use simulated_cloud::{Fault, Gate};

use crate::api_proxy::ApiProxy;
use crate::{BINARY, quick_cloud};

#[tokio::test]
async fn a_deletion_in_flight_misses_a_node_that_has_registered_again() {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    let old = Server::from(simulated.add_server("worker"));
    cluster.join_initialized(&simulated.add_server("witness").into()).await;
    cluster.join_initialized(&old).await;
    cluster.set_ready("worker", false).await;
    simulated.delete_server(&old.id);

    let (proxy, gate) = (ApiProxy::start(&cluster).await, Gate::new());
    let mut hold = Some(Fault::Hold(gate.clone()));
    proxy.inject(move |write| hold.take_if(|_| write.starts_with("kubernetes DELETE")));
    let builder = Controller::builder(BINARY, &cluster, &Cloud::simulated(&simulated));
    let flags = ["--controllers=cloud-node-lifecycle", "--node-monitor-period=200ms"];
    let _controller = proxy.connect(builder.flags(flags)).start().await;
    gate.reached().await;

    cluster.delete_node("worker").await;
    cluster.join_initialized(&simulated.add_server("worker").into()).await;
    gate.release();

    eventually("the deletion to be refused", async || {
        cluster.api_calls().iter().any(|call| call.verb == "delete" && call.status == 409)
    })
    .await;
    assert!(cluster.find_node("worker").await.is_some());
}
