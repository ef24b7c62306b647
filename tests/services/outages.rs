//! Awkward clouds, networks and sizes.

use std::time::Duration;

use futures::{StreamExt, stream};
use harness::{
    Cloud, Cluster, Permission, Server, Value, ValueExt, eventually, eventually_within, json,
};
use simulated_cloud::{Exchange, Fault, Gate, Kind, Request, SimulatedCloud};

use crate::{observations::*, stage::*};

const MANAGED: &str = "manage-security-groups = true";

fn is_member_batch(request: &Request) -> bool {
    request.is("PUT", "/lbaas/pools/") && request.path.ends_with("/members")
}

#[tokio::test]
async fn a_listener_that_ends_in_error_is_sent_again_with_backoff_before_any_member() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), source_ranges(&["192.0.2.0/24"])).await;
    simulator.traffic().clear_log();
    simulator.configure(|settings| settings.failing_updates = 2);
    let (third_try, mut tries) = (Gate::new(), 1..);
    let hold = Fault::Hold(third_try.clone());
    simulator.traffic().inject(move |request| {
        (request.is("PUT", "/lbaas/listeners/") && tries.next() >= Some(3)).then(|| hold.clone())
    });

    stage.edit("web", source_ranges(&["192.0.2.0/28"])).await;
    let edited = stage.cluster.service("web").await;
    eventually("the first try", async || !simulator.traffic().writes().is_empty()).await;
    stage.cluster.delete_node(&stage.servers[0].name).await;

    eventually("the third try", async || third_try.arrivals() > 0).await;
    let writes = simulator.traffic().writes();
    let narrows = |it: &Exchange| it.body["listener"]["allowed_cidrs"] == json!(["192.0.2.0/28"]);
    assert!(writes.iter().all(narrows), "{writes:#?}");
    assert!(writes[2].arrived - writes[1].arrived > Duration::from_secs(1), "a retry waits");
    assert!(!stage.versions_after(&edited).await.iter().any(is_ready));
    stage.not_ready("web").await;

    third_try.release();
    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    stage.ready("web").await;
}

#[tokio::test]
async fn a_member_that_stays_pending_holds_up_no_rule_and_the_rest_for_only_two_minutes() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN, MANAGED]).await;
    let mut stuck = Vec::new();
    for (service, status) in [("creating", "PENDING_CREATE"), ("deleting", "PENDING_DELETE")] {
        let balancer = stage.expose(service, json!({}), ports(&[80])).await;
        stuck.push((service, status, balancer));
    }
    controller.kill();
    for (_, status, balancer) in &stuck {
        simulator.strand_member(balancer.member_list(80).await[0].id(), status);
    }
    simulator.traffic().clear_log();
    controller.restart();

    for (service, ..) in &stuck {
        let spec = harness::merged(ports(&[80, 81]), source_ranges(&["192.0.2.0/24"]));
        stage.edit(service, spec).await;
        stage.await_admitted(service, &["192.0.2.0/24"]).await;
    }
    assert!(!simulator.traffic().writes().iter().any(|write| is_member_batch(write)));

    // The product's two minutes come on top of the usual patience.
    eventually_within("no member to be pending", Duration::from_secs(360), async || {
        simulator.list(Kind::Member).iter().all(|it| it["provisioning_status"] == "ACTIVE")
    })
    .await;
    for (service, _, balancer) in &stuck {
        balancer.await_listening(&["TCP:80", "TCP:81"]).await;
        balancer.await_members(80, stage.members_on(service, &stage.servers).await).await;
        stage.ready(service).await;
    }
}

#[tokio::test]
async fn with_port_id_on_another_network_members_and_the_group_have_the_nodes_subnet() {
    let stage = Stage::new().await;
    let network = stage.cloud.create_network(&harness::unique("front")).await;
    stage.cloud.create_subnet(&network, "front", "10.9.0.0/24").await;
    let port = stage.cloud.neutron().create("ports", json!({"network_id": network})).await;
    let _controller =
        stage.bare_builder().config(format!("[LoadBalancer]\n{MANAGED}")).start().await;

    let balancer =
        stage.expose("web", json!({"port-id": port.id(), INTERNAL: "true"}), json!({})).await;

    assert_eq!(balancer.members(80).await, stage.members_on("web", &stage.servers).await);
    let members = balancer.member_list(80).await;
    let subnets = set(members.iter().map(|member| member.text("subnet_id")));
    assert_eq!(subnets, set([stage.cloud.subnet("private-v4")]));
    assert!(stage.admitted("web").await.contains("10.0.0.0/20"));
    stage.delete("web").await;
}

