use harness::{Cloud, Cluster, Controller, Output, Permission, ValueExt, json, unique};
use simulated_cloud::{Service, SimulatedCloud};

use super::{DELETE, verdicts};
use crate::support::{BINARY, World};

#[track_caller]
fn assert_refused(output: &Output, reason: &str) {
    assert!(verdicts(output, 1).is_empty(), "{output}");
    assert!(output.json()["errors"].to_string().contains(reason), "{output}");
}

#[tokio::test]
async fn a_destroyed_cluster_is_cleaned_up_once_it_and_its_servers_are_gone() {
    let world = World::in_a_new_project().await;
    let server = world.cloud.boot(&unique("node")).await;
    world.cluster.join_initialized(&server).await;
    let controller = world.marking().start().await;
    let web = world.expose("web", json!({})).await;
    let id = world.cluster.uid().await;
    let secret = world.store_secret(&web.uid, &id).await;
    controller.kill();
    let named = [
        format!("--cluster-name={}", world.cluster.name()),
        format!("--destroyed-cluster-id={id}"),
    ];
    let outside = Controller::without_cluster(BINARY, &world.cloud).flags(named.clone());

    let nowhere = harness::Port::reserve();
    let master = format!("--master=https://127.0.0.1:{}", nowhere.number());
    for (setup, reason) in [
        (world.marking(), "is not destroyed"),
        (world.controller(), "may get the namespace kube-system"),
        (world.marking().flag(master), "leave out --kubeconfig"),
    ] {
        let setup = setup.flags(named.clone());
        assert_refused(&setup.run(DELETE).await, reason);
        assert_eq!(setup.requests(), []);
    }

    // With no kubeconfig, only its servers show that the cluster lives.
    let early = outside.run(DELETE).await;
    let expected = [
        "unproven floating_ip",
        "unproven load_balancer",
        "unproven secret",
        "unproven security_group",
    ];
    assert_eq!(verdicts(&early, 2), expected);
    assert!(early.stdout.contains(&server.id), "{early}");
    assert!(outside.requests().iter().all(|request| !request.is_write()));

    world.cloud.delete_server(&server).await;
    let expected = expected.map(|it| it.replace("unproven", "deleted"));
    assert_eq!(verdicts(&outside.run(DELETE).await, 0), expected);
    assert!(!world.has_balancer(&web).await && !world.has_group(&web).await);
    assert!(world.floating_ip(&web).await.is_none() && !world.has_secret(&secret).await);
}

#[tokio::test]
async fn a_cluster_of_the_same_name_loses_nothing_and_keeps_what_it_has_restored() {
    let simulator = SimulatedCloud::start().await;
    simulator.configure(|settings| settings.hidden_services.extend([Service::Barbican]));
    let cloud = Cloud::simulated(&simulator);
    let (old, new) = Cluster::lease_two().await;
    let (old, new) = (World::of(old, cloud.clone()), World::of(new, cloud.clone()));
    let servers = cloud.shared_servers(2).await;
    old.cluster.join_initialized(&servers[0]).await;
    new.cluster.join_initialized(&servers[1]).await;
    let name = format!("--cluster-name={}", old.cluster.name());
    let (first, second) = (old.marking().start().await, new.marking().flag(&name).start().await);
    let (lost, restored) = (old.expose("web", json!({})).await, old.expose("db", json!({})).await);
    let twin = new.expose("web", json!({})).await;
    assert!(verdicts(&first.run(DELETE).await, 0).is_empty());
    assert!(verdicts(&second.run(DELETE).await, 0).is_empty());

    first.kill();
    second.kill();
    cloud.delete_server(&servers[0]).await;
    new.cluster
        .create_service("db", super::annotated("load-balancer-id", &restored.balancer))
        .await;
    let id = format!("--destroyed-cluster-id={}", old.cluster.uid().await);
    let setup = new.controller().allow(Permission::READ_NAMESPACES).flags([name, id]);
    let output = setup.run(DELETE).await;

    assert_eq!(output.json()["summary"]["deleted"], 3, "{output}");
    assert!(!old.has_balancer(&lost).await && !old.has_group(&lost).await);
    for made in [&restored, &twin] {
        assert!(new.has_balancer(made).await && new.has_group(made).await);
        assert!(!new.floating_ip(made).await.unwrap().text("port_id").is_empty());
    }
}
