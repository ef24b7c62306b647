use harness::{Cloud, Value, ValueExt, eventually, json, unique};

use crate::{MISSING, assert_has, column};

contracts!(
    refusals_tell_a_missing_server_from_a_missing_route,
    a_server_shows_its_zone_flavor_and_addresses,
    lists_filter_by_pattern_and_page,
    a_server_stops_and_takes_its_port_when_deleted,
);

async fn refusals_tell_a_missing_server_from_a_missing_route(cloud: Cloud) {
    let get = async |path: &str| cloud.nova().send("GET", path, Value::Null).await;

    let server = get(&format!("servers/{MISSING}")).await;
    let message = format!("Instance {MISSING} could not be found.");
    assert_eq!(server.body, json!({"itemNotFound": {"code": 404, "message": message}}));
    let route = get("nothing").await;
    assert_eq!((route.status, route.body.get("itemNotFound")), (404, None));
    for query in ["name=(".to_owned(), format!("marker={MISSING}")] {
        assert_eq!(get(&format!("servers?{query}")).await.body["badRequest"]["code"], 400);
    }
    let too_new = cloud.nova().header("OpenStack-API-Version", "compute 2.999");
    assert_eq!(too_new.send("GET", "servers", Value::Null).await.status, 406);
}

async fn a_server_shows_its_zone_flavor_and_addresses(cloud: Cloud) {
    let booted = &cloud.shared_servers(1).await[0];
    let path = format!("servers/{}", booted.id);

    let server = cloud.nova().get(&path).await;
    assert_has(&server, json!({"status": "ACTIVE", "accessIPv4": "", "metadata": {}}));
    assert_has(&server, json!({"OS-EXT-AZ:availability_zone": "az1"}));
    assert_eq!(server["tenant_id"], cloud.project_id());
    assert_eq!(server.text("hostId").len(), 56);
    let addresses = server["addresses"].items("private");
    assert_eq!(column(addresses, "addr"), [booted.ipv4(), booted.ipv6()]);
    assert_eq!(column(addresses, "OS-EXT-IPS:type"), ["fixed"; 2]);
    let flavor = cloud.nova().get(&format!("flavors/{}", server["flavor"].id())).await;
    assert_eq!(flavor["name"], "m1.small");

    let newer = cloud.nova().header("X-OpenStack-Nova-API-Version", "2.47").get(&path).await;
    assert_eq!(newer["flavor"]["original_name"], "m1.small");
    assert_eq!(newer["flavor"].get("id"), None);
    let interfaces = cloud.nova().list(&format!("{path}/os-interface")).await;
    assert_eq!(column(&interfaces, "port_id"), booted.ports);
}

async fn lists_filter_by_pattern_and_page(cloud: Cloud) {
    let servers = cloud.shared_servers(2).await;
    let [first, second] = [0, 1].map(|index| &servers[index].name);
    let all = "servers/detail?name=^shared-";
    let names = async |path: String| column(&cloud.nova().list(&path).await, "name");
    let has_both = |names: Vec<String>| names.contains(first) && names.contains(second);

    assert_eq!(names(format!("servers?name={}", &first[1..])).await, [first.as_str()]);
    assert_eq!(names(format!("servers?name={first}|{second}")).await, [""; 0]);
    assert!(has_both(names(format!("{all}&uuid={}", servers[0].id)).await), "uuid is ignored");
    assert!(has_both(names(format!("{all}&limit=1")).await));
    let full =
        cloud.nova().send("GET", &format!("servers?name={first}&limit=1"), Value::Null).await.body;
    assert_eq!(full["servers_links"][0]["rel"], "next", "a full last page still has a link");
    let foreign = format!("servers/{}", servers[0].id);
    assert_eq!(cloud.trustee().nova().find(&foreign).await, None);
}

async fn a_server_stops_and_takes_its_port_when_deleted(cloud: Cloud) {
    let server = cloud.boot(&unique("contract")).await;

    cloud.stop_server(&server).await;
    assert_eq!(cloud.nova().list(&format!("servers?name={}", server.name)).await.len(), 1);

    cloud.delete_server(&server).await;
    let port = format!("ports/{}", server.port());
    eventually("the port to go", async || cloud.neutron().find(&port).await.is_none()).await;
}
