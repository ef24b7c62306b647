//! Objects that can't be parsed fail alone, and never count as gone.

use harness::{
    Cloud, Cluster, Controller, Permission, Server, ValueExt, eventually, eventually_eq, json,
    pod_cidrs,
};
use simulated_cloud::Kind;

use crate::api_proxy::ApiProxy;
use crate::{BINARY, quick_cloud};

#[tokio::test]
async fn a_condition_without_a_time_holds_up_no_service() {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    cluster.join_initialized(&simulated.add_server("worker").into()).await;
    let status = json!({"status": {"conditions": [{"type": "Odd", "status": "True"}]}});
    for (name, kind) in [("plain", "ClusterIP"), ("odd", "LoadBalancer")] {
        cluster.create_service(name, json!({"spec": {"type": kind}})).await;
        let path = format!("/api/v1/namespaces/default/services/{name}/status");
        cluster.send("PATCH", &path, status.clone()).await.unwrap();
    }
    cluster.create_service("web", json!({})).await;
    let builder = Controller::builder(BINARY, &cluster, &Cloud::simulated(&simulated));
    let controller = builder.load_balancers().flag("--controllers=service").start().await;

    cluster.await_address("web").await;
    cluster.await_event("Service", "odd", "EnsuredLoadBalancer").await;
    for command in ["plan", "cleanup"] {
        let output = controller.run(&[command]).await;
        assert_ne!(output.code, 1, "{output}");
    }
}

#[tokio::test]
async fn an_unreadable_node_keeps_its_routes_members_and_group_while_others_are_served() {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    let cloud = Cloud::simulated(&simulated);
    let [odd, new] = ["odd", "new"].map(|name| Server::from(simulated.add_server(name)));
    cluster.join_initialized_with(&odd, pod_cidrs(1)).await;
    cluster.create_service("web", json!({})).await;
    let proxy = ApiProxy::start(&cluster).await;
    let builder = Controller::builder(BINARY, &cluster, &cloud).routes().load_balancers();
    let controller = proxy.connect(builder.config("manage-security-groups = true")).start().await;
    let served = async || {
        let router = simulated.find(Kind::Router, cloud.router()).unwrap();
        let is_in_group = |server: &&Server| {
            simulated.find(Kind::Port, server.port()).unwrap().items("security_groups").len() == 2
        };
        let in_group = [&odd, &new].into_iter().filter(is_in_group).count();
        (router.items("routes").len(), simulated.list(Kind::Member).len(), in_group)
    };
    eventually_eq("routes, members and ports in the group", (2, 1, 1), &served).await;

    controller.kill();
    proxy.replace(&format!(r#""address":"{}""#, odd.ipv4()), r#""address":7"#);
    cluster.join_initialized_with(&new, pod_cidrs(2)).await;
    controller.restart();

    controller.await_log("cannot read Node odd").await;
    eventually_eq("routes, members and ports in the group", (4, 2, 2), &served).await;
    let plan = eventually("nothing to be left to do", async || {
        let plan = controller.run(&["plan"]).await;
        if plan.stdout.contains("  ~ ") || plan.stdout.contains("  ! ") {
            Err(plan)
        } else {
            Ok(plan)
        }
    })
    .await;
    assert_eq!(served().await, (4, 2, 2));
    for output in [plan, controller.run(&["check"]).await] {
        assert!(output.code == 1 && output.stdout.contains("cannot read Node odd"), "{output}");
    }
}

#[tokio::test]
async fn an_unreadable_service_fails_alone_and_loses_nothing_to_cleanup() {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    cluster.join_initialized(&simulated.add_server("worker").into()).await;
    cluster.create_service("odd", json!({})).await;
    let proxy = ApiProxy::start(&cluster).await;
    let builder = Controller::builder(BINARY, &cluster, &Cloud::simulated(&simulated));
    let builder = builder.load_balancers().flag("--controllers=service");
    proxy.allow(&cluster, Permission::READ_NAMESPACES).await;
    let controller = proxy.connect(builder).start().await;
    let address = cluster.await_address("odd").await;

    controller.kill();
    proxy.replace(&format!(r#""ip":"{address}""#), r#""ip":7"#);
    cluster.create_service("web", json!({})).await;
    controller.restart();

    cluster.await_address("web").await;
    controller.await_log("cannot read Service default/odd").await;
    for command in [&["plan"][..], &["cleanup", "--delete", "--release-floating-ips"]] {
        let output = controller.run(command).await;
        let is_named = output.stdout.contains("cannot read Service default/odd");
        assert!(output.code == 1 && is_named, "{output}");
    }
    let listed = controller.run(&["cleanup"]).await;
    assert!(listed.stdout.contains("it is tagged with this cluster's ID"), "{listed}");
    assert_eq!([Kind::LoadBalancer, Kind::FloatingIp].map(|it| simulated.list(it).len()), [2, 2]);
}
