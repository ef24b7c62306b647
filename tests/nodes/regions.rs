//! Nodes in two regions. The second is always simulated.

use harness::{merged, pod_cidrs};
use simulated_cloud::SecondRegion;

use super::*;

const TWO: &str = SecondRegion::NAME;
const LABEL: &str = "topology.kubernetes.io/region";
const RECORD: &str = "node.openstack.org/region";

async fn two_regions() -> (Cluster, Cloud, SimulatedCloud, SecondRegion) {
    let (cluster, cloud, first) = simulated().await;
    let second = SecondRegion::beside(cloud.manifest()).await;
    (cluster, cloud, first, second)
}

fn in_both(cluster: &Cluster, cloud: &Cloud, second: &SecondRegion) -> Builder {
    controller(cluster, cloud).config(second.config())
}

fn add(region: &SimulatedCloud, name: &str) -> Server {
    region.add_server(name).into()
}

fn labelled(region: &str) -> Value {
    json!({"metadata": {"labels": {LABEL: region}}})
}

async fn await_record(cluster: &Cluster, node: &str, region: &str) {
    let recorded = async || cluster.node(node).await.metadata.annotations?.remove(RECORD);
    eventually_eq(&format!("the region of {node}"), Some(region.to_owned()), recorded).await;
}

/// Waits until the region has been asked about the server `count` more times.
async fn await_questions(region: &SimulatedCloud, server: &Server, count: usize) {
    let asked = || region.traffic().requests().iter().filter(|it| it.is("GET", &server.id)).count();
    let target = asked() + count;
    eventually("more questions about the server", async || asked() >= target).await;
}

#[tokio::test]
async fn nodes_of_the_lab_and_of_a_second_region_are_initialized_tainted_and_deleted() {
    let (cluster, cloud) = lab().await;
    let second = SecondRegion::beside(cloud.manifest()).await;
    let (near, far) = (cloud.boot(&unique("near")).await, add(&second, "far"));
    for server in [&near, &far] {
        cluster.join(server).await;
    }
    let setup = in_both(&cluster, &cloud, &second);

    let (check, plan) = (setup.run(&["check"]).await, setup.run(&["plan"]).await);
    assert_eq!((check.code, plan.code), (0, 2), "{check}{plan}");
    for line in ["ok    Nova in RegionTwo", "ok    Neutron in RegionTwo", "2 of 2 have a server"] {
        assert!(check.stdout.contains(line), "{check}");
    }
    let regional = format!("openstack://{TWO}/{}", far.id);
    assert!(plan.stdout.contains(&format!("set provider ID {regional}")), "{plan}");

    let controller = setup.start().await;
    for (server, region, id) in [(&near, cloud.region(), near.provider_id()), (&far, TWO, regional)]
    {
        let node = cluster.await_initialized(&server.name).await;
        assert_eq!((node.provider_id(), node.label(LABEL)), (Some(&*id), Some(region)));
        assert!(node.addresses().contains(&("InternalIP", &*server.ipv4())));
        await_record(&cluster, &server.name, region).await;
    }
    assert_eq!(controller.run(&["plan"]).await.code, 0);

    second.set_server_status(&far.id, "SHUTOFF");
    for server in [&near, &far] {
        cluster.set_ready(&server.name, false).await;
    }
    await_taint(&cluster, "far", SHUTDOWN_TAINT, true).await;
    second.delete_server(&far.id);
    await_gone(&cluster, "far").await;
    assert!(cluster.find_node(&near.name).await.is_some());
    cloud.delete_server(&near).await;
    await_gone(&cluster, &near.name).await;
}

#[tokio::test]
async fn a_region_that_hangs_delays_nothing_in_the_other() {
    for first_hangs in [true, false] {
        let (cluster, cloud, first, second) = two_regions().await;
        let (down, up) = if first_hangs { (&first, &*second) } else { (&*second, &first) };
        let [stranded, stopped, deleted] =
            [(down, "stranded"), (up, "stopped"), (up, "deleted")].map(|(at, name)| add(at, name));
        // A request that hangs outlasts the test, so anything that waited for one would fail it.
        let setup = in_both(&cluster, &cloud, &second).config("[Metadata]\nrequest-timeout = 1h");
        let _controller = setup.start().await;
        for server in [&stranded, &stopped, &deleted] {
            cluster.join(server).await;
            cluster.await_initialized(&server.name).await;
        }

        down.traffic().inject(|it| (it.service != Service::Keystone).then_some(Fault::Hang));
        cluster.set_ready("stranded", false).await;
        cluster.join(&add(down, "waiting")).await;
        cluster.join_with(&add(up, "nameless"), without_uuid()).await;
        let hanging = || down.traffic().requests().iter().filter(|it| it.faulted).count();
        eventually("each loop to hang", async || hanging() >= 3).await;

        cluster.join(&add(up, "new")).await;
        cluster
            .join_with(
                &add(up, "hinted"),
                merged(without_uuid(), labelled(if first_hangs { TWO } else { cloud.region() })),
            )
            .await;
        up.set_server_status(&stopped.id, "SHUTOFF");
        up.delete_server(&deleted.id);
        for name in ["stopped", "deleted"] {
            cluster.set_ready(name, false).await;
        }
        for name in ["new", "hinted"] {
            cluster.await_initialized(name).await;
        }
        await_taint(&cluster, "stopped", SHUTDOWN_TAINT, true).await;
        await_gone(&cluster, "deleted").await;
        assert!(cluster.find_node("stranded").await.is_some());
        // The region that hangs may have a server of that name too.
        assert!(cluster.node("nameless").await.has_taint(UNINITIALIZED_TAINT));
    }
}

