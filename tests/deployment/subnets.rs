//! A further subnet on the nodes' network, where any other test's port might get its address.

use harness::packets::{Answer, Client, HTTP, LiveCluster, NODES, Provider, Setup};
use harness::{ValueExt, json};

#[tokio::test]
async fn an_amphora_keeps_both_vips_when_the_nodes_are_on_another_subnet_of_their_network() {
    let live = LiveCluster::take(Setup::Defaults).await;
    let (cloud, neutron) = (&live.cloud, live.cloud.neutron());
    let neighbour = Client::on(&cloud.shared_servers(1).await[0]);
    let subnet = cloud.create_subnet(cloud.network("private"), "vips", "2001:db8:1:1::/64").await;
    let interface = async |action: &str| {
        let path = format!("routers/{}/{action}_router_interface", cloud.router());
        neutron.put(&path, json!({"subnet_id": subnet})).await;
    };
    interface("add").await;

    let spec = json!({"ipFamilyPolicy": "RequireDualStack", "loadBalancerIP": "2001:db8:1:1::50"});
    let web = live.expose(Provider::Amphora, json!({}), spec).await;

    assert_eq!(web.load_balancer().await["additional_vips"][0].text("subnet_id"), subnet);
    Client::outside().is_served(web.socket(HTTP)).await;
    assert_eq!(Answer::nodes(&neighbour.is_served(web.ipv6_socket(HTTP)).await), NODES);
    web.delete().await;
    interface("remove").await;
    neutron.delete(&format!("subnets/{subnet}")).await;
}
