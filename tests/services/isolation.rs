//! One failure stays one, within a Service too.

use std::time::Duration;

use harness::{ServiceExt, ValueExt, eventually, json};
use simulated_cloud::{Fault, Kind};

use crate::stage::*;

#[tokio::test]
async fn a_tag_that_octavia_fails_on_holds_up_neither_ranges_nor_members() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({"listener-tags": "prod"}), json!({})).await;
    simulator.traffic().inject(|request| {
        (request.is_write() && request.body.to_string().contains("\"Prod\""))
            .then(|| Fault::status(500))
    });

    controller.kill();
    stage.annotate("web", json!({"listener-tags": "Prod"})).await;
    stage.edit("web", source_ranges(&["192.0.2.0/24"])).await;
    stage.cluster.delete_node(&stage.servers[0].name).await;
    controller.restart();

    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    stage.event_saying("web", "SyncLoadBalancerFailed", "cannot set tags of the listener").await;
    let listener = balancer.listener(80).await;
    assert_eq!(
        fields(&listener, &["allowed_cidrs", "admin_state_up"]),
        json!([["192.0.2.0/24"], true])
    );
}

#[tokio::test]
async fn under_a_full_quota_the_port_that_goes_makes_room_for_the_new_one() {
    for kind in [Kind::Listener, Kind::Pool, Kind::Member] {
        let (stage, simulator) = Stage::simulated().await;
        let _controller = stage.controller(&[]).await;
        let balancer = stage.expose("web", json!({}), ports(&[80])).await;
        let used = simulator.list(kind).len();
        simulator.configure(|settings| _ = settings.quotas.insert(kind, used));

        stage.edit("web", ports(&[81])).await;

        balancer.await_listening(&["TCP:81"]).await;
        balancer.await_members(81, stage.members_on("web", &stage.servers).await).await;
        stage.ready("web").await;
    }
}

/// Nodes are replaced faster than all eight pools can be written.
#[tokio::test]
async fn while_nodes_keep_being_replaced_the_stalest_pool_goes_first() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    stage.expose("web", json!({}), ports(&Vec::from_iter(80..88))).await;
    simulator.configure(|settings| settings.update_time = Duration::from_millis(700));
    simulator.traffic().clear_log();
    let pools_written = || {
        let writes = simulator.traffic().writes();
        Vec::from_iter(
            writes.iter().filter(|it| it.path.ends_with("/members")).map(|it| it.path.clone()),
        )
    };

    let mut servers = stage.servers.clone();
    for round in 1..=4 {
        let new = simulator.add_server(&format!("new-{round}")).into();
        stage.cluster.join_initialized(&new).await;
        stage.cluster.delete_node(&servers.remove(0).name).await;
        servers.push(new);
        eventually("two more pools to be written", async || pools_written().len() >= 2 * round)
            .await;
    }

    assert_eq!(set(&pools_written()[..8]).len(), 8, "{:#?}", pools_written());
}

#[tokio::test]
async fn labels_that_change_all_the_time_hold_nothing_up_in_a_slow_cloud() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    simulator.traffic().set_latency(Duration::from_millis(500));
    stage.create("web", json!({}), json!({})).await;

    let relabel = async {
        for round in 0_u32.. {
            let patch = json!({"metadata": {"labels": {"round": round.to_string()}}});
            stage.cluster.patch_service("web", patch).await;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    };
    tokio::select! {
        () = relabel => {}
        _ = stage.ready("web") => {}
    }
    assert!(stage.address("web").await.is_some());
}

#[tokio::test]
async fn the_condition_follows_the_replacement_of_a_new_load_balancer_in_error() {
    let (stage, simulator) = Stage::simulated().await;
    let pause = |paused| simulator.configure(|settings| settings.provisioning_paused = paused);
    simulator.configure(|settings| settings.failing_creates = 1);
    let _controller = stage.controller(&[]).await;
    stage.create("web", json!({}), json!({})).await;
    let said = stage.event("web", "SyncLoadBalancerFailed").await;
    eventually("the first to go", async || simulator.list(Kind::LoadBalancer).is_empty()).await;
    pause(true);

    let second = eventually("the second", async || simulator.list(Kind::LoadBalancer).pop()).await;
    assert!(!said.contains(second.id()));
    stage.condition_saying("web", "Provisioning", second.id()).await;
    pause(false);
    stage.ready("web").await;
}

#[tokio::test]
async fn the_loss_of_a_load_balancer_is_an_event_and_is_counted_whatever_else_has_changed() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage
        .builder(&[])
        .serving()
        .flag("--authorization-always-allow-paths=/metrics")
        .start()
        .await;
    let first = stage.expose("web", json!({}), json!({})).await;

    simulator.delete_load_balancer(&first.id);
    stage.edit("web", ports(&[81])).await;

    stage.event_saying("web", "LoadBalancerLost", &first.id).await;
    assert_ne!(stage.ready("web").await.id, first.id);
    assert!(stage.cluster.service("web").await.address().is_some());
    let metrics = metrics(&controller).await;
    assert!(
        metrics.lines().any(|line| line.contains("drift") && line.ends_with("\"service\"} 1")),
        "{metrics}"
    );
}
