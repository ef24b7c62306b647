use harness::{Permission, Value, consistently, eventually, eventually_eq, json};

use crate::support::{A_WHILE, Caller, World};

#[tokio::test]
async fn a_healthy_idle_cluster_logs_nothing() {
    let world = World::simulated().await;
    let periods = [
        "--leader-elect-retry-period=500ms",
        "--node-monitor-period=500ms",
        "--node-status-update-frequency=1s",
        "--route-reconciliation-period=500ms",
    ];
    let setup = world.controller().load_balancers().config("resync-period = 1s").routes();
    let setup = setup.serving().allow(Permission::DELEGATE_AUTH).flag("--leader-elect");
    let controller = setup.flags(periods).start().await;
    let server = world.join().await;
    world.cluster.await_initialized(&server.name).await;
    world.cluster.create_service("web", json!({})).await;
    world.cluster.await_event("Service", "default/web", "EnsuredLoadBalancer").await;
    eventually_eq("the routes", 2, async || world.route_count().await).await;

    // A restart draws a line under the work above. Its first pass ends the start-up.
    controller.stop().await;
    controller.restart();
    let scraper = Caller::with_token(&controller, world.cluster.admin_token());
    scraper.await_status("/readyz", 200).await;
    let passes = async || scraper.metric("cloudprovider_openstack_reconcile_total").await;
    let first = eventually("a first pass", async || passes().await.filter(|n| *n > 0.0)).await;
    let at_start = controller.logs();
    assert!(!at_start.contains("ERROR"), "{at_start}");

    consistently("silence", 2 * A_WHILE, async || {
        world.cluster.set_ready(&server.name, true).await;
        assert_eq!(scraper.status("/metrics").await, Some(200));
        controller.logs() == at_start
    })
    .await;
    eventually("a resync", async || passes().await > Some(first)).await;
    assert_eq!(controller.logs(), at_start);
}

#[tokio::test]
async fn a_json_line_names_the_object_and_the_clouds_request_id() {
    let world = World::on_the_lab().await;
    let setup = world.controller().load_balancers().config("no-such-key = 1");
    let controller = setup.flag("--logging-format=json").start().await;
    world.join().await;
    let flavor =
        json!({"loadbalancer.openstack.org/flavor-id": "0e0e0e0e-0000-4000-8000-000000000000"});
    world.cluster.create_service("web", json!({"metadata": {"annotations": flavor}})).await;

    let line = controller.await_log("req-").await;

    let entry: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(entry["object"], "default/web", "{line}");
    controller.stop().await;
    for line in controller.logs().lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        assert!(["timestamp", "level", "message"].iter().all(|key| entry[key].is_string()));
    }
    assert!(controller.logs().contains("key is unknown"), "warnings are JSON too");
}

#[tokio::test]
async fn the_highest_verbosity_shows_requests_and_no_secret() {
    let world = World::chosen().await;
    let cloud = &world.cloud;
    let credential = json!({"name": harness::unique("logs"), "secret": "a-secret-for-no-log"});
    let path = format!("users/{}/application_credentials", cloud.account().user_id);
    let credential =
        cloud.keystone().post(&path, json!({"application_credential": credential})).await;
    let global = format!(
        "[Global]\nauth-url = {}\napplication-credential-id = {}\n\
         application-credential-secret = a-secret-for-no-log",
        cloud.url("keystone"),
        credential["application_credential"]["id"],
    );
    let setup = world.controller().global(global).serving().allow(Permission::DELEGATE_AUTH);
    let flags = ["--v=10", "--use-service-account-credentials", "--leader-elect"];
    let controller = setup.flags(flags).env("RUST_LOG", "trace").start().await;

    world.cluster.await_initialized(&world.join().await.name).await;
    let admin = world.cluster.admin_token();
    assert_eq!(Caller::with_token(&controller, admin).status("/metrics").await, Some(200));
    controller.stop().await;

    let logs = controller.logs();
    assert!(logs.contains("serviceaccounts/node-controller/token"), "{logs}");
    // Every JWT starts with the third, and every Fernet token with the fourth.
    for secret in ["a-secret-for-no-log", admin, "eyJhbGci", "gAAAAA"] {
        assert!(!logs.contains(secret), "{secret} is in\n{logs}");
    }
    assert!(!logs.contains('\x1b'), "colour is only for terminals");
}
