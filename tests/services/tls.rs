//! TLS from Kubernetes Secrets.

use harness::{KeyPair, Permission, Value, ValueExt, eventually, eventually_eq, json};
use simulated_cloud::{Fault, Kind, Service};

use crate::stage::*;

/// The URLs of what Barbican holds for the Service with this UID.
async fn stored(stage: &Stage, uid: &str) -> std::collections::BTreeSet<String> {
    let path = format!("secrets?name=kube_tls_{uid}%25");
    let page = stage.cloud.barbican().send("GET", &path, Value::Null).await.body;
    set(page.items("secrets").iter().map(|secret| secret.text("secret_ref")))
}

/// The default certificate, then those for SNI.
async fn presented(balancer: &Balancer) -> Vec<String> {
    let listener = balancer.listener(443).await;
    let default = listener.text("default_tls_container_ref").to_owned();
    [default].into_iter().chain(texts(&listener["sni_container_refs"])).collect()
}

#[tokio::test]
async fn certificates_are_stored_renewed_without_a_gap_and_removed() {
    let stage = Stage::lab().await;
    let first = KeyPair::rsa("web.example.com");
    stage.cluster.put_tls_secret("web", &first).await;
    stage.cluster.put_tls_secret("shop", &KeyPair::ecdsa("shop.example.com")).await;
    stage.cluster.put_tls_secret("unrelated", &first).await;
    let controller = stage.controller(&["resync-period = 0"]).await;
    let spec = json!({"ports": [
        {"name": "http", "port": 80}, {"name": "https", "port": 443},
        {"name": "quic", "port": 443, "protocol": "UDP"},
    ]});
    let annotations =
        json!({INTERNAL: "true", "tls-secret.https": "web, shop", "x-forwarded-for": "true"});
    let balancer = stage.expose("web", annotations, spec).await;
    let uid = stage.cluster.service("web").await.metadata.uid.unwrap();
    assert_eq!(balancer.listening().await, set(["HTTP:80", "TERMINATED_HTTPS:443", "UDP:443"]));
    let (listener, before) = (balancer.listener(443).await, presented(&balancer).await);
    assert_eq!((before.len(), set(&before)), (2, stored(&stage, &uid).await));

    let renewed = KeyPair::ecdsa("web.example.com");
    stage.cluster.put_tls_secret("web", &KeyPair { key: first.key, ..renewed.clone() }).await;
    stage.event_saying("web", "LoadBalancerCertificateUnavailable", "doesn't belong to").await;
    stage.condition("web", "CertificateUnavailable").await;
    assert_eq!(
        (presented(&balancer).await, stored(&stage, &uid).await),
        (before.clone(), set(&before))
    );

    let writes = controller.cloud_changes().len();
    stage.cluster.put_tls_secret("web", &renewed).await;
    stage.ready("web").await;
    let after = presented(&balancer).await;
    assert!(after[0] != before[0] && after[1] == before[1], "{before:?} became {after:?}");
    assert_eq!(stored(&stage, &uid).await, set(&after));
    assert_eq!(balancer.listener(443).await["id"], listener["id"]);
    let order: Vec<_> =
        controller.cloud_changes().split_off(writes).into_iter().map(|it| it.method).collect();
    assert_eq!(order, ["POST", "PUT", "DELETE"]);

    let calls = stage.cluster.api_calls().into_iter().filter(|call| call.resource == "secrets");
    assert_eq!(set(calls.map(|call| call.name)), set(["web", "shop"]));
    stage.delete("web").await;
    assert!(stored(&stage, &uid).await.is_empty());
}

#[tokio::test]
async fn a_renewal_is_not_reported_as_drift() {
    let (stage, _simulator) = Stage::simulated().await;
    stage.cluster.put_tls_secret("web", &KeyPair::ecdsa("web.example.com")).await;
    let _controller = stage.controller(&[]).await;
    stage.expose("web", json!({"tls-secret": "web"}), json!({})).await;
    stage.event("web", "EnsuredLoadBalancer").await;

    stage.cluster.put_tls_secret("web", &KeyPair::ecdsa("web.example.com")).await;

    stage.event_saying("web", "EnsuredLoadBalancer", "delete the unused certificate").await;
    let reasons = set(stage.cluster.event_reasons("Service", "web").await);
    assert!(!reasons.contains("RepairedLoadBalancer"), "{reasons:?}");
}

