use super::*;

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "topology.openstack.org/host-id";

#[tokio::test]
async fn a_new_node_gets_its_provider_id_labels_and_addresses() {
    let (cluster, cloud) = chosen().await;
    let server = cloud.shared_servers(1).await.remove(0);
    let _controller = controller(&cluster, &cloud).start().await;
    let theirs = json!({"key": "dedicated", "effect": "NoSchedule"});
    let ours = json!({"key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule"});
    cluster.join_with(&server, json!({"spec": {"taints": [theirs, ours]}})).await;

    let node = cluster.await_initialized(&server.name).await;
    assert_eq!(node.provider_id(), Some(&*server.provider_id()));
    assert!(node.has_taint("dedicated"));
    assert_eq!(
        node.addresses(),
        [
            ("InternalIP", &*server.ipv4()),
            ("InternalIP", &*server.ipv6()),
            ("Hostname", &*server.name)
        ]
    );
    let in_nova = cloud.nova().get(&format!("servers/{}", server.id)).await;
    for (key, value) in [
        (INSTANCE_TYPE, "m1.small"),
        ("beta.kubernetes.io/instance-type", "m1.small"),
        (ZONE, "az1"),
        ("failure-domain.beta.kubernetes.io/zone", "az1"),
        ("topology.kubernetes.io/region", cloud.region()),
        ("failure-domain.beta.kubernetes.io/region", cloud.region()),
        (HOST, in_nova.text("hostId")),
    ] {
        assert_eq!(node.label(key), Some(value), "{key}");
    }
    cluster.await_event("Node", &server.name, "Synced").await;
    let patches = cluster.changes().into_iter();
    assert_eq!(Vec::from_iter(patches.map(|call| call.resource)), ["nodes/status", "nodes"]);
}

#[tokio::test]
async fn provider_ids_name_the_region_on_request_and_preset_ones_are_kept() {
    let (cluster, cloud) = chosen().await;
    let servers = cloud.shared_servers(2).await;
    let preset = called("named-by-cluster-api", &servers[1]);
    cluster.join(&servers[0]).await;
    let patch = json!({"spec": {"providerID": preset.provider_id()}});
    cluster.join_with(&preset, harness::merged(patch, without_uuid())).await;
    let only_this = "--controllers=cloud-node";
    let _controller =
        controller(&cluster, &cloud).flag(only_this).env("OS_CCM_REGIONAL", "true").start().await;

    let regional = format!("openstack://{}/{}", cloud.region(), servers[0].id);
    assert_eq!(cluster.await_initialized(&servers[0].name).await.provider_id(), Some(&*regional));
    let node = cluster.await_initialized(&preset.name).await;
    assert_eq!(node.provider_id(), Some(&*preset.provider_id()));
    assert_eq!(node.addresses()[0], ("InternalIP", &*preset.ipv4()));
}

#[tokio::test]
async fn a_node_whose_flavor_was_deleted_initializes() {
    let (cluster, cloud) = chosen().await;
    let (admin, name) = (cloud.admin(), unique("flavor"));
    let flavor = admin
        .nova()
        .create("flavors", json!({"name": name, "ram": 64, "vcpus": 1, "disk": 1}))
        .await;
    let server = cloud.boot_with(&unique("worker"), json!({"flavorRef": flavor.id()})).await;
    admin.nova().delete(&format!("flavors/{}", flavor.id())).await;
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).start().await;

    assert_eq!(cluster.await_initialized(&server.name).await.label(INSTANCE_TYPE), Some(&*name));
}

#[tokio::test]
async fn a_private_flavor_on_an_old_nova_is_labelled_by_its_id() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.traffic().inject(|request| {
        let too_new = !request.header("x-openstack-nova-api-version").is_empty();
        request
            .is("GET", "/flavors/")
            .then(|| Fault::status(403))
            .or(too_new.then(|| Fault::status(406)))
    });
    cluster.join(&simulator.add_server("worker").into()).await;
    let _controller = controller(&cluster, &cloud).start().await;

    let node = cluster.await_initialized("worker").await;
    assert_eq!(node.label(INSTANCE_TYPE), cloud.manifest()["flavor_id"].as_str());
}