#[tokio::test]
async fn a_network_whose_lowest_subnet_is_full_gives_the_vip_another() {
    let stage = Stage::lab().await;
    let network = stage.cloud.create_network(&harness::unique("crowded")).await;
    stage.cloud.create_full_subnet(&network, "10.8.0").await;
    let roomy = stage.cloud.create_subnet(&network, "roomy", "10.9.0.0/24").await;
    let _controller = stage.bare_builder().config("[LoadBalancer]").start().await;

    for provider in ["amphora", "ovn"] {
        let annotations = json!({"network-id": network, "lb-provider": provider, INTERNAL: "true"});
        let balancer = stage.expose(provider, annotations, json!({})).await;
        assert_eq!(balancer.get().await["vip_subnet_id"], roomy);
        stage.delete(provider).await;
    }
}

/// 200 nodes whose names are `length` bytes long, which decides the size of a member.
async fn two_hundred_nodes(length: usize) -> (Stage, SimulatedCloud) {
    let (cluster, simulator) = (Cluster::lease().await, SimulatedCloud::start().await);
    let name = |index| format!("{index:0length$}");
    let servers = Vec::from_iter((0..200).map(|it| Server::from(simulator.add_server(&name(it)))));
    stream::iter(&servers)
        .for_each_concurrent(8, async |server| {
            cluster.join_initialized_with(server, json!({"metadata": {"labels": null}})).await;
        })
        .await;
    (Stage { cluster, cloud: Cloud::simulated(&simulator), servers }, simulator)
}

#[tokio::test]
async fn five_ports_on_200_nodes_are_served_within_octavias_body_limit() {
    let (stage, _simulator) = two_hundred_nodes(40).await;
    let _controller = stage.controller(&["max-members = 0"]).await;
    let numbers = [80, 81, 82, 83, 84];

    let balancer = stage.expose("web", json!({}), ports(&numbers)).await;

    for port in numbers {
        assert_eq!(balancer.members(port).await.len(), 200);
    }
}

#[tokio::test]
async fn a_pool_too_large_for_one_request_is_filled_in_parts_and_still_follows_its_nodes() {
    let (stage, simulator) = two_hundred_nodes(250).await;
    let _controller = stage.controller(&["max-members = 0"]).await;

    let balancer = stage.expose("web", json!({}), ip_families(&["IPv4", "IPv6"])).await;
    assert_eq!(balancer.members(80).await.len(), 400);
    let is_additive = |it: &Exchange| it.query.iter().any(|(key, _)| key == "additive_only");
    assert!(simulator.traffic().writes().iter().any(is_additive));

    let port = stage.node_port("web").await;
    let staying = stage.servers[1..].iter().flat_map(|server| &server.addresses);
    let staying = set(staying.map(|address| format!("{address}:{port}")));
    let before = balancer.member_list(80).await;
    stage.cluster.delete_node(&stage.servers[0].name).await;
    balancer.await_members(80, staying).await;
    let ids = |members: &[Value]| set(members.iter().map(ValueExt::id));
    assert!(ids(&balancer.member_list(80).await).is_subset(&ids(&before)), "none is made again");
}

#[tokio::test]
async fn the_clusters_mark_follows_without_a_restart_when_the_role_is_widened() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    let mark = format!("kube_cluster_id_{}", stage.cluster.uid().await);
    assert!(!balancer.tags().await.contains(&mark));

    let identity = controller.identity();
    stage.cluster.grant(identity.rsplit(':').next().unwrap(), Permission::READ_NAMESPACES).await;

    eventually("the cluster's mark", async || balancer.tags().await.contains(&mark)).await;
}

#[tokio::test]
async fn internal_services_are_served_by_a_neutron_without_routers() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.hidden_extensions.extend(["router"]));
    let _controller =
        stage.bare_builder().config("[LoadBalancer]\ninternal-lb = true").start().await;

    let balancer = stage.expose("web", json!({}), json!({})).await;
    assert_eq!(stage.address("web").await, Some(balancer.vip().await));

    stage.edit("web", ports(&[81])).await;
    balancer.await_listening(&["TCP:81"]).await;

    stage.delete("web").await;
    assert!(!balancer.exists().await);
}
