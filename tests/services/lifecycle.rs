//! A Service's load balancer from creation to clean-up.

use harness::{Permission, ServiceExt, ValueExt, eventually, json};

use crate::stage::*;

#[tokio::test]
async fn a_service_gets_a_load_balancer_follows_its_ports_and_leaves_nothing_behind() {
    let stage = Stage::lab().await;
    let controller = stage.builder(&[]).allow(Permission::READ_NAMESPACES).start().await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    let (name, cluster) = (stage.name_of("web"), stage.cluster.name());
    let service = stage.cluster.service("web").await;
    let (made, ip) = (balancer.get().await, balancer.floating_ip().await.unwrap());
    assert_eq!(made.text("name"), name);
    assert_eq!(
        made.text("description"),
        format!("Kubernetes external service default/web from cluster {cluster}")
    );
    let marks = [
        format!("kube_owner_uid_{}", service.metadata.uid.as_ref().unwrap()),
        format!("kube_cluster_id_{}", stage.cluster.uid().await),
    ];
    assert_eq!(balancer.tags().await, set(marks.iter().chain([&name])));
    assert_eq!(
        ip.text("description"),
        format!("Floating IP for Kubernetes external service default/web from cluster {cluster}")
    );
    assert_eq!(service.address(), Some(ip.text("floating_ip_address")));
    assert_eq!(service.annotation(&key("load-balancer-address")), service.address());
    assert_eq!(balancer.listener(80).await.text("name"), format!("listener_0_{name}"));
    assert_eq!(balancer.pool(80).await.text("name"), format!("pool_0_{name}"));
    assert_eq!(balancer.members(80).await, stage.members_on("web", &stage.servers).await);
    assert_eq!(controller.cloud_changes().len(), 2, "one populated create and one floating IP");

    stage.edit("web", json!({"ports": [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "tls", "port": 443}]})).await;
    balancer.await_listening(&["UDP:53", "TCP:443"]).await;
    assert_eq!(balancer.members(443).await.len(), 2);
    assert_eq!(balancer.pools().await.len(), 2);

    stage.delete("web").await;
    assert!(!balancer.exists().await);
    assert_eq!(stage.allocated().await, set::<&str>([]));
    assert!(
        stage.cloud.neutron().find(&format!("ports/{}", made.text("vip_port_id"))).await.is_none()
    );
    stage.event("web", "DeletedLoadBalancer").await;
    let mut reasons = set(stage.cluster.event_reasons("Service", "web").await);
    // Whether a wait is long enough to be reported depends on the cloud's speed.
    reasons.remove("WaitingForLoadBalancer");
    assert_eq!(
        reasons,
        set([
            "EnsuringLoadBalancer",
            "EnsuredLoadBalancer",
            "DeletingLoadBalancer",
            "DeletedLoadBalancer"
        ])
    );
}

#[tokio::test]
async fn a_service_that_changes_type_and_back_gets_a_new_load_balancer() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN]).await;
    let first = stage.expose("web", json!({}), json!({})).await;

    stage.edit("web", json!({"type": "ClusterIP"})).await;
    eventually("the finalizer to go", async || {
        stage.cluster.service("web").await.metadata.finalizers.is_none()
    })
    .await;
    let service = stage.cluster.service("web").await;
    assert_eq!(service.metadata.annotations, None);
    assert_eq!(service.condition("LoadBalancerReady"), None);
    assert!(!first.exists().await);
    assert!(stage.allocated().await.is_empty());

    stage.edit("web", json!({"type": "LoadBalancer"})).await;
    assert_ne!(stage.ready("web").await.id, first.id);
}

