//! Floating IPs: which one a Service gets, and what becomes of it.

use harness::{Cloud, Cluster, ValueExt, eventually, json};

use crate::stage::*;

#[tokio::test]
async fn a_free_floating_ip_in_load_balancer_ip_is_used_and_survives_the_service() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN]).await;
    let address = stage.spare_address().await;

    let balancer = stage.expose("web", json!({}), json!({"loadBalancerIP": address})).await;
    assert_eq!(balancer.public_address().await.as_ref(), Some(&address));
    assert_eq!(stage.address("web").await.as_ref(), Some(&address));
    assert!(stage.allocated().await.is_empty());

    stage.delete("web").await;
    assert!(stage.floating_ip(&address).await.unwrap()["port_id"].is_null());
}

#[tokio::test]
async fn an_address_in_use_is_not_taken_and_a_kept_one_outlives_its_next_user() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN]).await;
    let first = stage.expose("first", json!({"keep-floatingip": "true"}), json!({})).await;
    let address = first.public_address().await.unwrap();

    stage.create("second", json!({}), json!({"loadBalancerIP": address})).await;
    stage
        .event_saying(
            "second",
            "SyncLoadBalancerFailed",
            &format!("floating IP {address} is in use"),
        )
        .await;
    stage.condition("second", "AddressUnavailable").await;
    assert_eq!(first.public_address().await.as_ref(), Some(&address));
    assert_eq!(stage.allocated().await, set([&address]));

    stage.delete("first").await;
    stage.await_address("second", &address).await;
    stage.delete("second").await;
    assert_eq!(stage.floating_ip(&address).await.unwrap().text("description"), "");
}

#[tokio::test]
async fn an_address_that_upstream_kept_stays_even_if_it_names_the_service() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN]).await;
    let description = format!(
        "Floating IP for Kubernetes external service default/web from cluster {}",
        stage.cluster.name()
    );
    let kept = stage.cloud.create_floating_ip(json!({ "description": description })).await;

    stage.expose("web", json!({}), json!({"loadBalancerIP": kept["floating_ip_address"]})).await;
    stage.delete("web").await;
    assert!(stage.floating_ip(kept.text("floating_ip_address")).await.is_some());
}

#[tokio::test]
async fn editing_load_balancer_ip_moves_the_address_and_releases_only_ours() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN]).await;
    let (second, third) = (stage.spare_address().await, stage.spare_address().await);
    let balancer = stage.expose("web", json!({}), json!({})).await;

    stage.edit("web", json!({"loadBalancerIP": second})).await;
    stage.await_address("web", &second).await;
    assert!(stage.allocated().await.is_empty());

    stage.edit("web", json!({"loadBalancerIP": third})).await;
    stage.await_address("web", &third).await;
    assert!(stage.floating_ip(&second).await.unwrap()["port_id"].is_null());

    // Only an administrator may ask for a particular address, so this one can't be had.
    stage.edit("web", json!({"loadBalancerIP": "192.0.2.77"})).await;
    assert!(
        stage
            .condition("web", "CloudRefused")
            .await
            .contains("cannot allocate floating IP 192.0.2.77")
    );
    assert_eq!(balancer.public_address().await, Some(third));
}

#[tokio::test]
async fn an_unknown_address_is_requested_where_the_cloud_allows_and_released_in_the_end() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.anyone_may_choose_floating_ips = true);
    let _controller = stage.controller(&[]).await;

    stage.expose("web", json!({}), json!({"loadBalancerIP": "203.0.113.77"})).await;
    stage.edit("web", json!({"loadBalancerIP": "203.0.113.78"})).await;
    stage.await_address("web", "203.0.113.78").await;
    assert_eq!(stage.allocated().await, set(["203.0.113.78"]));
    stage.delete("web").await;
    assert!(stage.floating_ip("203.0.113.78").await.is_none());
}

#[tokio::test]
async fn a_service_switches_between_internal_and_public_and_a_typo_exposes_nothing() {
    let stage = Stage::new().await;
    let controller = stage.controller(&[OVN]).await;
    stage.create("web", json!({INTERNAL: "ture"}), json!({})).await;
    stage
        .event_saying(
            "web",
            "SyncLoadBalancerFailed",
            &format!("{INTERNAL} is \"ture\"; it takes true or false"),
        )
        .await;
    assert!(controller.cloud_writes().is_empty());

    stage.annotate("web", json!({INTERNAL: "True"})).await;
    let balancer = stage.ready("web").await;
    let vip = balancer.vip().await;
    assert_eq!(stage.address("web").await.as_ref(), Some(&vip));

    stage.annotate("web", json!({INTERNAL: "flase"})).await;
    stage.condition("web", "InvalidConfiguration").await;
    assert_eq!(balancer.public_address().await, None);

    stage.annotate("web", json!({INTERNAL: "false"})).await;
    let public = eventually("a floating IP", async || balancer.public_address().await).await;
    stage.await_address("web", &public).await;

    stage.annotate("web", json!({INTERNAL: " yes "})).await;
    stage.await_address("web", &vip).await;
    assert!(stage.allocated().await.is_empty());
}

#[tokio::test]
async fn internal_lb_in_cloud_conf_overrules_the_service() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN, "internal-lb = true"]).await;
    let balancer = stage.expose("web", json!({INTERNAL: "false"}), json!({})).await;
    assert_eq!(stage.address("web").await, Some(balancer.vip().await));
    assert!(stage.event("web", "LoadBalancerForcedInternal").await.contains("internal-lb"));
}

#[tokio::test]
async fn a_used_up_quota_is_named_and_retries_leak_nothing() {
    let cloud = Cloud::lab().await.new_project().await;
    let server = cloud.boot(&harness::unique("node")).await;
    let stage = Stage::with(Cluster::lease().await, cloud, vec![server]).await;
    let _controller = stage.controller(&[OVN]).await;
    let ports = async || stage.cloud.neutron().list("ports").await.len();
    let before = ports().await;
    // An edit ends the wait between retries.
    let retry =
        async |n: u32| stage.annotate("web", json!({"connection-limit": n.to_string()})).await;

    stage.cloud.set_load_balancer_quota(json!({"loadbalancer": 0})).await;
    stage.cloud.set_network_quota(json!({"floatingip": 0, "port": before})).await;
    stage.create("web", json!({}), json!({})).await;
    stage.condition_saying("web", "QuotaExceeded", "Load Balancer").await;

    stage.cloud.set_load_balancer_quota(json!({"loadbalancer": 5})).await;
    retry(1).await;
    stage.event_saying("web", "SyncLoadBalancerFailed", "['port']").await;
    assert_eq!(ports().await, before);

    stage.cloud.set_network_quota(json!({"port": -1})).await;
    retry(2).await;
    let message = stage.condition_saying("web", "QuotaExceeded", "floatingip").await;
    assert!(message.contains("req-"), "{message}");

    stage.cloud.set_network_quota(json!({"floatingip": 5})).await;
    retry(3).await;
    stage.ready("web").await;
    assert_eq!((stage.named("web").await.len(), stage.allocated().await.len()), (1, 1));
    let vips = stage
        .cloud
        .neutron()
        .list("ports")
        .await
        .into_iter()
        .filter(|port| port.text("name").starts_with("ovn-lb-vip"));
    assert_eq!(vips.count(), 1);
}
