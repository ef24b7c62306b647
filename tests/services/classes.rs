//! Serving one `spec.loadBalancerClass` beside another implementation.

use harness::{eventually, json};

use crate::stage::*;

const CLASS: &str = "load-balancer-class = example.com/octavia";

#[tokio::test]
async fn only_the_configured_class_is_served_and_it_is_cleaned_up_after_a_change_of_type() {
    let stage = Stage::new().await;
    stage.create("default-class", json!({}), json!({})).await;
    stage.create("other-class", json!({}), json!({"loadBalancerClass": "example.com/other"})).await;
    let standard =
        json!({"metadata": {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]}});
    stage.cluster.patch_service("other-class", standard).await;
    stage.edit("other-class", json!({"type": "NodePort"})).await;
    let others = async || {
        [stage.cluster.service("default-class").await, stage.cluster.service("other-class").await]
    };
    let untouched = others().await;

    stage.create("web", json!({}), json!({"loadBalancerClass": "example.com/octavia"})).await;
    let plan = stage.planned(&[CLASS]).await;
    assert!(plan.contains("default/web") && !plan.contains("-class"), "{plan}");
    let _controller = stage.controller(&[OVN, CLASS]).await;
    let balancer = stage.ready("web").await;
    let address = stage.address("web").await.unwrap();

    // The API server wipes the class.
    stage.edit("web", json!({"type": "ClusterIP"})).await;
    eventually("the finalizer to go", async || {
        stage.cluster.service("web").await.metadata.finalizers.is_none()
    })
    .await;
    assert!(!balancer.exists().await && stage.floating_ip(&address).await.is_none());
    assert_eq!(others().await, untouched);
}