#[tokio::test]
async fn a_secret_that_is_missing_or_forbidden_keeps_only_its_own_port_closed() {
    let (stage, simulator) = Stage::simulated().await;
    let role: Vec<_> =
        Permission::UPSTREAM.iter().copied().filter(|it| it.resource != "secrets").collect();
    let _controller = stage
        .builder(&[])
        .service_account("cloud-controller-manager")
        .allow_only(&role)
        .start()
        .await;
    stage.create("web", json!({"tls-secret.443": "web"}), ports(&[80, 443])).await;
    stage.condition_saying("web", "CertificateUnavailable", "may not read it").await;
    let balancer = stage.balancer(&stage.annotation("web", "load-balancer-id").await.unwrap());
    assert_eq!(balancer.listening().await, set(["TCP:80"]));
    assert_eq!(stage.address("web").await, balancer.public_address().await);

    stage.cluster.run_commands_of(include_str!("../../docs/tls.md")).await;
    stage.annotate("web", json!({"tls-secret.443": "web-tls"})).await;
    stage.condition_saying("web", "CertificateUnavailable", "doesn't exist").await;
    stage.cluster.put_tls_secret("web-tls", &KeyPair::ecdsa("web.example.com")).await;
    stage.ready("web").await;
    assert_eq!(balancer.listening().await, set(["TCP:80", "TERMINATED_HTTPS:443"]));

    stage.annotate("web", json!({"tls-secret.443": null})).await;
    eventually("the certificate to go", async || simulator.list(Kind::Secret).is_empty()).await;
    assert_eq!(balancer.listening().await, set(["TCP:80", "TCP:443"]));
}

#[tokio::test]
async fn while_barbican_is_down_the_certificate_stays_and_members_follow_the_nodes() {
    let (stage, simulator) = Stage::simulated().await;
    let pair = KeyPair::ecdsa("web.example.com");
    stage.cluster.put_tls_secret("web", &pair).await;
    let controller = stage.builder(&[]).flag("--v=10").start().await;
    let balancer = stage.expose("web", json!({"tls-secret": "web"}), ports(&[443])).await;
    let before = presented(&balancer).await;

    simulator.traffic().inject(|it| (it.service == Service::Barbican).then(|| Fault::status(403)));
    stage.cluster.delete_node(&stage.servers[1].name).await;
    balancer.await_members(443, stage.members_on("web", &stage.servers[..1]).await).await;
    stage.condition_saying("web", "CertificateUnavailable", "cannot list").await;
    assert_eq!(presented(&balancer).await, before);

    // An error that quotes the request must not show the key in it.
    simulator.traffic().inject(|request| {
        let echo = || Fault::json(400, json!({"description": format!("echo of {}", request.body)}));
        request.is("POST", "secrets").then(echo)
    });
    let renewed = KeyPair::ecdsa("web.example.com");
    stage.cluster.put_tls_secret("web", &renewed).await;
    let message = stage.condition_saying("web", "CloudRefused", "cannot store").await;
    stage.edit("web", ports(&[443, 8443])).await;
    balancer.await_listening(&["TERMINATED_HTTPS:443", "TERMINATED_HTTPS:8443"]).await;
    let sent =
        simulator.traffic().requests().into_iter().filter(|it| it.request.is("POST", "secrets"));
    let payloads = sent.map(|it| it.request.body.text("payload")[..60].to_owned());
    let keys = [&pair, &renewed].map(|it| it.key.lines().nth(1).unwrap().to_owned());
    for secret in payloads.chain(keys) {
        assert!(!message.contains(&secret) && !controller.logs().contains(&secret), "{message}");
    }

    controller.kill();
    simulator.traffic().heal();
    assert!(stage.planned(&[]).await.contains("store the certificate of Secret web"));
    controller.restart();
    eventually_eq("the renewal", false, async || presented(&balancer).await == before).await;
}
