//! On OVN, the monitors of a subnet probe from one port. Two first monitors at once would make two
//! ports, and the provider would then fail every monitored member there.

use futures::future::join_all;
use harness::{Cloud, Cluster, ValueExt, eventually_eq, json};
use simulated_cloud::{Fault, Kind};

use crate::stage::*;

const MONITORED: [&str; 2] = [OVN, "create-monitor = true"];
const SERVICES: [&str; 4] = ["a", "b", "c", "d"];

async fn monitor_ports(stage: &Stage, subnet: &str) -> usize {
    stage.cloud.neutron().list(&format!("ports?device_id=ovn-lb-hm-{subnet}")).await.len()
}

async fn create_all(stage: &Stage, services: &[&str]) {
    join_all(services.iter().map(|it| stage.create(it, json!({INTERNAL: "true"}), json!({}))))
        .await;
}

async fn serve_all_with_one_port(stage: &Stage, settings: &[&str]) {
    create_all(stage, &SERVICES).await;
    let _controller = stage.controller(&[&MONITORED, settings].concat()).await;
    for service in SERVICES {
        let monitor = stage.ready(service).await.monitor(80).await;
        assert_eq!(monitor["provisioning_status"], "ACTIVE");
    }
    assert_eq!(monitor_ports(stage, stage.cloud.subnet("private-v4")).await, 1);
}

#[tokio::test]
async fn services_that_are_created_together_leave_the_real_provider_one_port() {
    let cloud = Cloud::lab().await.with_new_network().await;
    let servers = vec![cloud.boot("only").await];
    serve_all_with_one_port(&Stage::with(Cluster::lease().await, cloud, servers).await, &[]).await;
}

#[tokio::test]
async fn load_balancers_that_are_built_part_by_part_leave_one_port() {
    let (stage, _simulator) = Stage::simulated().await;
    serve_all_with_one_port(&stage, &["provider-requires-serial-api-calls = true"]).await;
}

#[tokio::test]
async fn services_still_take_turns_while_the_port_cannot_be_looked_for() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.traffic().inject(|request| {
        request.uri.to_string().contains("name=ovn-lb-hm").then(|| Fault::json(403, json!({})))
    });
    serve_all_with_one_port(&stage, &[]).await;
}

#[tokio::test]
async fn only_the_first_monitor_of_a_subnet_is_waited_for() {
    let (stage, simulator) = Stage::simulated().await;
    let pause = |is_paused| simulator.configure(|it| it.provisioning_paused = is_paused);
    let _controller = stage.controller(&MONITORED).await;
    pause(true);
    create_all(&stage, &["first"]).await;
    stage.condition_saying("first", "Provisioning", "PENDING_CREATE").await;
    create_all(&stage, &["second"]).await;
    stage.condition_saying("second", "Provisioning", "first monitor of subnet").await;
    assert_eq!(simulator.list(Kind::LoadBalancer).len(), 1);
    pause(false);
    stage.ready("second").await;

    pause(true);
    create_all(&stage, &SERVICES).await;
    eventually_eq("all to be created at once", 2 + SERVICES.len(), async || {
        simulator.list(Kind::LoadBalancer).len()
    })
    .await;
}

#[tokio::test]
async fn a_node_on_a_new_subnet_joins_all_pools_with_one_port() {
    let (stage, _simulator) = Stage::simulated().await;
    let builder = stage.bare_builder().config("[LoadBalancer]").config(MONITORED.join("\n"));
    let _controller = builder.start().await;
    // The pool that is written first has no monitor of its own.
    let annotations = json!({INTERNAL: "true", "enable-health-monitor.80": "false"});
    let balancers =
        join_all(SERVICES.map(|it| stage.expose(it, annotations.clone(), ports(&[80, 443])))).await;

    let network = stage.cloud.create_network("further").await;
    let subnet = stage.cloud.create_subnet(&network, "further", "10.9.0.0/24").await;
    let server = stage.cloud.boot_with("further", json!({"networks": [{"uuid": network}]})).await;
    stage.cluster.join_initialized(&server).await;

    for balancer in balancers {
        eventually_eq("the new member", true, async || {
            balancer.member_list(443).await.iter().any(|it| it.text("subnet_id") == subnet)
        })
        .await;
        balancer.settled().await;
    }
    assert_eq!(monitor_ports(&stage, &subnet).await, 1);
}
