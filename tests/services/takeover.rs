//! Swapping upstream's controller for ours.

use harness::{ValueExt, consistently, eventually, json};
use simulated_cloud::Kind;

use crate::{stage::*, upstream::Upstream};

async fn is_marked(balancer: &Balancer) -> bool {
    balancer.tags().await.iter().any(|tag| tag.starts_with("kube_owner_uid_"))
}

#[tokio::test]
async fn each_of_upstreams_load_balancers_is_adopted_with_one_write_and_keeps_its_address() {
    let stage = Stage::lab().await;
    let monitored = json!({"enable-health-monitor": "true"});
    let mixed =
        json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 53, "protocol": "UDP"}]});
    stage.create("plain", monitored.clone(), mixed).await;
    stage
        .create(
            "http",
            json!({"x-forwarded-for": "true", INTERNAL: "true"}),
            json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]}),
        )
        .await;
    stage.create("ovn", monitored, json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]})).await;
    let http = json!({"protocol": "HTTP", "insert_headers": {"X-Forwarded-For": "true"}, "allowed_cidrs": ["192.0.2.0/24"], "default_pool": {"protocol": "HTTP"}});
    let balancers = [
        Upstream { monitor: true, ..Upstream::default() }.serve(&stage, "plain").await,
        Upstream { internal: true, listener: Some(http), ..Upstream::default() }
            .serve(&stage, "http")
            .await,
        Upstream { ovn: true, monitor: true, ..Upstream::default() }.serve(&stage, "ovn").await,
    ];
    stage.create("guest", json!({}), ports(&[81])).await;
    Upstream::default().share(&stage, "guest", &balancers[0]).await;
    // Upstream never corrects the index in a name, and neither do we.
    let reordered: Vec<_> = stage
        .cluster
        .service("plain")
        .await
        .spec
        .unwrap()
        .ports
        .unwrap()
        .into_iter()
        .rev()
        .collect();
    stage.edit("plain", json!({ "ports": reordered })).await;
    let services = ["plain", "http", "ovn", "guest"];
    let addresses =
        async || futures::future::join_all(services.map(|service| stage.address(service))).await;
    let before = addresses().await;

    let controller = stage.controller(&[FAST_RESYNC, "ignore-source-ranges = true"]).await;
    for service in services {
        stage.event_saying(service, "EnsuredLoadBalancer", "adopt load balancer").await;
    }
    resynced(&controller).await;
    let mut written: Vec<_> = controller
        .cloud_changes()
        .iter()
        .map(|write| format!("{} {}", write.method, write.uri))
        .collect();
    let mut expected =
        [0, 0, 1, 2].map(|index| format!("PUT /v2.0/lbaas/{}", balancers[index].path()));
    written.sort();
    expected.sort();
    assert_eq!(written, expected);
    assert_eq!(addresses().await, before);
    let sharers =
        balancers[0].tags().await.into_iter().filter(|tag| tag.starts_with("kube_service_"));
    assert_eq!(
        set(sharers),
        set([stage.name_of("plain"), stage.name_of("guest")]),
        "upstream counts these"
    );
    stage.event("ovn", "LoadBalancerSourceRangesIgnored").await;
    stage.ready("ovn").await;
}

#[tokio::test]
async fn settings_that_upstream_ignored_are_only_reported_until_they_are_edited() {
    let stage = Stage::new().await;
    let (wanted, other) = (stage.spare_address().await, stage.spare_address().await);
    stage.create("web", json!({"proxy-protocol": "True"}), json!({"loadBalancerIP": wanted})).await;
    let web = Upstream::default().serve(&stage, "web").await;
    let before = web.public_address().await;

    let controller = stage.controller(&[FAST_RESYNC]).await;
    stage.event_saying("web", "LoadBalancerSettingHeld", "spec.loadBalancerIP").await;
    stage.event_saying("web", "LoadBalancerSettingHeld", "replace the pool").await;
    eventually("the adoption", async || is_marked(&web).await).await;
    controller.restart();
    resynced(&controller).await;
    assert_eq!(controller.cloud_changes().len(), 1);
    assert_eq!(web.public_address().await, before);

    stage.edit("web", json!({"loadBalancerIP": other})).await;
    stage.await_address("web", &other).await;
    assert_eq!(web.pool(80).await.text("protocol"), "TCP");
    assert!(stage.allocated().await.is_empty());
}

