use super::*;

/// The IP addresses, as in `InternalIP 10.0.0.5`.
async fn ips(cluster: &Cluster, name: &str) -> Vec<String> {
    let node = cluster.await_initialized(name).await;
    let ips = node.addresses().into_iter().filter(|(kind, _)| *kind != "Hostname");
    ips.map(|(kind, address)| format!("{kind} {address}")).collect()
}

fn internal(address: impl std::fmt::Display) -> String {
    format!("InternalIP {address}")
}

fn external(address: impl std::fmt::Display) -> String {
    format!("ExternalIP {address}")
}

async fn network(cloud: &Cloud, name: &str, cidr: &str) -> String {
    let network = cloud.create_network(name).await;
    cloud.create_subnet(&network, name, cidr).await;
    network
}

/// On `private`, and then on a network of the given name.
async fn boot_with_two_nics(cloud: &Cloud, second: &str) -> Server {
    let second = network(cloud, second, "10.1.0.0/24").await;
    let networks = json!([{"uuid": cloud.network("private")}, {"uuid": second}]);
    cloud.boot_with(&unique("worker"), json!({"networks": networks})).await
}

#[tokio::test]
async fn every_networking_key_shapes_a_multi_nic_nodes_addresses() {
    let (cluster, cloud) = lab().await;
    // This name sorts before the boot NIC's.
    let second = unique("backend");
    let server = boot_with_two_nics(&cloud, &second).await;
    let [v4, v6, other] = server.addresses[..] else { panic!("{:?}", server.addresses) };

    for (setting, expected) in [
        (String::new(), vec![internal(v4), internal(v6), internal(other)]),
        ("ipv6-support-disabled=true".into(), vec![internal(v4), internal(other)]),
        (
            format!("public-network-name={second}"),
            vec![internal(v4), internal(v6), external(other)],
        ),
        (format!("internal-network-name={second}"), vec![internal(other)]),
        (
            "address-sort-order=10.1.0.0/16,2001:db8::/32".into(),
            vec![internal(other), internal(v6), internal(v4)],
        ),
    ] {
        cluster.join(&server).await;
        let _controller =
            controller(&cluster, &cloud).config(format!("[Networking]\n{setting}")).start().await;
        assert_eq!(ips(&cluster, &server.name).await, expected, "{setting}");
        cluster.delete_node(&server.name).await;
    }
}

#[tokio::test]
async fn a_trunks_subports_access_addresses_and_the_hostname_are_listed() {
    let (cluster, cloud) = chosen().await;
    let neutron = cloud.neutron();
    let vlan = network(&cloud, &unique("vlan"), "10.9.0.0/24").await;
    let parent = neutron.create("ports", json!({"network_id": cloud.network("private")})).await;
    let subport = neutron.create("ports", json!({"network_id": vlan})).await;
    let tagged =
        json!({"port_id": subport.id(), "segmentation_type": "vlan", "segmentation_id": 7});
    neutron.create("trunks", json!({"port_id": parent.id(), "sub_ports": [tagged]})).await;
    let fields = json!({
        "networks": [{"port": parent.id()}],
        "accessIPv4": "192.0.2.7",
        "metadata": {"hostname": "from-nova"},
    });
    let server = cloud.boot_with(&unique("worker"), fields).await;
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).start().await;

    assert_eq!(
        cluster.await_initialized(&server.name).await.addresses(),
        [
            ("InternalIP", &*server.ipv4()),
            ("InternalIP", &*server.ipv6()),
            ("InternalIP", subport["fixed_ips"][0].text("ip_address")),
            ("ExternalIP", "192.0.2.7"),
            ("Hostname", "from-nova"),
        ]
    );
}

#[tokio::test]
async fn a_floating_ip_comes_and_goes_with_the_refresh() {
    let (cluster, cloud) = chosen().await;
    let server = cloud.boot(&unique("worker")).await;
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).flag(FAST_REFRESH).start().await;
    let fixed = ips(&cluster, &server.name).await;

    let floating = cloud.create_floating_ip(json!({"port_id": server.port()})).await;
    let with_it = [fixed.clone(), vec![external(floating.text("floating_ip_address"))]].concat();
    eventually_eq("the addresses", with_it, async || ips(&cluster, &server.name).await).await;

    cloud.neutron().delete(&format!("floatingips/{}", floating.id())).await;
    eventually_eq("the addresses", fixed, async || ips(&cluster, &server.name).await).await;
}

