//! Octavia and Neutron at their worst.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use harness::{ValueExt, consistently, eventually, eventually_eq, json};
use simulated_cloud::{Fault, FaultProxy, Gate, Kind, Service};

use crate::stage::*;

#[tokio::test]
async fn a_new_load_balancer_that_ends_in_error_is_replaced_even_across_a_restart() {
    let (stage, simulator) = Stage::simulated().await;
    simulator
        .configure(|settings| (settings.failing_creates, settings.provisioning_paused) = (2, true));
    let controller = stage.controller(&[]).await;
    stage.create("web", json!({}), json!({})).await;
    stage.condition_saying("web", "Provisioning", "PENDING_CREATE").await;
    controller.kill();
    simulator.configure(|settings| settings.provisioning_paused = false);
    eventually("ERROR", async || stage.named("web").await[0]["provisioning_status"] == "ERROR")
        .await;

    controller.restart();
    stage.event_saying("web", "SyncLoadBalancerFailed", "ended in ERROR").await;
    stage.ready("web").await;
    assert_eq!(simulator.list(Kind::LoadBalancer).len(), 1);
    let creates: Vec<_> = simulator
        .traffic()
        .writes()
        .iter()
        .filter(|write| write.is("POST", "loadbalancers"))
        .map(|write| write.arrived)
        .collect();
    assert_eq!(creates.len(), 3);
    assert!(
        creates[2] - creates[1] > Duration::from_secs(8),
        "the second failure waits twice as long as the first"
    );
}

#[tokio::test]
async fn one_that_has_served_is_kept_in_error_and_replaced_only_on_request() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[FAST_RESYNC]).await;
    let first = stage.expose("web", json!({}), json!({})).await;
    let address = stage.address("web").await;

    simulator.fail_load_balancer(&first.id);
    assert!(stage.condition("web", "LoadBalancerError").await.contains("recreate-on-error"));
    resynced(&controller).await;
    assert_eq!(
        (controller.cloud_changes().len(), stage.address("web").await),
        (2, address.clone())
    );

    stage.annotate("web", json!({"recreate-on-error": "true"})).await;
    let second = stage.ready("web").await;
    assert!(!first.exists().await);
    assert_eq!(second.public_address().await, address);
}

#[tokio::test]
async fn a_service_deleted_during_creation_or_recreated_during_deletion_leaves_nothing_over() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.builder(&[]).allow(harness::Permission::READ_NAMESPACES).start().await;
    let pause = |paused| simulator.configure(|settings| settings.provisioning_paused = paused);

    pause(true);
    stage.create("web", json!({}), json!({})).await;
    stage.condition_saying("web", "Provisioning", "PENDING_CREATE").await;
    stage.cluster.delete_service("web").await;
    stage.condition("web", "Deleting").await;
    pause(false);
    stage.cluster.await_service_gone("web").await;
    assert!(
        simulator.list(Kind::LoadBalancer).is_empty()
            && simulator.list(Kind::FloatingIp).is_empty()
    );

    let first = stage.expose("web", json!({}), json!({})).await;
    pause(true);
    stage.cluster.delete_service("web").await;
    stage.condition_saying("web", "Deleting", "PENDING_DELETE").await;
    stage.cluster.patch_service("web", json!({"metadata": {"finalizers": null}})).await;
    stage.create("web", json!({}), json!({})).await;
    stage.condition_saying("web", "Provisioning", "PENDING").await;
    pause(false);
    assert_ne!(stage.ready("web").await.id, first.id);
    assert_eq!(
        (simulator.list(Kind::LoadBalancer).len(), simulator.list(Kind::FloatingIp).len()),
        (1, 1)
    );
}

#[tokio::test]
async fn creates_that_were_in_flight_at_a_restart_leave_one_load_balancer_and_one_group() {
    let stage = Stage::lab().await;
    let proxy = FaultProxy::start(stage.cloud.manifest()).await;
    let controller = stage
        .builder(&[OVN, FAST_RESYNC, "manage-security-groups = true"])
        .through(&proxy)
        .start()
        .await;
    let late = Gate::new();
    proxy
        .traffic()
        .inject_once(Fault::Hold(late.clone()), |request| request.is("POST", "loadbalancers"));
    stage.create("web", json!({}), json!({})).await;
    late.reached().await;
    controller.kill();
    proxy
        .traffic()
        .inject_once(Fault::Hold(late.clone()), |request| request.is("POST", "security-groups"));
    controller.restart();
    late.reached_by(2).await;
    controller.restart();
    let (kept, name) = (stage.ready("web").await, stage.group("web").await);
    let group = stage.groups(&name).await.pop().unwrap();

    late.release();
    stage.event_saying("web", "RepairedLoadBalancer", "an unused duplicate").await;
    stage.event_saying("web", "RepairedLoadBalancer", "delete security group").await;
    assert_eq!(set(stage.named("web").await.iter().map(ValueExt::id)), set([&kept.id]));
    assert_eq!(set(stage.groups(&name).await.iter().map(ValueExt::id)), set([group.id()]));
    stage.delete("web").await;
}

