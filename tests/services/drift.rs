//! What people change by hand is put back, unless the Service is paused.

use futures::future::join_all;
use harness::{
    Request, ServiceExt, Value, ValueExt, consistently, eventually, eventually_eq, json,
};

use crate::stage::*;

#[tokio::test]
async fn parts_that_are_changed_or_removed_by_hand_are_repaired_with_an_event() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[FAST_RESYNC, "create-monitor = true"]).await;
    let balancer =
        stage.expose("web", json!({}), json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]})).await;
    let repaired = async |text| stage.event_saying("web", "RepairedLoadBalancer", text).await;
    let (pool, members) =
        (format!("pools/{}", balancer.pool(80).await.id()), balancer.member_list(80).await);

    let ip = balancer.floating_ip().await.unwrap();
    stage
        .cloud
        .neutron()
        .update(&format!("floatingips/{}", ip.id()), json!({"port_id": null}))
        .await;
    repaired("attach floating IP").await;
    assert_eq!(balancer.floating_ip().await.unwrap().id(), ip.id());

    let listener = format!("listeners/{}", balancer.listener(80).await.id());
    balancer.by_hand("PUT", &listener, json!({"listener": {"allowed_cidrs": ["0.0.0.0/0"]}})).await;
    repaired("set allowed_cidrs of the listener of 80/TCP").await;

    balancer
        .by_hand(
            "PUT",
            &format!("{pool}/members/{}", members[0].id()),
            json!({"member": {"weight": 0}}),
        )
        .await;
    repaired("(0 added, 0 removed)").await;
    assert!(balancer.member_list(80).await.iter().all(|member| member["weight"] == 1));
    balancer.by_hand("DELETE", &format!("{pool}/members/{}", members[1].id()), Value::Null).await;
    repaired("(1 added, 0 removed)").await;

    let monitor = format!("healthmonitors/{}", balancer.monitor(80).await.id());
    balancer.by_hand("PUT", &monitor, json!({"healthmonitor": {"delay": 60}})).await;
    repaired("of the monitor of 80/TCP").await;

    balancer.by_hand("DELETE", &pool, Value::Null).await;
    repaired("create the TCP pool of 80/TCP").await;
    assert_eq!(balancer.members(80).await, stage.members_on("web", &stage.servers).await);
    assert_eq!(balancer.monitor(80).await["delay"], 5);
}

#[tokio::test]
async fn many_services_are_checked_in_a_few_lists_that_miss_no_kind_of_change() {
    let (stage, _simulator) = Stage::simulated().await;
    let settings = [FAST_RESYNC, "create-monitor = true", "manage-security-groups = true"];
    let controller = stage.controller(&settings).await;
    // Four stay settled throughout, since fewer would get passes.
    let names = ["member", "listener", "monitor", "address", "rule", "gone", "port", "a", "b", "c"];
    let ranges = json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]});
    let balancers = join_all(names.map(|it| stage.expose(it, json!({}), ranges.clone()))).await;
    let [member, listener, monitor, address, _, gone, .., untouched] = &balancers[..] else {
        unreachable!()
    };
    // Only a round lists all security groups, and only a pass lists members.
    let round = eventually("three rounds without a pass", async || {
        let requests = controller.requests();
        let quiet = requests.rsplit(|it| it.uri.contains("/members")).next()?;
        let is_list =
            |it: &Request| it.uri.contains("/security-groups?") && !it.uri.contains("name=");
        let rounds = Vec::from_iter(quiet.split(is_list));
        (rounds.len() > 4).then(|| rounds[2].to_vec())
    })
    .await;
    assert!(round.len() < 10, "{round:#?}");
    let since = controller.requests().len();

    let pool = format!("pools/{}", member.pool(80).await.id());
    let path = format!("{pool}/members/{}", member.member_list(80).await[0].id());
    member.by_hand("PUT", &path, json!({"member": {"weight": 0}})).await;
    let path = format!("listeners/{}", listener.listener(80).await.id());
    listener.by_hand("PUT", &path, json!({"listener": {"allowed_cidrs": ["0.0.0.0/0"]}})).await;
    let path = format!("healthmonitors/{}", monitor.monitor(80).await.id());
    monitor.by_hand("PUT", &path, json!({"healthmonitor": {"delay": 60}})).await;
    gone.delete_by_hand().await;
    let neutron = stage.cloud.neutron();
    let path = format!("floatingips/{}", address.floating_ip().await.unwrap().id());
    neutron.update(&path, json!({"port_id": null})).await;
    let group_of = async |service: &str| {
        let uid = stage.cluster.service(service).await.metadata.uid.unwrap();
        neutron.list(&format!("security-groups?name=lb-sg-{uid}-default-{service}")).await.remove(0)
    };
    let group = group_of("rule").await;
    let rule = group.items("security_group_rules").iter().find(|it| it["direction"] == "ingress");
    neutron.delete(&format!("security-group-rules/{}", rule.unwrap().id())).await;
    for service in &names[..5] {
        stage.cluster.await_event("Service", service, "RepairedLoadBalancer").await;
    }
    let pool = untouched.pool(80).await;
    stage.event_saying("gone", "RepairedLoadBalancer", "create load balancer").await;

    let (port, group) = (format!("ports/{}", stage.servers[0].port()), group_of("port").await);
    let mut groups = neutron.get(&port).await.items("security_groups").to_vec();
    groups.retain(|it| *it != group["id"]);
    neutron.update(&port, json!({"security_groups": groups})).await;
    stage.cluster.await_event("Service", "port", "RepairedLoadBalancer").await;
    // The others have needed no pass, although they have the same ports.
    let requests = controller.requests().split_off(since);
    assert!(!requests.iter().any(|it| it.uri.contains(pool.id())), "{requests:#?}");

    // The rounds also put back a health condition that someone has removed.
    let mut conditions = stage.cluster.service("a").await.status.unwrap().conditions.unwrap();
    conditions.retain(|it| it.type_ != "LoadBalancerHealthy");
    stage.cluster.patch_service_status("a", json!({"conditions": conditions})).await;
    eventually("the health condition", async || {
        stage.cluster.service("a").await.condition("LoadBalancerHealthy").is_some()
    })
    .await;
}