#[tokio::test]
async fn the_kubelets_node_ips_come_first_and_an_unknown_one_blocks_the_node() {
    let (cluster, cloud, _simulator) = simulated().await;
    let server = boot_with_two_nics(&cloud, "second").await;
    let [_, v6, other] = server.addresses[..] else { panic!("{:?}", server.addresses) };
    let node_ip = |text: &str| json!({"metadata": {"annotations": {"alpha.kubernetes.io/provided-node-ip": text}}});
    cluster.join_with(&server, node_ip("10.99.0.1")).await;
    let _controller = controller(&cluster, &cloud).start().await;
    let message = cluster.await_event("Node", &server.name, "FailedToInitializeNode").await;
    assert!(message.contains("--node-ip 10.99.0.1 is not among"), "{message}");
    assert!(cluster.node(&server.name).await.has_taint(UNINITIALIZED_TAINT));

    cluster.patch_node(&server.name, node_ip(&format!("{v6},{other}"))).await;
    assert_eq!(ips(&cluster, &server.name).await, [internal(v6), internal(other)]);

    cluster.patch_node(&server.name, node_ip(&server.ipv4())).await;
    eventually_eq("the addresses", [internal(server.ipv4())], async || {
        ips(&cluster, &server.name).await
    })
    .await;
}

#[tokio::test]
async fn addresses_do_not_flap_when_neutron_lists_ports_in_another_order() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = boot_with_two_nics(&cloud, "second").await;
    simulator.configure(|settings| settings.reverse_ports = true);
    cluster.join(&server).await;
    let controller = controller(&cluster, &cloud).flag(FAST_REFRESH).start().await;
    assert_eq!(
        ips(&cluster, &server.name).await,
        Vec::from_iter(server.addresses.iter().map(internal))
    );
    let before = cluster.node(&server.name).await;

    simulator.configure(|settings| settings.reverse_ports = false);
    await_checks(&controller, 2).await;
    simulator.set_server_status(&server.id, "SHUTOFF");
    await_checks(&controller, 2).await;

    assert_eq!(cluster.node(&server.name).await, before);
}

#[tokio::test]
async fn a_sort_order_that_interleaves_types_is_written_only_once() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    cloud.create_floating_ip(json!({"port_id": server.port()})).await;
    cluster.join(&server).await;
    let config = "[Networking]\naddress-sort-order=10.0.0.0/8,0.0.0.0/0,::/0";
    let controller = controller(&cluster, &cloud).config(config).flag(FAST_REFRESH).start().await;
    cluster.await_initialized("worker").await;

    await_checks(&controller, 3).await;
    let patches = cluster.changes().into_iter().filter(|call| call.resource == "nodes/status");
    assert_eq!(patches.count(), 1);
}

#[tokio::test]
async fn addresses_have_the_right_types_while_nova_knows_none_of_them() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = boot_with_two_nics(&cloud, "provider").await;
    let [v4, v6, other] = server.addresses[..] else { panic!("{:?}", server.addresses) };
    let floating = cloud.create_floating_ip(json!({"port_id": server.port()})).await;
    simulator.blank_addresses(&server.id);
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud)
        .config("[Networking]\npublic-network-name=provider")
        .start()
        .await;

    let floating = external(floating.text("floating_ip_address"));
    assert_eq!(
        ips(&cluster, &server.name).await,
        [internal(v4), internal(v6), floating, external(other)]
    );
}

#[tokio::test]
async fn an_address_that_only_novas_cache_still_had_goes_without_waiting_for_the_refresh() {
    let (cluster, cloud, simulator) = simulated().await;
    let server = Server::from(simulator.add_server("worker"));
    let floating = cloud.create_floating_ip(json!({"port_id": server.port()})).await;
    simulator.freeze_addresses(&server.id);
    cloud.neutron().delete(&format!("floatingips/{}", floating.id())).await;
    cluster.join(&server).await;
    let _controller =
        controller(&cluster, &cloud).flag("--node-status-update-frequency=24h").start().await;
    cluster.await_initialized("worker").await;

    simulator.refresh_addresses(&server.id);

    let fixed = [internal(server.ipv4()), internal(server.ipv6())];
    eventually_eq("the addresses", fixed, async || ips(&cluster, "worker").await).await;
}

#[tokio::test]
async fn a_cloud_without_floating_ips_initializes_nodes() {
    let (cluster, cloud, simulator) = simulated().await;
    simulator.configure(|settings| settings.hidden_extensions.extend(["router"]));
    simulator
        .traffic()
        .inject(|request| request.is("GET", "/floatingips").then(|| Fault::status(404)));
    let server = Server::from(simulator.add_server("worker"));
    cluster.join(&server).await;
    let _controller = controller(&cluster, &cloud).start().await;

    assert_eq!(ips(&cluster, "worker").await, [internal(server.ipv4()), internal(server.ipv6())]);
}
