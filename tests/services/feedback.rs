//! What `kubectl describe service` tells the Service's owner.

use std::time::Duration;

use harness::{Lab, consistently, json};
use simulated_cloud::Service;

use crate::stage::*;

#[tokio::test]
async fn every_mistake_is_named_at_once_and_not_retried_in_a_tight_loop() {
    let stage = Stage::new().await;
    let controller = stage.controller(&[]).await;
    let mistakes = json!({"connection-limit": "many", "lb-method": "FASTEST", "proxy-protocl": "true", "listener-tags": "kube_service_x"});
    stage.create("web", mistakes, json!({})).await;
    stage.condition("web", "InvalidConfiguration").await;
    stage.event("web", "LoadBalancerUnknownAnnotation").await;

    let mut kubectl = std::process::Command::new(Lab::get().program("kubectl"));
    kubectl
        .arg("--kubeconfig")
        .arg(stage.cluster.admin_kubeconfig())
        .arg("--cache-dir")
        .arg(controller.path("cache"));
    let described =
        String::from_utf8(kubectl.args(["describe", "service", "web"]).output().unwrap().stdout)
            .unwrap();
    for expected in [
        "connection-limit is \"many\"; it takes a number of connections, or -1",
        "lb-method is \"FASTEST\"; it takes ROUND_ROBIN, LEAST_CONNECTIONS",
        "proxy-protocl is unknown and has no effect; the nearest is loadbalancer.openstack.org/proxy-protocol",
        "listener-tags is \"kube_service_x\"",
    ] {
        assert!(described.contains(expected), "{expected:?} is not in:\n{described}");
    }
    let passes =
        || controller.requests().iter().filter(|request| request.uri.contains("tags-any")).count();
    // A slow machine may have got this far only after several retries.
    let before = passes().max(1);
    consistently("few retries", Duration::from_secs(4), async || passes() <= before + 2).await;
    assert!(controller.cloud_writes().is_empty());
}

#[tokio::test]
async fn an_unreadable_setting_is_left_as_it_is_while_members_and_deletion_go_on() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[]).await;
    let ranges = "service.beta.kubernetes.io/load-balancer-source-ranges";
    let balancer = stage
        .expose("web", json!({ranges: "192.0.2.0/24", "connection-limit": "7"}), json!({}))
        .await;

    stage.annotate("web", json!({"connection-limit": "seven", "keep-floatingip": "yse"})).await;
    stage.cluster.delete_node(&stage.servers[0].name).await;
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    assert_eq!(balancer.listener(80).await["connection_limit"], 7);

    let address = balancer.public_address().await.unwrap();
    stage.delete("web").await;
    assert!(!balancer.exists().await);
    assert!(stage.floating_ip(&address).await.is_some(), "a doubtful keep-floatingip keeps");
}

#[tokio::test]
async fn the_clouds_own_refusal_is_shown_with_its_request_id() {
    let stage = Stage::lab().await;
    let controller = stage.controller(&[]).await;
    stage
        .create("web", json!({"flavor-id": "00000000-0000-4000-8000-000000000000"}), json!({}))
        .await;
    let message = stage.event("web", "SyncLoadBalancerFailed").await;
    assert!(
        message.contains("cannot create load balancer")
            && message.contains("flavor")
            && message.contains("req-"),
        "{message}"
    );
    // Each retry has a request ID of its own.
    let shown = stage.condition("web", "CloudRefused").await;
    assert_eq!(shown.split("req-").next(), message.split("req-").next());
    stage.event_saying("web", "SyncLoadBalancerFailed", &shown).await;
    let attempts = controller.cloud_writes().len();
    consistently("no fast retry", Duration::from_secs(3), async || {
        controller.cloud_writes().len() <= attempts + 1
    })
    .await;
}

#[tokio::test]
async fn a_pending_load_balancer_is_a_wait_and_other_services_go_on() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.provisioning_paused = true);
    let _controller = stage.builder(&[]).flag("--concurrent-service-syncs=1").start().await;
    stage.create("slow", json!({}), json!({})).await;
    stage.condition_saying("slow", "Provisioning", "PENDING_CREATE").await;
    simulator.configure(|settings| settings.provisioning_paused = false);
    let slow = stage.ready("slow").await;

    simulator.hold_load_balancer(&slow.id);
    stage.edit("slow", ports(&[81])).await;
    stage.expose("other", json!({}), json!({})).await;
    simulator.release_load_balancer(&slow.id);
    slow.await_listening(&["TCP:81"]).await;
    let events = stage.cluster.events("Service", "slow").await;
    assert!(events.iter().all(|event| event.type_.as_deref() == Some("Normal")), "{events:?}");
}

#[tokio::test]
async fn without_octavia_nodes_work_and_services_wait_for_it_to_appear() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| _ = settings.hidden_services.insert(Service::Octavia));
    let _controller = stage.builder(&[]).routes().flag("--controllers=*").start().await;
    let server = harness::Server::from(simulator.add_server("late"));
    stage.cluster.join_with(&server, harness::pod_cidrs(0)).await;
    stage.create("web", json!({}), json!({})).await;

    stage.cluster.await_initialized("late").await;
    let router = format!("routers/{}", stage.cloud.router());
    harness::eventually("routes", async || {
        stage.cloud.neutron().get(&router).await["routes"] != json!([])
    })
    .await;
    stage
        .event_saying("web", "SyncLoadBalancerFailed", "the catalog has no load-balancer endpoint")
        .await;
    assert_eq!(stage.cluster.service("web").await.metadata.finalizers, None);

    simulator.configure(|settings| settings.hidden_services.clear());
    stage.ready("web").await;
}