#[tokio::test]
async fn the_zone_is_spelled_as_a_label_and_only_the_host_follows_a_migration() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = cloud.boot_with("worker", json!({"availability_zone": "Zone A"})).await;
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).flag(FAST_REFRESH).start().await;
    assert_eq!(cluster.await_initialized("worker").await.label(ZONE), Some("Zone-A"));

    let moved = json!({"hostId": "elsewhere", "OS-EXT-AZ:availability_zone": "Zone B"});
    simulator.overwrite(Kind::Server, &server.id, moved);

    eventually("the new host", async || {
        cluster.node("worker").await.label(HOST) == Some("elsewhere")
    })
    .await;
    assert_eq!(cluster.node("worker").await.label(ZONE), Some("Zone-A"));
}

#[tokio::test]
async fn another_providers_node_is_left_alone_quietly() {
    let (cluster, cloud, simulator) = simulated().await;
    let foreign = Server::from(simulator.add_server("foreign"));
    cluster.join_with(&foreign, json!({"spec": {"providerID": "rke2://foreign"}})).await;
    let before = cluster.set_ready("foreign", false).await;
    cluster.join(&simulator.add_server("ours").into()).await;
    let controller = controller(&cluster, &cloud).flag(FAST_REFRESH).start().await;

    cluster.await_initialized("ours").await;
    await_checks(&controller, 2).await;
    assert_eq!(cluster.node("foreign").await, before);
    assert_eq!(cluster.event_reasons("Node", "foreign").await, [""; 0]);
    assert!(!controller.logs().contains("foreign"));
}

#[tokio::test]
async fn a_node_that_cannot_be_initialized_says_why_and_holds_up_no_other() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("fine"));
    let cases = [
        ("absent", "openstack:///0000", "Nova has no server 0000"),
        ("malformed", "openstack://0000", "is not openstack:///<server ID>"),
        ("far", "openstack://Elsewhere/0000", "region \"Elsewhere\""),
    ];
    for (name, id, _) in cases {
        cluster.join_with(&called(name, &server), json!({"spec": {"providerID": id}})).await;
    }
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).flag("--controllers=cloud-node").start().await;

    cluster.await_initialized("fine").await;
    for (name, _, reason) in cases {
        let message = cluster.await_event("Node", name, "FailedToInitializeNode").await;
        assert!(message.contains(reason), "{message}");
        assert!(cluster.node(name).await.has_taint(UNINITIALIZED_TAINT));
    }
}

#[tokio::test]
async fn a_node_waits_out_a_neutron_outage_with_its_taint_on() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator
        .traffic()
        .inject(|request| (request.service == Service::Neutron).then(|| Fault::status(500)));
    let server = Server::from(simulator.add_server("worker"));
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).start().await;

    let message = cluster.await_event("Node", "worker", "FailedToInitializeNode").await;
    assert!(message.contains("Neutron") && message.contains("request ID"), "{message}");
    assert!(cluster.node("worker").await.has_taint(UNINITIALIZED_TAINT));

    simulator.traffic().heal();
    assert_eq!(cluster.await_initialized("worker").await.addresses()[0].1, server.ipv4());
}

#[tokio::test]
async fn plan_shows_what_would_happen_and_does_none_of_it() {
    let (cluster, cloud, simulator) = simulated().await;
    let [new, gone] = ["new", "gone"].map(|name| Server::from(simulator.add_server(name)));
    cluster.join_with(&new, json!({"spec": {"providerID": new.provider_id()}})).await;
    cluster.join_initialized(&gone).await;
    cluster.set_ready("gone", false).await;
    simulator.delete_server(&gone.id);

    let output = controller(&cluster, &cloud).run(&["plan"]).await;

    assert_eq!(output.code, 2, "{output}");
    for change in ["set addresses", "remove taint", "delete the Node"] {
        assert!(output.stdout.contains(change), "{output}");
    }
    assert_at_most(0, &cluster.writes());
}