#[tokio::test]
async fn a_load_balancer_deleted_by_hand_is_made_again_with_the_same_address() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN, FAST_RESYNC]).await;
    for (service, internal) in [("public", "false"), ("internal", "true")] {
        let first = stage.expose(service, json!({INTERNAL: internal}), json!({})).await;
        let address = stage.address(service).await;

        first.delete_by_hand().await;
        stage.event_saying(service, "RepairedLoadBalancer", "create load balancer").await;
        let second = stage.ready(service).await;
        assert_ne!(second.id, first.id);
        assert_eq!(second.public_address().await.or(Some(second.vip().await)), address);
        assert_eq!(stage.address(service).await, address);
    }
    assert_eq!(stage.allocated().await.len(), 1);
}

#[tokio::test]
async fn an_address_moved_to_another_port_by_hand_is_neither_taken_back_nor_released() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let neutron = stage.cloud.neutron();
    let port = neutron.create("ports", json!({"network_id": stage.cloud.network("private")})).await;
    let ip = format!("floatingips/{}", balancer.floating_ip().await.unwrap().id());

    neutron.update(&ip, json!({"port_id": port.id()})).await;
    stage.condition_saying("web", "AddressUnavailable", "moved to another port").await;
    stage.delete("web").await;
    assert_eq!(neutron.get(&ip).await["port_id"], port["id"]);
}

#[tokio::test]
async fn a_paused_service_is_not_repaired_changed_or_deleted() {
    let stage = Stage::new().await;
    let controller = stage.controller(&[OVN, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    stage.annotate("web", json!({"paused": "true"})).await;
    stage.condition("web", "Paused").await;
    let writes = controller.cloud_writes().len();

    let ip = format!("floatingips/{}", balancer.floating_ip().await.unwrap().id());
    stage.cloud.neutron().update(&ip, json!({"port_id": null})).await;
    stage.edit("web", ports(&[81])).await;
    stage.cluster.delete_node(&stage.servers[0].name).await;
    stage.cluster.delete_service("web").await;
    consistently("no write", std::time::Duration::from_secs(5), async || {
        controller.cloud_writes().len() == writes
    })
    .await;

    stage.annotate("web", json!({"paused": "false"})).await;
    stage.cluster.await_service_gone("web").await;
    assert!(!balancer.exists().await && stage.allocated().await.is_empty());
}

#[tokio::test]
async fn a_resync_period_of_zero_leaves_drift_until_the_service_changes() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&["resync-period = 0"]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    balancer
        .by_hand("DELETE", &format!("listeners/{}", balancer.listener(80).await.id()), Value::Null)
        .await;
    let requests = controller.requests().len();
    consistently("no request", std::time::Duration::from_secs(3), async || {
        controller.requests().len() == requests
    })
    .await;

    stage.annotate("web", json!({"connection-limit": "5"})).await;
    eventually("the members", async || balancer.members(80).await.len() == 2).await;
    eventually_eq("the old pool to go", 1, async || balancer.pools().await.len()).await;
}