#[tokio::test]
async fn a_converged_service_costs_no_write_and_no_event_on_either_provider() {
    let stage = Stage::new().await;
    let settings = [FAST_RESYNC, "create-monitor = true", "manage-security-groups = true"];
    let spec = json!({"sessionAffinity": "ClientIP", "externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["192.0.2.0/24"]});
    for (service, provider) in [("on-amphora", "lb-provider = amphora"), ("on-ovn", OVN)] {
        let controller = stage.builder(&settings).config(provider).start().await;
        stage.expose(service, json!({"misspelt": "gets a warning, once"}), spec.clone()).await;
        stage.event(service, "EnsuredLoadBalancer").await;
        // The first pass's other events may still be on their way.
        stage.event(service, "LoadBalancerUnknownAnnotation").await;
        let cloud_writes = controller.cloud_writes().len();
        resynced(&controller).await;
        let before = (cloud_writes, stage.cluster.writes().len());

        resynced(&controller).await;
        controller.restart();
        resynced(&controller).await;
        assert_eq!((controller.cloud_writes().len(), stage.cluster.writes().len()), before);
        stage.delete(service).await;
    }
}

#[tokio::test]
async fn serial_mode_and_deletion_without_cascade_go_one_part_at_a_time() {
    let stage = Stage::new().await;
    let settings = [
        "provider-requires-serial-api-calls = true",
        "cascade-delete = false",
        "create-monitor = true",
    ];
    let controller = stage.controller(&settings).await;
    let spec = json!({"externalTrafficPolicy": "Local", "ipFamilies": ["IPv6"]});
    let balancer = stage.expose("web", json!({}), spec).await;

    let (node_port, service) = (stage.node_port("web").await, stage.cluster.service("web").await);
    let members = balancer.member_list(80).await;
    let expected = stage
        .servers
        .iter()
        .map(|server| format!("member_{}_{}_{node_port}", server.name, server.ipv6()));
    assert_eq!(set(members.iter().map(|member| member.text("name"))), set(expected));
    for member in members {
        assert_eq!(member.text("subnet_id"), stage.cloud.subnet("private-v6"));
        assert_eq!(
            member["monitor_port"],
            json!(service.spec.as_ref().unwrap().health_check_node_port)
        );
    }

    stage.delete("web").await;
    assert!(!balancer.exists().await);
    let writes: Vec<_> = controller
        .cloud_changes()
        .iter()
        .map(|write| format!("{} {}", write.method, write.uri.split('/').nth(3).unwrap()))
        .collect();
    assert_eq!(
        writes,
        [
            "POST loadbalancers",
            "POST listeners",
            "POST pools",
            "POST pools",
            "POST pools",
            "POST healthmonitors",
            "DELETE healthmonitors",
            "DELETE pools",
            "DELETE listeners",
            "DELETE loadbalancers",
        ]
    );
    assert!(controller.cloud_writes().iter().all(|write| !write.uri.contains("cascade")));
}

#[tokio::test]
async fn without_a_load_balancer_section_only_services_with_the_finalizer_are_served() {
    let stage = Stage::new().await;
    stage.create("old", json!({}), json!({})).await;
    let old =
        crate::upstream::Upstream { ovn: true, ..Default::default() }.serve(&stage, "old").await;
    let _controller = stage.bare_builder().start().await;

    stage.create("new", json!({}), json!({})).await;
    assert!(stage.event("new", "LoadBalancerNotConfigured").await.contains("[LoadBalancer]"));
    stage.ready("old").await;
    // As after `kubectl replace`.
    let path = "/api/v1/namespaces/default/services/old";
    eventually("the finalizer to be dropped", async || {
        let mut service = json!(stage.cluster.service("old").await);
        service["metadata"]["finalizers"] = json!([]);
        service["spec"]["ports"][0]["port"] = json!(81);
        stage.cluster.send("PUT", path, service).await
    })
    .await;
    old.await_listening(&["TCP:81"]).await;
    stage.delete("old").await;
    assert!(!old.exists().await);
    assert_eq!(stage.cluster.service("new").await.metadata.finalizers, None);
    assert_eq!(stage.cluster.event_reasons("Service", "new").await, ["LoadBalancerNotConfigured"]);
}

#[tokio::test]
async fn services_of_another_class_are_left_alone_and_so_are_all_when_disabled() {
    let stage = Stage::new().await;
    stage.create("classy", json!({}), json!({"loadBalancerClass": "example.com/other"})).await;
    stage.create("plain", json!({"paused": "true"}), json!({})).await;

    let disabled = stage.builder(&["enabled = false"]).flag("--controllers=*").start().await;
    let server = &stage.cloud.shared_servers(3).await[2];
    stage.cluster.join(server).await;
    stage.cluster.await_initialized(&server.name).await;
    assert!(stage.cluster.api_calls().iter().all(|call| !format!("{call:?}").contains("services")));
    drop(disabled);

    let _controller = stage.controller(&[]).await;
    stage.condition("plain", "Paused").await;
    let classy = stage.cluster.service("classy").await;
    assert_eq!((classy.condition("LoadBalancerReady"), &classy.metadata.finalizers), (None, &None));
}
