//! Managed security groups.

use std::collections::BTreeSet;

use futures::future::join_all;
use harness::{Cloud, Cluster, Server, Value, ValueExt, eventually, eventually_eq, json};

use crate::stage::*;

const MANAGED: &str = "manage-security-groups = true";

/// Each rule as `direction protocol port range`.
fn rules(group: &Value) -> BTreeSet<String> {
    let show = |rule: &Value| {
        format!(
            "{} {} {} {}",
            rule["direction"], rule["protocol"], rule["port_range_min"], rule["remote_ip_prefix"]
        )
    };
    set(group.items("security_group_rules").iter().map(|rule| show(rule).replace('"', "")))
}

async fn groups_of(stage: &Stage, server: &Server) -> BTreeSet<String> {
    texts(&stage.cloud.neutron().get(&format!("ports/{}", server.port())).await["security_groups"])
}

#[tokio::test]
async fn the_group_opens_the_node_ports_to_the_vips_subnet_and_goes_when_the_option_does() {
    let stage = Stage::new().await;
    let section =
        format!("[LoadBalancer]\n{MANAGED}\nnetwork-id = {}", stage.cloud.network("private"));
    let controller = stage.bare_builder().config(section).start().await;
    stage.expose("web", json!({INTERNAL: "true"}), json!({"externalTrafficPolicy": "Local"})).await;

    let name = stage.group("web").await;
    let group = stage.groups(&name).await.pop().unwrap();
    let health_port =
        stage.cluster.service("web").await.spec.unwrap().health_check_node_port.unwrap();
    assert_eq!(
        rules(&group),
        set([stage.node_port("web").await, health_port]
            .map(|port| format!("ingress tcp {port} 10.0.0.0/20")))
    );
    assert_eq!(
        group.text("description"),
        format!(
            "Security Group for default/web Service LoadBalancer in cluster {}",
            stage.cluster.name()
        )
    );
    let has_group =
        async |index: usize| groups_of(&stage, &stage.servers[index]).await.contains(group.id());
    assert!(has_group(0).await && has_group(1).await);
    assert!(groups_of(&stage, &stage.servers[0]).await.len() > 1, "the default group stays");

    stage.cluster.delete_node(&stage.servers[0].name).await;
    eventually("the node to lose the group", async || !has_group(0).await).await;

    controller.append_config("[LoadBalancer]\nmanage-security-groups = false");
    controller.restart();
    eventually("the group to go", async || stage.groups(&name).await.is_empty()).await;
}

#[tokio::test]
async fn on_ovn_the_group_enforces_the_source_ranges_and_is_repaired() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN, MANAGED, FAST_RESYNC]).await;
    let balancer =
        stage.expose("web", json!({}), json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]})).await;
    let (name, port) = (stage.group("web").await, stage.node_port("web").await);
    let group = async || stage.groups(&name).await.pop().unwrap();
    assert_eq!(rules(&group().await), set([format!("ingress tcp {port} 192.0.2.0/24")]));

    stage.edit("web", json!({"loadBalancerSourceRanges": ["198.18.0.0/15"]})).await;
    let narrowed = set([format!("ingress tcp {port} 198.18.0.0/15")]);
    eventually_eq("the rules", narrowed.clone(), async || rules(&group().await)).await;
    stage.event_saying("web", "EnsuredLoadBalancer", "add 1 rule to security group").await;

    let (neutron, present) = (stage.cloud.neutron(), group().await);
    let everything =
        json!({"security_group_rule": {"security_group_id": present.id(), "direction": "ingress"}});
    neutron.post("security-group-rules", everything).await;
    neutron
        .delete(&format!("security-group-rules/{}", present["security_group_rules"][0].id()))
        .await;
    eventually_eq("the rules", narrowed, async || rules(&group().await)).await;

    // The Service outlives its load balancer only by a moment, so nothing makes that again.
    stage.annotate("web", json!({"paused": "true"})).await;
    stage.condition("web", "Paused").await;
    balancer.delete_by_hand().await;
    stage.cluster.delete_service("web").await;
    stage.annotate("web", json!({"paused": null})).await;
    stage.cluster.await_service_gone("web").await;
    assert!(stage.groups(&name).await.is_empty());
    assert!(stage.allocated().await.is_empty());
}

#[tokio::test]
async fn a_port_without_port_security_is_skipped() {
    let cloud = Cloud::chosen().await;
    let port = cloud
        .neutron()
        .create(
            "ports",
            json!({"network_id": cloud.network("private"), "port_security_enabled": false}),
        )
        .await;
    let server =
        cloud.boot_with(&harness::unique("open"), json!({"networks": [{"port": port.id()}]})).await;
    let stage = Stage::with(Cluster::lease().await, cloud, vec![server]).await;
    let _controller = stage.controller(&[OVN, MANAGED]).await;

    stage
        .create(
            "web",
            json!({INTERNAL: "true"}),
            json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]}),
        )
        .await;
    assert!(stage.condition("web", "SourceRangesUnenforceable").await.contains("port security"));
    stage.edit("web", json!({"loadBalancerSourceRanges": null})).await;
    stage.ready("web").await;
    assert!(groups_of(&stage, &stage.servers[0]).await.is_empty());
}

#[tokio::test]
async fn twenty_services_of_two_clusters_add_their_groups_to_one_port_and_none_is_lost() {
    let simulator = simulated_cloud::SimulatedCloud::start().await;
    let (cloud, (first, second)) = (Cloud::simulated(&simulator), Cluster::lease_two().await);
    let servers = vec![Server::from(simulator.add_server("node"))];
    let stages = [
        Stage::with(first, cloud.clone(), servers.clone()).await,
        Stage::with(second, cloud, servers.clone()).await,
    ];
    let before = groups_of(&stages[0], &servers[0]).await.len();
    simulator.traffic().set_latency(std::time::Duration::from_millis(30));
    let _controllers = join_all(stages.iter().map(|stage| stage.controller(&[MANAGED]))).await;

    let names: Vec<_> = (0..10).map(|n| format!("web-{n}")).collect();
    join_all(
        stages
            .iter()
            .flat_map(|stage| names.iter().map(|name| stage.expose(name, json!({}), json!({})))),
    )
    .await;
    assert_eq!(groups_of(&stages[0], &servers[0]).await.len(), before + 20);
    let writes = simulator.traffic().writes();
    assert!(
        writes
            .iter()
            .filter(|write| write.is("PUT", "/ports/"))
            .all(|write| write.header("if-match").starts_with("revision_number="))
    );
}