#[tokio::test]
async fn a_failing_version_probe_drops_no_source_range_and_deletes_no_shared_load_balancer() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("owner", json!({}), json!({})).await;
    stage.expose("guest", json!({"load-balancer-id": balancer.id}), ports(&[81])).await;

    controller.kill();
    let writes = controller.cloud_writes().len();
    simulator.traffic().inject(|request| {
        (request.service == Service::Octavia && request.path == "/").then(|| Fault::html(404))
    });
    stage.cluster.delete_service("owner").await;
    stage.create("new", json!({}), json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]})).await;
    controller.restart();
    stage.event("owner", "DeleteLoadBalancerFailed").await;
    stage.condition("new", "CloudUnavailable").await;
    assert_eq!(controller.cloud_writes().len(), writes);

    simulator.traffic().heal();
    stage.cluster.await_service_gone("owner").await;
    assert_eq!(balancer.listening().await, set(["TCP:81"]));
    assert_eq!(
        stage.ready("new").await.listener(80).await["allowed_cidrs"],
        json!(["192.0.2.0/24"])
    );
}

#[tokio::test]
async fn an_active_load_balancer_with_pending_members_is_waited_for() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let member = balancer.member_list(80).await.pop().unwrap();
    let writes = controller.cloud_writes().len();

    simulator.overwrite(
        Kind::Member,
        member.id(),
        json!({"provisioning_status": "PENDING_CREATE"}),
    );
    stage.cluster.delete_node(&stage.servers[0].name).await;
    consistently("no write", Duration::from_secs(4), async || {
        controller.cloud_writes().len() == writes
    })
    .await;
    simulator.overwrite(Kind::Member, member.id(), json!({"provisioning_status": "ACTIVE"}));
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
}

#[tokio::test]
async fn a_create_that_ovn_refuses_is_not_repeated_so_ports_do_not_pile_up() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN]).await;
    // Like older OVN providers, the simulated one knows a single method.
    stage.create("web", json!({INTERNAL: "true", "lb-method": "SOURCE_IP"}), json!({})).await;
    stage.condition_saying("web", "CloudRefused", "cannot create load balancer").await;
    stage.condition_saying("web", "CloudRefused", "cannot create the TCP pool").await;

    stage.annotate("web", json!({"lb-method": null})).await;
    stage.ready("web").await;
    let creates =
        controller.cloud_writes().into_iter().filter(|write| write.uri.ends_with("/loadbalancers"));
    assert_eq!(creates.map(|write| write.status).collect::<Vec<_>>(), [501, 201]);
}

#[tokio::test]
async fn creates_that_octavia_turns_away_as_busy_are_retried_fewer_at_once() {
    let (stage, simulator) = Stage::simulated().await;
    let (busy, gate) = (Arc::new(AtomicUsize::new(0)), Gate::new());
    let (turned_away, held) = (busy.clone(), gate.clone());
    simulator.traffic().inject(move |request| {
        let is_busy = || turned_away.fetch_add(1, Ordering::SeqCst) < 8;
        request
            .is("POST", "loadbalancers")
            .then(|| if is_busy() { Fault::status(503) } else { Fault::Hold(held.clone()) })
    });
    let names: Vec<_> = (0..12).map(|n| format!("web-{n}")).collect();
    join_all(names.iter().map(|name| stage.create(name, json!({}), json!({})))).await;
    let _controller = stage.controller(&[]).await;

    gate.reached().await;
    consistently("fewer at once", Duration::from_secs(3), async || gate.arrivals() <= 6).await;
    gate.release();
    join_all(names.iter().map(|name| stage.ready(name))).await;
    eventually_eq("one each", 12, async || simulator.list(Kind::LoadBalancer).len()).await;
}

#[tokio::test]
async fn an_address_that_is_claimed_just_before_we_attach_it_is_not_taken() {
    let stage = Stage::lab().await;
    let proxy = FaultProxy::start(stage.cloud.manifest()).await;
    let (neutron, attach) = (stage.cloud.neutron(), Gate::new());
    let ip = stage.cloud.create_floating_ip(json!({})).await;
    let rival =
        neutron.create("ports", json!({"network_id": stage.cloud.network("private")})).await;
    proxy
        .traffic()
        .inject_once(Fault::Hold(attach.clone()), |request| request.is("PUT", "floatingips"));
    let _controller = stage.builder(&[OVN]).through(&proxy).start().await;

    stage.create("web", json!({}), json!({"loadBalancerIP": ip["floating_ip_address"]})).await;
    attach.reached().await;
    neutron.update(&format!("floatingips/{}", ip.id()), json!({"port_id": rival.id()})).await;
    attach.release();
    stage.condition("web", "AddressUnavailable").await;
    assert_eq!(neutron.get(&format!("floatingips/{}", ip.id())).await["port_id"], rival["id"]);
}
