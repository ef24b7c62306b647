//! A Service whose source ranges nothing enforces is closed, and no other is.

use harness::{Cloud, Cluster, ValueExt, consistently, eventually, eventually_eq, json};
use simulated_cloud::{Fault, Kind, SimulatedCloud};

use crate::{observations::*, stage::*, upstream::Upstream};

const MANAGED: &str = "manage-security-groups = true";
const OFFICE: &str = "192.0.2.0/24";
const UNENFORCEABLE: &str = "SourceRangesUnenforceable";

#[tokio::test]
async fn ranges_added_to_a_running_ovn_service_close_it_until_they_are_removed() {
    let stage = Stage::new().await;
    let _controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("web", json!({}), ports(&[80, 443])).await;
    let address = stage.address("web").await;

    stage.edit("web", source_ranges(&[OFFICE])).await;
    stage.closed("web", &balancer, 80).await;
    stage.closed("web", &balancer, 443).await;
    stage.condition("web", UNENFORCEABLE).await;

    stage.edit("web", source_ranges(&[])).await;
    stage.open("web", &balancer, 80).await;
    stage.open("web", &balancer, 443).await;
    assert_eq!(stage.address("web").await, address);
    stage.delete("web").await;
}

#[tokio::test]
async fn ignore_source_ranges_reopens_as_an_annotation_and_in_cloud_conf() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    stage.edit("web", source_ranges(&[OFFICE])).await;
    stage.closed("web", &balancer, 80).await;

    stage.annotate("web", json!({"ignore-source-ranges": "true"})).await;
    stage.open("web", &balancer, 80).await;
    stage.annotate("web", json!({"ignore-source-ranges": null})).await;
    stage.closed("web", &balancer, 80).await;

    controller.append_config("ignore-source-ranges = true");
    controller.restart();
    stage.open("web", &balancer, 80).await;
}

#[tokio::test]
async fn ranges_close_an_amphora_service_before_api_2_12() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.octavia_minor_version = 11);
    let _controller = stage.controller(&[]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;

    stage.edit("web", source_ranges(&[OFFICE])).await;
    stage.closed("web", &balancer, 80).await;
    stage.condition("web", UNENFORCEABLE).await;

    stage.edit("web", source_ranges(&[])).await;
    stage.open("web", &balancer, 80).await;
}

#[tokio::test]
async fn ranges_that_upstream_ignored_close_the_service_at_the_takeover() {
    let (stage, _simulator) = Stage::simulated().await;
    stage.create("web", json!({}), source_ranges(&[OFFICE])).await;
    let balancer = Upstream { ovn: true, ..Upstream::default() }.serve(&stage, "web").await;
    let address = stage.address("web").await;

    let _controller = stage.controller(&[OVN]).await;
    stage.closed("web", &balancer, 80).await;
    stage.condition("web", UNENFORCEABLE).await;

    stage.annotate("web", json!({"ignore-source-ranges": "true"})).await;
    stage.open("web", &balancer, 80).await;
    assert_eq!(stage.address("web").await, address);
}

#[tokio::test]
async fn ignore_source_ranges_set_before_the_swap_keeps_the_service_open() {
    let (stage, simulator) = Stage::simulated().await;
    stage.create("web", json!({}), source_ranges(&[OFFICE])).await;
    let balancer = Upstream { ovn: true, ..Upstream::default() }.serve(&stage, "web").await;
    let settings = [OVN, "ignore-source-ranges = true"];
    stage.planned(&settings).await;

    let _controller = stage.controller(&settings).await;
    stage.open("web", &balancer, 80).await;
    assert_never_closed(&simulator);
}

#[tokio::test]
async fn a_new_service_whose_ranges_cannot_be_enforced_gets_no_load_balancer() {
    let (stage, _simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN]).await;

    stage.create("web", json!({}), source_ranges(&[OFFICE])).await;

    stage.condition("web", UNENFORCEABLE).await;
    assert_eq!(controller.cloud_writes(), []);
}

#[tokio::test]
async fn closing_an_owner_or_a_guest_leaves_the_others_listeners_alone() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("owner", json!({}), ports(&[80])).await;
    stage.expose("guest", json!({"load-balancer-id": balancer.id}), ports(&[81])).await;

    for [(service, port), (other, other_port)] in
        [[("owner", 80), ("guest", 81)], [("guest", 81), ("owner", 80)]]
    {
        let before = balancer.listener(other_port).await;
        stage.edit(service, source_ranges(&[OFFICE])).await;
        stage.closed(service, &balancer, port).await;
        stage.open(other, &balancer, other_port).await;
        assert_eq!(balancer.listener(other_port).await, before);

        stage.edit(service, source_ranges(&[])).await;
        stage.open(service, &balancer, port).await;
    }
}

