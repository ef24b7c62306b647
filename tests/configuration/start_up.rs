//! A cloud that can't be reached when the controller starts.

use harness::eventually;

use crate::support::{Authority, Front, World, assert_has, unresolvable_url};

#[tokio::test]
async fn each_failing_layer_is_named_and_retried_until_keystone_works() {
    let (world, authority) = (World::new().await, Authority::new());
    let mut keystone = Front::closed(world.cloud.url("keystone"));
    let controller = world
        .controller()
        .config(format!("auth-url = {}\nca-file = ca.pem", keystone.url()))
        .file("ca.pem", authority.certificate().pem())
        .start()
        .await;
    assert_has(&controller.await_log("TCP connection").await, &["Keystone", "auth-url"]);

    keystone.serve(&Authority::new().issue("127.0.0.1"), None).await;
    assert_has(&controller.await_log("TLS failed").await, &["Keystone", "ca-file"]);

    keystone.serve(&authority.issue("127.0.0.1"), None).await;
    world.assert_a_node_is_initialized().await;
}

#[tokio::test]
async fn a_dns_failure_is_named_and_retried() {
    let world = World::new().await;
    let controller = world.controller().config(format!("auth-url = {}", unresolvable_url()));
    let controller = controller.start().await;

    assert_has(&controller.await_log("DNS lookup").await, &["Keystone", "auth-url"]);
    eventually("another try", async || controller.logs().matches("DNS lookup").count() > 1).await;
}
