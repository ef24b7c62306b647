use super::*;

const BLOCKED: &str = "PodTrafficBlocked";

async fn group_of(cloud: &Cloud, server: &Server) -> String {
    let port = cloud.neutron().get(&format!("ports/{}", server.port())).await;
    port["security_groups"][0].as_str().unwrap().to_owned()
}

async fn admit(cloud: &Cloud, group: &str, fields: Value) {
    let rule = json!({"security_group_id": group, "direction": "ingress"});
    cloud.neutron().create("security-group-rules", harness::merged(rule, fields)).await;
}

/// What `check` finds of pod traffic.
async fn checked(controller: &Controller) -> Value {
    let report = controller.run(&["check", "--output=json"]).await.json();
    report.items("checks").iter().find(|check| check["name"] == "pod traffic").unwrap().clone()
}

#[tokio::test]
async fn on_ovn_the_default_group_fails_check_and_the_node_is_told_the_rule_to_add() {
    let cloud = Cloud::lab().await.new_project().await;
    let cluster = Cluster::lease().await;
    let server = machine(&cloud, "worker").await;
    cluster.join_initialized_with(&server, ipv4_range(1)).await;
    let controller = controller(&cluster, &cloud).start().await;
    let (range, _) = harness::POD_CIDRS.split_once(',').unwrap();
    let group = group_of(&cloud, &server).await;
    let rule = format!("--ethertype IPv4 --protocol any --remote-ip {range} {group}");

    let message = cluster.await_event("Node", "worker", BLOCKED).await;
    assert!(message.contains(&rule), "{message}");
    await_routed(&cluster, "worker").await;
    let finding = checked(&controller).await;
    assert!(finding["status"] == "failed" && finding.text("remedy").contains(&rule), "{finding}");

    admit(&cloud, &group, json!({"remote_ip_prefix": range})).await;
    assert_eq!(checked(&controller).await["status"], "ok");
}

#[tokio::test]
async fn a_remote_group_admits_pods_unless_the_network_is_ovns() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    let group = group_of(&cloud, &server).await;
    let rules =
        cloud.neutron().list(&format!("security-group-rules?security_group_id={group}")).await;
    assert!(rules.iter().any(|rule| rule["remote_group_id"] == group), "{rules:?}");
    cluster.join_initialized_with(&server, ipv4_range(1)).await;
    let controller = controller(&cluster, &cloud).flag(FAST_RESYNC).start().await;
    await_passes(&controller, 2).await;
    assert_eq!(checked(&controller).await["status"], "ok");
    assert_eq!(cluster.event_reasons("Node", "worker").await, [""; 0]);

    let network = cloud.network("private");
    let port = json!({"network_id": network, "device_id": format!("ovnmeta-{network}")});
    cloud.neutron().create("ports", port).await;
    assert_eq!(checked(&controller).await["status"], "failed");
}

#[tokio::test]
async fn groups_that_cannot_be_read_are_not_reported() {
    let (cluster, cloud, simulator) = simulated().await;
    let refuse = |it: &simulated_cloud::Request| it.is("GET", "/security-groups");
    simulator.traffic().inject(move |request| refuse(request).then(|| Fault::html(404)));
    cluster.join_initialized_with(&simulator.add_server("worker").into(), pod_cidrs(1)).await;
    let controller = controller(&cluster, &cloud).flag(FAST_RESYNC).start().await;

    await_routed(&cluster, "worker").await;
    controller.await_log("cannot read the nodes' security groups").await;
    assert_eq!(checked(&controller).await["status"], "skipped");
    assert_eq!(cluster.event_reasons("Node", "worker").await, [""; 0]);
}