#[tokio::test]
async fn a_paused_service_is_closed_only_when_it_is_resumed() {
    let (stage, simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("web", json!({}), json!({})).await;
    stage.annotate("web", json!({"paused": "true"})).await;
    stage.condition("web", "Paused").await;

    stage.edit("web", source_ranges(&[OFFICE])).await;
    stage.not_ready("web").await;
    assert_never_closed(&simulator);

    stage.annotate("web", json!({"paused": null})).await;
    stage.closed("web", &balancer, 80).await;
}

#[tokio::test]
async fn a_listener_that_was_disabled_by_hand_is_never_enabled() {
    let (stage, _simulator) = Stage::simulated().await;
    let _controller = stage.controller(&[OVN]).await;
    let balancer = stage.expose("web", json!({}), ports(&[80, 443])).await;
    let path = format!("listeners/{}", balancer.listener(443).await.id());
    balancer.by_hand("PUT", &path, json!({"listener": {"admin_state_up": false}})).await;

    stage.edit("web", source_ranges(&[OFFICE])).await;
    stage.closed("web", &balancer, 80).await;
    stage.edit("web", source_ranges(&[])).await;

    eventually("port 80 to open", async || balancer.listener(80).await["admin_state_up"] == true)
        .await;
    stage.condition("web", "Disabled").await;
    assert_eq!(balancer.listener(443).await["admin_state_up"], false);
}

#[tokio::test]
async fn another_group_that_opens_the_node_ports_more_widely_closes_an_ovn_service() {
    let (stage, _simulator) = Stage::simulated().await;
    let group = stage.add_node_group().await;
    let _controller = stage.controller(&[OVN, MANAGED, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), source_ranges(&[OFFICE])).await;

    let rule = stage.add_rule(&group, json!({"remote_ip_prefix": "0.0.0.0/0"})).await;
    stage.closed("web", &balancer, 80).await;
    let message = stage.condition("web", UNENFORCEABLE).await;
    assert!(message.contains(&group) && message.contains(&rule), "{message}");

    stage.cloud.neutron().delete(&format!("security-group-rules/{rule}")).await;
    stage.open("web", &balancer, 80).await;
}

#[tokio::test]
async fn rules_for_the_nodes_own_groups_subnets_and_pods_or_for_other_ports_close_nothing() {
    let (stage, simulator) = Stage::simulated().await;
    stage.cluster.patch_node(&stage.servers[0].name, harness::pod_cidrs(0)).await;
    let group = stage.add_node_group().await;
    for harmless in [
        json!({"remote_group_id": group}),
        json!({"remote_ip_prefix": "10.0.0.0/20"}),
        json!({"remote_ip_prefix": "10.128.0.0/24"}),
        json!({"remote_ip_prefix": "172.20.0.0/16"}),
        json!({"remote_ip_prefix": "192.0.2.128/25"}),
        json!({"port_range_min": 22, "port_range_max": 22}),
        json!({"protocol": "udp"}),
        json!({"protocol": "icmp", "port_range_min": null, "port_range_max": null}),
        json!({"ethertype": "IPv6"}),
        json!({"direction": "egress"}),
    ] {
        stage.add_rule(&group, harmless).await;
    }
    let builder = stage.builder(&[OVN, MANAGED, FAST_RESYNC]);
    let controller = builder.flag("--cluster-cidr=172.20.0.0/16").start().await;

    let balancer = stage.expose("web", json!({}), source_ranges(&[OFFICE])).await;

    resynced(&controller).await;
    stage.open("web", &balancer, 80).await;
    assert_never_closed(&simulator);
}

/// Fails every read of security groups by ID, and waits until the controller has met that.
async fn hide_the_nodes_groups(simulator: &SimulatedCloud) {
    simulator.traffic().clear_log();
    simulator.traffic().inject(|request| {
        let by_name = request.query.iter().any(|(key, _)| key == "name");
        (request.is("GET", "/security-group") && !by_name).then(|| Fault::status(500))
    });
    eventually("a failed read", async || {
        simulator.traffic().requests().iter().any(|it| it.faulted)
    })
    .await;
}

#[tokio::test]
async fn a_failed_read_of_the_nodes_groups_neither_closes_nor_reopens() {
    let (stage, simulator) = Stage::simulated().await;
    let group = stage.add_node_group().await;
    let _controller = stage.controller(&[OVN, MANAGED, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), source_ranges(&[OFFICE])).await;
    let is_open = async || balancer.listener(80).await["admin_state_up"] == true;

    hide_the_nodes_groups(&simulator).await;
    consistently("the port to stay open", A_WHILE * 3, is_open).await;

    stage.add_rule(&group, json!({})).await;
    simulator.traffic().heal();
    stage.closed("web", &balancer, 80).await;
    hide_the_nodes_groups(&simulator).await;
    consistently("the port to stay closed", A_WHILE * 3, async || !is_open().await).await;
}

#[tokio::test]
async fn the_rules_for_everyone_go_even_if_the_quota_refuses_the_new_ranges() {
    let (stage, simulator) = Stage::simulated().await;
    simulator.configure(|settings| settings.quotas.extend([(Kind::SecurityGroupRule, 100)]));
    let _controller = stage.controller(&[OVN, MANAGED]).await;
    stage.expose("web", json!({}), ports(&[80, 443])).await;
    assert_eq!(stage.admitted("web").await, set(["0.0.0.0/0"]));
    let ranges = set((0..60).map(|index| format!("198.18.{}.0/24", index * 2)));

    stage.edit("web", json!({"loadBalancerSourceRanges": ranges})).await;

    eventually("only the asked ranges", async || stage.admitted("web").await.is_subset(&ranges))
        .await;
    stage.condition("web", "QuotaExceeded").await;
}

#[tokio::test]
async fn ordinary_services_are_never_closed() {
    let (stage, simulator) = Stage::simulated().await;
    let ovn = json!({"lb-provider": "ovn"});
    let portable = json!({
        "service.beta.kubernetes.io/aws-load-balancer-internal": "true",
        "service.beta.kubernetes.io/aws-load-balancer-ssl-cert": "arn",
        "service.beta.kubernetes.io/azure-load-balancer-internal": "true",
        "service.beta.kubernetes.io/oci-load-balancer-internal": "true",
        "service.beta.kubernetes.io/oci-load-balancer-tls-secret": "web",
        "networking.gke.io/load-balancer-type": "Internal",
    });
    let services = [
        ("ovn", ovn.clone(), json!({})),
        ("ovn-for-everyone", ovn, source_ranges(&["0.0.0.0/0"])),
        ("amphora", json!({}), source_ranges(&[OFFICE])),
        ("portable", portable, json!({})),
    ];
    let controller = stage.controller(&[FAST_RESYNC]).await;

    for (service, annotations, spec) in services.clone() {
        stage.expose(service, annotations, spec).await;
    }
    resynced(&controller).await;

    for (service, ..) in services {
        assert!(stage.ready(service).await.public_address().await.is_some(), "{service}");
    }
    assert_never_closed(&simulator);
}

#[tokio::test]
async fn the_default_group_and_a_server_deleted_before_its_node_close_nothing() {
    let (stage, simulator) = Stage::simulated().await;
    let controller = stage.controller(&[OVN, MANAGED, FAST_RESYNC]).await;
    let balancer = stage.expose("web", json!({}), source_ranges(&[OFFICE])).await;

    simulator.delete_server(&stage.servers[0].id);
    resynced(&controller).await;
    stage.cluster.delete_node(&stage.servers[0].name).await;

    balancer.await_members(80, stage.members_on("web", &stage.servers[1..]).await).await;
    stage.open("web", &balancer, 80).await;
    assert_never_closed(&simulator);
}

#[tokio::test]
async fn an_internal_service_with_a_unique_local_vip_is_left_open() {
    let simulator = SimulatedCloud::start().await;
    let cloud = Cloud::simulated(&simulator);
    let network = cloud.create_network("unique-local").await;
    cloud.create_subnet(&network, "unique-local", "fd12:3456::/64").await;
    let server = cloud.boot_with("node", json!({"networks": [{"uuid": network}]})).await;
    let stage = Stage::with(Cluster::lease().await, cloud, vec![server]).await;
    let _controller = stage.bare_builder().config("[LoadBalancer]").start().await;

    for provider in ["amphora", "ovn"] {
        let annotations = json!({INTERNAL: "true", "lb-provider": provider});
        let balancer = stage.expose(provider, annotations, ip_families(&["IPv6"])).await;
        eventually_eq("the members", 1, async || balancer.members(80).await.len()).await;
        let ranges = texts(&balancer.listener(80).await["allowed_cidrs"]);
        assert!(ranges.is_subset(&set(["::/0"])), "{ranges:?}");
    }
    assert_never_closed(&simulator);
}
