//! Settings for single ports, and the annotations that upstream lacks.

use harness::{Value, ValueExt, eventually_eq, json};

use crate::stage::*;

#[tokio::test]
async fn each_port_has_its_own_listener_pool_and_monitor_settings() {
    let stage = Stage::new().await;
    let controller = stage.controller(&[]).await;
    let annotations = json!({
        "connection-limit": "100", "connection-limit.p443": "200", "proxy-protocol.443": "v2",
        "x-forwarded-port.80": "true", "x-forwarded-proto.80": "true", "enable-ingress-hostname": "true",
        "lb-method.443": "SOURCE_IP", "health-monitor-http-path.80": "/ready?deep=1",
    });
    let balancer = stage.expose("web", annotations, ports(&[80, 443])).await;
    let settings = async |port| {
        json!([
            fields(
                &balancer.listener(port).await,
                &["protocol", "connection_limit", "insert_headers"]
            ),
            fields(&balancer.pool(port).await, &["protocol", "lb_algorithm"]),
            fields(&balancer.monitor(port).await, &["type", "url_path"]),
        ])
    };
    let headers = json!({"X-Forwarded-Port": "true", "X-Forwarded-Proto": "true"});
    assert_eq!(
        settings(80).await,
        json!([["HTTP", 100, headers], ["HTTP", "ROUND_ROBIN"], ["HTTP", "/ready?deep=1"]])
    );
    assert_eq!(
        settings(443).await,
        json!([["TCP", 200, {}], ["PROXYV2", "SOURCE_IP"], [null, null]])
    );
    let address = balancer.public_address().await.unwrap();
    assert_eq!(stage.address("web").await.unwrap(), format!("{address}.nip.io"));

    controller.kill();
    stage
        .annotate(
            "web",
            json!({"x-forwarded-port.80": "false", "health-monitor-http-path.80": "/"}),
        )
        .await;
    let plan = stage.planned(&[]).await;
    assert!(
        plan.contains("insert_headers of the listener of 80/TCP") && !plan.contains("443/TCP"),
        "{plan}"
    );
    controller.restart();
    let edited = json!([["HTTP", 100, {"X-Forwarded-Proto": "true"}], ["HTTP", "ROUND_ROBIN"], ["HTTP", "/"]]);
    eventually_eq("the edits", edited, async || settings(80).await).await;
}

#[tokio::test]
async fn metrics_are_never_served_to_everyone_on_a_public_address() {
    let stage = Stage::new().await;
    let controller = stage.controller(&[]).await;
    let balancer =
        stage.expose("web", json!({INTERNAL: "true", "metrics-enable": "true"}), json!({})).await;
    assert_eq!(balancer.listening().await, set(["TCP:80", "PROMETHEUS:9100"]));

    stage.annotate("web", json!({INTERNAL: null})).await;
    stage.condition_saying("web", "InvalidConfiguration", "metrics-allow-cidrs").await;
    assert_eq!(balancer.public_address().await, None);

    controller.kill();
    stage
        .annotate("web", json!({"metrics-allow-cidrs": "192.0.2.0/28", "metrics-port": "9101"}))
        .await;
    assert!(stage.planned(&[]).await.contains("create the PROMETHEUS listener of 9101/TCP"));
    controller.restart();
    stage.ready("web").await;
    assert_eq!(balancer.listening().await, set(["TCP:80", "PROMETHEUS:9101"]));
    assert_eq!(balancer.listener(9101).await["allowed_cidrs"], json!(["192.0.2.0/28"]));
    assert!(balancer.public_address().await.is_some());

    stage.annotate("web", json!({"metrics-enable": null})).await;
    balancer.await_listening(&["TCP:80"]).await;
}

#[tokio::test]
async fn a_service_chooses_its_provider_and_the_addresses_of_its_nodes() {
    let stage = Stage::new().await;
    let (external, plain) = (&stage.servers[0], &stage.servers[1]);
    let addresses = json!([
        {"type": "InternalIP", "address": external.ipv4()}, {"type": "ExternalIP", "address": "192.0.2.7"},
    ]);
    stage.cluster.patch_node_status(&external.name, json!({ "addresses": addresses })).await;
    let _controller = stage.controller(&["lb-method = LEAST_CONNECTIONS"]).await;
    let annotations =
        json!({INTERNAL: "true", "lb-provider": "f5", "node-address-type": "ExternalIP"});
    stage.create("web", annotations, json!({})).await;
    stage.condition_saying("web", "InvalidConfiguration", "this cloud has").await;

    stage.annotate("web", json!({"lb-provider": "ovn"})).await;
    let balancer = stage.ready("web").await;
    assert_eq!(balancer.get().await.text("provider"), "ovn");
    let members: Vec<Value> = balancer.member_list(80).await;
    assert_eq!(set(members.iter().map(|it| it.text("address"))), set(["192.0.2.7", &plain.ipv4()]));

    stage.annotate("web", json!({"lb-provider": "amphora"})).await;
    stage.event_saying("web", "LoadBalancerSettingImmutable", "lb-provider is amphora").await;
}
