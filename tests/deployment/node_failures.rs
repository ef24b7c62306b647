//! Nodes stop, leave and are replaced, and clients go on being served.

use std::collections::BTreeMap;

use futures::future::join_all;
use harness::packets::{
    Answer, Client, Connection, ECHO, EXCLUDE_LABEL, Exposed, HTTP, LiveCluster, NODES, Provider,
    Setup,
};
use harness::{Lab, NodeExt, SHUTDOWN_TAINT, ValueExt, eventually, json};

#[tokio::test]
async fn a_stopped_servers_node_leaves_the_pools_and_comes_back_with_it() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let expose = |provider| live.expose(provider, json!({}), json!({}));
    let services = <[_; 2]>::from(tokio::join!(expose(Provider::Amphora), expose(Provider::Ovn)));
    let all_are_served_by = async |nodes: &[&str]| {
        for web in &services {
            web.await_members(nodes.len()).await;
            eventually("answers from exactly those nodes", async || {
                Answer::nodes(&Client::outside().is_served(web.socket(HTTP)).await) == nodes
            })
            .await;
        }
    };
    all_are_served_by(&NODES).await;
    let server = live.cloud.server_named("n3").await;

    live.cloud.stop_server(&server).await;
    eventually("the taint", async || live.cluster.node("n3").await.has_taint(SHUTDOWN_TAINT)).await;
    all_are_served_by(&NODES[..2]).await;

    live.cloud.start_server(&server).await;
    all_are_served_by(&NODES).await;
    for web in services {
        web.delete().await;
    }
}

/// OVN's router translates the replies of present members only, so it cuts one that leaves.
#[tokio::test]
async fn connections_outlast_their_nodes_leaving_an_amphoras_pool_but_not_ovns() {
    let live = LiveCluster::take(Setup::ManagedGroups).await;
    let spec = json!({"externalTrafficPolicy": "Local", "ports": [Exposed::port(HTTP), Exposed::port(ECHO)]});
    let expose = |provider| live.expose(provider, json!({}), spec.clone());
    let (amphora, ovn) = tokio::join!(expose(Provider::Amphora), expose(Provider::Ovn));
    let (mut on_amphora, mut on_ovn) = tokio::join!(hold_to_all(&amphora), hold_to_all(&ovn));

    live.kubectl(&["label", "node", "n3", &format!("{EXCLUDE_LABEL}=true")]).await;
    eventually("n3 to get no new connection", async || {
        assert_eq!(nodes_cut_off(&mut on_amphora).await, [""; 0]);
        let hold = async |_| Client::outside().hold(amphora.socket(ECHO)).await.node;
        join_all((0..6).map(hold)).await.iter().all(|node| node != "n3")
    })
    .await;
    amphora.await_members(2).await;
    ovn.await_members(2).await;

    eventually("OVN to cut n3 alone", async || nodes_cut_off(&mut on_ovn).await == ["n3"]).await;
    assert_eq!(nodes_cut_off(&mut on_amphora).await, [""; 0]);
    live.kubectl(&["label", "node", "n3", &format!("{EXCLUDE_LABEL}-")]).await;
    tokio::join!(amphora.delete(), ovn.delete());
}

/// One connection to the pod of each node.
async fn hold_to_all(web: &Exposed) -> BTreeMap<String, Connection> {
    Client::outside().is_served(web.socket(HTTP)).await;
    let mut connections = BTreeMap::new();
    eventually("a connection to each node", async || {
        let connection = Client::outside().hold(web.socket(ECHO)).await;
        connections.insert(connection.node.clone(), connection);
        connections.len() == NODES.len()
    })
    .await;
    connections
}

async fn nodes_cut_off(connections: &mut BTreeMap<String, Connection>) -> Vec<&str> {
    let check = connections
        .iter_mut()
        .map(async |(node, it)| (!it.is_alive().await).then_some(node.as_str()));
    join_all(check).await.into_iter().flatten().collect()
}

/// One added node has both of its misfortunes, since adding it takes a while.
#[tokio::test]
async fn a_nodes_new_port_joins_the_group_and_its_address_gets_nothing_once_it_is_a_strangers() {
    let live = LiveCluster::take(Setup::ManagedGroups).await;
    let name = harness::unique("n4");
    Lab::get().run(&["node", "add", &name]).await;
    live.cluster.await_initialized(&name).await;
    live.run_pods().await;
    let selector = json!({"node-selector": format!("kubernetes.io/hostname={name}")});
    let web = live.expose(Provider::Ovn, selector, json!({})).await;
    Client::outside().is_served(web.socket(HTTP)).await;
    let (server, neutron) = (live.cloud.server_named(&name).await, live.cloud.neutron());
    let old = neutron.get(&format!("ports/{}", server.port())).await;
    let default_group = neutron.list("security-groups?name=default").await.remove(0);
    let port_like_the_old = async |group: &str| {
        let path = format!("ports/{}", old.id());
        eventually("the old port to go", async || neutron.find(&path).await.is_none()).await;
        let fields = json!({
            "network_id": old["network_id"],
            "fixed_ips": old["fixed_ips"],
            "security_groups": [default_group["id"], live.cloud.manifest()["security_groups"][group]],
        });
        neutron.create("ports", fields).await.id().to_owned()
    };

    let interfaces = format!("servers/{}/os-interface", server.id);
    live.cloud.nova().delete(&format!("{interfaces}/{}", server.port())).await;
    let new = port_like_the_old("pods").await;
    live.cloud.nova().post(&interfaces, json!({"interfaceAttachment": {"port_id": new}})).await;
    web.annotate(json!({"pool-tags": "spares-the-wait-for-a-resync"})).await;
    Client::outside().is_served(web.socket(HTTP)).await;

    live.cloud.delete_server(&server).await;
    neutron.delete(&format!("ports/{new}")).await;
    let networks = json!({"networks": [{"port": port_like_the_old("node-ports").await}]});
    let stranger = live.cloud.boot_with(&harness::unique("stranger"), networks).await;
    let node_port = harness::ServiceExt::node_ports(&live.cluster.service(&web.name).await)[0];
    let answer = "read -r _; read -r _; read -r _; echo stranger 192.0.2.1";
    let listen = format!(
        "setsid -f socat TCP-LISTEN:{node_port},fork,reuseaddr 'SYSTEM:{answer}' >/dev/null 2>&1"
    );
    Lab::get().run(&["exec", &stranger.name, "sh", "-c", &listen]).await;

    // Kubernetes takes most of a minute to mark the Node. The stopped server's test covers that.
    live.cluster.set_ready(&name, false).await;
    eventually("the Node to go", async || live.cluster.find_node(&name).await.is_none()).await;
    web.await_members(0).await;
    Client::outside().comes_to_get_nothing(web.socket(HTTP)).await;
    // The stranger does answer whoever is sent to it.
    let directly = std::net::SocketAddr::new(stranger.addresses[0], node_port.try_into().unwrap());
    Client::on(&live.cloud.shared_servers(1).await[0]).is_served(directly).await;
    live.cloud.delete_server(&stranger).await;
    web.delete().await;
}
