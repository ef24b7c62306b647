use harness::{Cloud, Cluster, Controller, Permission, Port, Server, json};
use simulated_cloud::{Fault, SimulatedCloud};

use super::{NO_SUCH_ID, check, without_cluster};
use crate::support::{BINARY, World};

#[tokio::test]
async fn an_api_server_that_cannot_be_reached_fails_and_the_cloud_is_still_checked() {
    let (cloud, port) = (Cloud::lab().await, Port::reserve());

    for flag in
        [format!("--master=https://127.0.0.1:{}", port.number()), "--kubeconfig=absent".into()]
    {
        let checked = check(&without_cluster(&cloud).flag(flag)).await;
        checked.assert_failed(&["Kubernetes"]);
        checked.assert("login", "ok", "a password");
    }
}

#[tokio::test]
async fn missing_permissions_are_listed_for_the_controllers_that_run() {
    let world = World::new().await;
    let mut role = Permission::UPSTREAM.to_vec();
    role.retain(|permission| !["leases", "services/status"].contains(&permission.resource));
    let setup = world.controller().allow_only(&role).flag("--leader-elect").serving();
    let name = format!("permissions of {}", setup.identity());

    let checked = check(&setup).await;
    checked.assert_failed(&[&name]);
    checked.assert(&name, "failed", "update leases.coordination.k8s.io, patch services/status");
    checked.assert("permissions for /metrics", "warning", "system:auth-delegator");

    let setup = setup.flags(["--leader-elect=false", "--controllers=*,-service"]);
    check(&setup).await.assert_failed(&[]);
}

#[tokio::test]
async fn each_controllers_own_account_is_checked_without_asking_for_its_token() {
    let world = World::new().await;
    let setup = || world.controller().flag("--use-service-account-credentials");
    let of = |account| format!("permissions of system:serviceaccount:kube-system:{account}");

    check(&setup()).await.assert(&of("node-controller"), "skipped", "system:auth-delegator");

    // Kubernetes itself ships the roles of these three accounts.
    let checked = check(&setup().allow(Permission::DELEGATE_AUTH).routes()).await;
    checked.assert_failed(&[]);
    for account in ["node-controller", "service-controller", "route-controller"] {
        checked.assert(&of(account), "ok", "all that it needs");
    }
    let calls = world.cluster.api_calls();
    assert!(!calls.iter().any(|call| call.resource.starts_with("serviceaccounts")), "{calls:#?}");
}

#[tokio::test]
async fn services_are_checked_while_nova_fails() {
    let (cluster, simulator) = (Cluster::lease().await, SimulatedCloud::start().await);
    simulator.traffic().inject(|it| it.is("GET", "/servers").then(|| Fault::status(403)));
    let setup = Controller::builder(BINARY, &cluster, &Cloud::simulated(&simulator));

    let checked = check(&setup.load_balancers()).await;

    checked.assert_failed(&["Nova API"]);
    checked.assert("Services", "ok", "none would be closed");
}

#[tokio::test]
async fn nodes_without_a_server_are_named() {
    let world = World::new().await;
    let World { cluster, server, .. } = &world;
    let stranger =
        |name: &str| Server { id: NO_SUCH_ID.into(), name: name.into(), ..server.clone() };
    cluster.join_initialized(server).await;
    cluster.join(&stranger("misnamed")).await;
    cluster.join_initialized(&stranger("deleted")).await;
    let elsewhere = json!({"spec": {"providerID": "metal://rack-1/4"}});
    cluster.join_initialized_with(&stranger("bare-metal"), elsewhere).await;

    let checked = check(&world.controller()).await;

    checked.assert_failed(&["nodes", "nodes"]);
    checked.assert("nodes", "ok", "1 of 4");
    checked.assert("nodes", "failed", "misnamed");
    checked.assert("nodes", "failed", "deleted");
    checked.assert("nodes", "warning", "bare-metal");
    assert_eq!(cluster.writes(), []);
}