#[tokio::test]
async fn a_wrong_label_never_lets_the_wrong_region_delete_a_node() {
    let (cluster, cloud, first, second) = two_regions().await;
    cluster.join_initialized(&add(&first, "witness")).await;
    let far = add(&second, "far");
    cluster.join_initialized_with(&far, labelled(cloud.region())).await;
    cluster.set_ready("far", false).await;
    second.traffic().inject(|_| Some(Fault::html(404)));
    let controller = in_both(&cluster, &cloud, &second).start().await;

    await_questions(&first, &far, 6).await;
    assert!(controller.logs().contains("Nova in RegionTwo"));
    second.traffic().heal();
    await_record(&cluster, "far", TWO).await;

    // Nor does a controller that has lost the region.
    controller.write_file("cloud.conf", cloud.global_section());
    let message = cluster.await_event("Node", "far", "NodeNotDeleted").await;
    assert!(message.contains("last seen in region \"RegionTwo\""), "{message}");
}

#[tokio::test]
async fn a_node_whose_server_we_never_saw_is_deleted_only_with_a_region_label() {
    let (cluster, cloud, _first, second) = two_regions().await;
    cluster.join_initialized(&add(&second, "witness")).await;
    for (name, patch) in [("labelled", labelled(TWO)), ("bare", json!({}))] {
        let server = add(&second, name);
        cluster.join_initialized_with(&server, patch).await;
        cluster.set_ready(name, false).await;
        second.delete_server(&server.id);
    }
    let setup = in_both(&cluster, &cloud, &second);
    let plan = setup.run(&["plan"]).await;
    assert_eq!(plan.stdout.matches("delete the Node, as").count(), 1, "{plan}");
    let _controller = setup.start().await;

    await_gone(&cluster, "labelled").await;
    let message = cluster.await_event("Node", "bare", "NodeNotDeleted").await;
    assert!(message.contains(LABEL), "{message}");
    assert!(cluster.find_node("bare").await.is_some());
}

#[tokio::test]
async fn a_name_that_two_regions_have_needs_a_uuid_or_a_label() {
    let (cluster, cloud, first, second) = two_regions().await;
    let [by_uuid, twin, metal] = ["by-uuid", "twin", "metal"].map(|name| {
        first.add_server(name);
        add(&second, name)
    });
    let lone = add(&second, "lone");
    cluster.join_with(&by_uuid, labelled(cloud.region())).await;
    cluster.join(&Server { id: "no-servers-uuid".into(), ..metal.clone() }).await;
    for server in [&twin, &lone] {
        cluster.join_with(server, without_uuid()).await;
    }
    let _controller = in_both(&cluster, &cloud, &second).start().await;

    for name in ["twin", "metal"] {
        let message = cluster.await_event("Node", name, "FailedToInitializeNode").await;
        assert!(message.contains("2 servers match"), "{message}");
        cluster.patch_node(name, labelled(TWO)).await;
    }
    for server in [by_uuid, twin, metal, lone] {
        let node = cluster.await_initialized(&server.name).await;
        assert_eq!(node.provider_id(), Some(&*format!("openstack://{TWO}/{}", server.id)));
    }
}

#[tokio::test]
async fn a_burst_in_one_region_costs_the_other_a_list() {
    let (cluster, cloud, first, second) = two_regions().await;
    let servers = second.add_servers("far", 12);
    for server in &servers {
        cluster.join(&server.clone().into()).await;
    }
    let _controller = in_both(&cluster, &cloud, &second).start().await;
    for server in &servers {
        cluster.await_initialized(&server.name).await;
    }
    let mut requests = first.traffic().requests();
    requests.retain(|it| it.service != Service::Keystone);
    assert_at_most(1, &requests);
}

#[tokio::test]
async fn load_balancers_and_routes_have_only_the_first_regions_nodes() {
    let (cluster, cloud, first, second) = two_regions().await;
    let near = add(&first, "near");
    // Both regions use the same range, so one of these has the address of `near`.
    let far = [add(&second, "far-0"), add(&second, "far-1")];
    assert_eq!(far[0].ipv4(), near.ipv4());
    let controller = in_both(&cluster, &cloud, &second).routes().load_balancers().start().await;
    for (server, index) in [&far[0], &far[1], &near].into_iter().zip(0..) {
        cluster.join_with(server, pod_cidrs(index)).await;
        cluster.await_initialized(&server.name).await;
    }
    cluster.create_service("web", json!({})).await;
    cluster.await_address("web").await;
    eventually("an empty plan", async || controller.run(&["plan"]).await.code == 0).await;

    let members = first.list(Kind::Member);
    assert_eq!(Vec::from_iter(members.iter().map(|it| it.text("name"))), ["near"]);
    let router = first.find(Kind::Router, cloud.router()).unwrap();
    let ranges = router.items("routes").iter().map(|route| &route["destination"]);
    assert_eq!(Vec::from_iter(ranges), Vec::from_iter(pod_cidrs(2)["spec"].items("podCIDRs")));
    for server in &far {
        assert_eq!(cluster.node(&server.name).await.condition("NetworkUnavailable"), None);
    }
    assert_at_most(0, &second.traffic().writes());
}

#[tokio::test]
async fn a_region_that_the_catalog_lacks_fails_the_check_and_stops_no_other() {
    let (cluster, cloud, _first, second) = two_regions().await;
    let setup = in_both(&cluster, &cloud, &second).config("regions = Nowhere");
    let check = setup.run(&["check"]).await;
    assert!(check.code == 1 && check.stdout.contains("Nova in Nowhere: the catalog"), "{check}");

    let controller = setup.start().await;
    controller.await_log("can't use one of [Global] regions").await;
    cluster.join(&add(&second, "far")).await;
    cluster.await_initialized("far").await;
}
