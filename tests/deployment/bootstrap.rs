//! A new cluster's first start. The module's name makes it run first, while the lab is still new.

use harness::packets::{Answer, Client, HTTP, LiveCluster, NODES, Provider};
use harness::{Lab, NodeExt, UNINITIALIZED_TAINT, eventually, json};

use crate::controller_pods;

#[tokio::test]
async fn nodes_without_an_address_come_to_serve_traffic() {
    let live = LiveCluster::take_as_it_is().await;
    if !live.cluster.node(NODES[0]).await.has_taint(UNINITIALIZED_TAINT) {
        make_new(&live).await;
    }
    for name in NODES {
        let node = live.cluster.node(name).await;
        assert!(node.has_taint(UNINITIALIZED_TAINT));
        assert!(node.addresses().iter().all(|(kind, _)| *kind == "Hostname"), "{node:?}");
    }

    live.deploy(&["--by=kustomization"]).await;

    for server in live.servers().await {
        let node = live.cluster.await_initialized(&server.name).await;
        assert_eq!(node.provider_id(), Some(&*server.provider_id()));
        assert!(node.addresses().contains(&("InternalIP", &server.ipv4())), "{node:?}");
    }
    live.run_pods().await;
    let web = live.expose(Provider::Ovn, json!({}), json!({})).await;
    assert_eq!(Answer::nodes(&Client::outside().is_served(web.socket(HTTP)).await), NODES);
    // A restart would put the pod into a back-off of up to five minutes.
    for pod in controller_pods(&live).await {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pod:#}");
    }
    web.delete().await;
}

/// For a lab that has been used: its nodes register anew, with no controller running.
async fn make_new(live: &LiveCluster) {
    Lab::get().run(&["undeploy"]).await;
    live.kubectl(&["delete", "daemonsets", "--all", "--cascade=foreground"]).await;
    for server in live.servers().await {
        live.cloud.stop_server(&server).await;
        let labels = live.cluster.node(&server.name).await.metadata.labels.unwrap();
        live.cluster.delete_node(&server.name).await;
        live.cloud.start_server(&server).await;
        eventually("the Node", async || live.cluster.find_node(&server.name).await).await;
        for role in labels.keys().filter(|key| key.starts_with("node-role.")) {
            live.kubectl(&["label", "node", &server.name, &format!("{role}=")]).await;
        }
    }
}