#[tokio::test]
async fn a_legacy_load_balancer_is_found_and_deleted() {
    let stage = Stage::new().await;
    stage.create("web", json!({INTERNAL: "true"}), json!({})).await;
    let uid = stage.cluster.service("web").await.metadata.uid.unwrap();
    let name = format!("a{}", uid.replace('-', ""))[..32].to_owned();
    let legacy = Upstream { ovn: true, name: Some(name.clone()), ..Upstream::default() }
        .build(&stage, "web")
        .await;
    let _controller = stage.controller(&[]).await;

    assert_eq!(stage.ready("web").await.id, legacy.id);
    assert_eq!(legacy.get().await.text("name"), name);
    stage.delete("web").await;
    assert!(!legacy.exists().await);
}

#[tokio::test]
async fn a_service_deleted_during_the_swap_is_cleaned_up() {
    let stage = Stage::new().await;
    stage.create("web", json!({}), json!({})).await;
    let balancer = Upstream { ovn: true, ..Upstream::default() }.serve(&stage, "web").await;
    stage.edit("web", json!({"type": "ClusterIP"})).await;

    let _controller = stage.controller(&[]).await;
    stage.event("web", "DeletedLoadBalancer").await;
    assert!(!balancer.exists().await && stage.allocated().await.is_empty());
    assert_eq!(stage.cluster.service("web").await.metadata.annotations, None);
}

#[tokio::test]
async fn adoptions_go_one_at_a_time_and_stop_at_the_first_error() {
    let (stage, simulator) = Stage::simulated().await;
    let services = ["a", "b", "c"];
    for service in services {
        stage.create(service, json!({}), json!({})).await;
        Upstream::default().serve(&stage, service).await;
    }
    simulator.configure(|settings| settings.provisioning_paused = true);
    let controller = stage.controller(&[FAST_RESYNC]).await;
    let first = eventually("the first adoption", async || controller.cloud_writes().pop()).await;
    consistently("one at a time", std::time::Duration::from_secs(3), async || {
        controller.cloud_writes().len() == 1
    })
    .await;

    let failed = first.uri.rsplit('/').next().unwrap();
    simulator.fail_load_balancer(failed);
    simulator.configure(|settings| settings.provisioning_paused = false);
    controller.restart();
    let mut others = Vec::new();
    for service in services {
        if stage.annotation(service, "load-balancer-id").await.unwrap() != failed {
            stage.event_saying(service, "LoadBalancerAdoptionHalted", failed).await;
            others.push(stage.ready(service).await);
        }
    }
    assert_eq!(controller.cloud_writes().len(), 1);

    stage.cluster.delete_node(&stage.servers[0].name).await;
    eventually("members to follow meanwhile", async || others[0].members(80).await.len() == 1)
        .await;
    simulator.delete_load_balancer(failed);
    eventually("the other adoptions", async || {
        is_marked(&others[0]).await && is_marked(&others[1]).await
    })
    .await;
}

#[tokio::test]
async fn a_service_that_is_held_up_before_its_adoption_gives_up_its_turn() {
    let (stage, simulator) = Stage::simulated().await;
    let mut balancers = Vec::new();
    for service in ["a", "b", "c"] {
        stage.create(service, json!({}), json!({})).await;
        balancers.push(Upstream::default().serve(&stage, service).await);
        stage.annotate(service, json!({"paused": "true"})).await;
    }
    simulator.configure(|settings| settings.provisioning_paused = true);
    let controller = stage.controller(&[]).await;
    let resume = async |service| stage.annotate(service, json!({"paused": null})).await;
    resume("a").await;
    eventually("the first adoption", async || controller.cloud_writes().pop()).await;
    for service in ["b", "c"] {
        resume(service).await;
        stage.ready(service).await;
    }

    let stuck = json!({"provisioning_status": "PENDING_UPDATE"});
    simulator.overwrite(Kind::LoadBalancer, &balancers[1].id, stuck);
    simulator.configure(|settings| settings.provisioning_paused = false);

    eventually("the last adoption", async || is_marked(&balancers[2]).await).await;
    assert!(!is_marked(&balancers[1]).await);
}
