use harness::{KeyPair, Permission, ValueExt, eventually, eventually_eq, json, merged, unique};

use super::{DELETE, LIST, annotated, verdicts};
use crate::support::{Caller, World};

#[tokio::test]
async fn leaks_are_listed_and_then_deleted_and_all_else_stays() {
    let world = World::in_a_new_project().await;
    world.cluster.join_initialized(&world.cloud.boot(&unique("node")).await).await;
    world.cluster.put_tls_secret("web", &KeyPair::rsa("web.example.com")).await;
    let controller = world.marking().start().await;
    let mine = world.cloud.create_floating_ip(json!({"description": "mine"})).await;
    let supplied = json!({"spec": {"loadBalancerIP": mine["floating_ip_address"]}});
    let (web, kept, supplied, live) = tokio::join!(
        world.expose("web", annotated("tls-secret", "web")),
        world.expose("kept", annotated("keep-floatingip", "true")),
        world.expose("supplied", supplied),
        world.expose("live", json!({})),
    );
    let listeners = format!("listeners?loadbalancer_id={}", web.balancer);
    let listener = world.cloud.octavia().list(&listeners).await.remove(0);
    let old = listener.text("default_tls_container_ref");
    let used = world.store_secret(&live.uid, &world.cluster.uid().await).await;
    let clean = controller.run(&["cleanup"]).await;
    assert!(clean.code == 0 && clean.stdout.ends_with("No leaks.\n"), "{clean}");

    world.abandon(&controller, &["web", "kept", "supplied"]).await;
    let nameless = world.store_secret(&web.uid, "unknown").await;
    let writes = (controller.cloud_writes(), world.cluster.changes().len());
    let events = world.cluster.all_events().await.len();
    let (text, listed) =
        (controller.run(&["cleanup", "--release-floating-ips"]).await, controller.run(LIST).await);

    let expected = |verdict: &str| {
        let kinds =
            [("floating_ip", 1), ("load_balancer", 3), ("secret", 1), ("security_group", 3)];
        let mut all: Vec<_> =
            kinds.iter().flat_map(|(kind, n)| vec![format!("{verdict} {kind}"); *n]).collect();
        all.extend(["kept floating_ip", "kept floating_ip", "unproven secret"].map(String::from));
        all.sort();
        all
    };
    assert_eq!(verdicts(&listed, 2), expected("proven"), "{listed}");
    assert!(text.stdout.contains(&format!("proven   floating IP {} (", web.address)), "{text}");
    assert!(text.stdout.contains("- its Service had keep-floatingip\n"), "{text}");
    assert!(!text.stdout.contains('\x1b'), "colour is only for terminals");
    assert_eq!(controller.cloud_writes(), writes.0);

    let deleted = controller.run(DELETE).await;

    assert_eq!(verdicts(&deleted, 2), expected("deleted"), "{deleted}");
    for made in [&web, &kept, &supplied] {
        assert!(!world.has_balancer(made).await && !world.has_group(made).await);
    }
    assert_eq!(world.floating_ip(&web).await, None);
    assert_eq!(world.floating_ip(&kept).await.unwrap().text("description"), "");
    assert_eq!(world.floating_ip(&supplied).await.unwrap().text("description"), "mine");
    assert!(!world.has_secret(old).await);
    assert!(world.has_secret(&used).await && world.has_secret(&nameless).await);
    assert_eq!(controller.run(&["plan"]).await.code, 0, "the living Service is whole");
    assert_eq!(world.cluster.changes().len(), writes.1);
    assert_eq!(world.cluster.all_events().await.len(), events);
    assert_eq!(verdicts(&controller.run(DELETE).await, 2), ["unproven secret"]);
}

#[tokio::test]
async fn what_was_made_without_the_clusters_id_is_listed_and_never_deleted() {
    let (world, _simulator) = World::without_barbican().await;
    world.cluster.join_initialized(&world.server().await).await;
    let setup = world.controller().load_balancers().config("manage-security-groups = true");
    let controller = setup.start().await;
    world.expose("web", json!({})).await;
    world.abandon(&controller, &["web"]).await;
    let (writes, admin) = (controller.cloud_writes(), world.marking());

    let (blind, seeing) = (controller.run(DELETE).await, admin.run(DELETE).await);

    let expected = ["unproven floating_ip", "unproven load_balancer", "unproven security_group"];
    assert_eq!(verdicts(&blind, 2), expected);
    assert_eq!(verdicts(&seeing, 2), expected);
    assert!(blind.json()["notes"].to_string().contains("kube-system"), "{blind}");
    assert_eq!(controller.cloud_writes(), writes);
    assert!(admin.requests().iter().all(|request| !request.is_write()));
}

#[tokio::test]
async fn a_shared_load_balancer_is_a_leak_only_when_its_last_service_is_gone() {
    let (world, _simulator) = World::without_barbican().await;
    world.cluster.join_initialized(&world.server().await).await;
    let controller = world.marking().config("cascade-delete = false").start().await;
    let owner = world.expose("owner", json!({})).await;
    let port = json!({"spec": {"ports": [{"port": 81}]}});
    let guest =
        world.expose("guest", merged(port, annotated("load-balancer-id", &owner.balancer))).await;

    world.abandon(&controller, &["owner"]).await;
    assert_eq!(verdicts(&controller.run(DELETE).await, 0), ["deleted security_group"]);
    assert!(world.has_balancer(&guest).await && world.has_group(&guest).await);

    world.abandon(&controller, &["guest"]).await;
    let other_class = json!({"spec": {"loadBalancerClass": "example.com/other"}});
    let user = merged(other_class, annotated("load-balancer-id", &owner.balancer));
    world.cluster.create_service("user", user).await;
    assert_eq!(verdicts(&controller.run(LIST).await, 2), ["proven security_group"]);

    world.cluster.delete_service("user").await;
    let expected = ["deleted floating_ip", "deleted load_balancer", "deleted security_group"];
    assert_eq!(verdicts(&controller.run(DELETE).await, 0), expected);
    assert!(!world.has_balancer(&guest).await);
    assert!(controller.requests().iter().all(|request| !request.uri.contains("cascade")));
}

#[tokio::test]
async fn an_address_whose_service_asked_to_keep_it_while_the_controller_was_down_survives_cleanup()
{
    let (world, _simulator) = World::without_barbican().await;
    world.cluster.join_initialized(&world.server().await).await;
    let controller = world.marking().start().await;
    let web = world.expose("web", json!({})).await;
    controller.kill();
    world.cluster.patch_service("web", annotated("keep-floatingip", "true")).await;
    world.abandon(&controller, &["web"]).await;

    let output = controller.run(&["cleanup", "--delete", "--output=json"]).await;

    let expected = ["deleted load_balancer", "deleted security_group", "kept floating_ip"];
    assert_eq!(verdicts(&output, 0), expected);
    assert!(output.stdout.contains("--release-floating-ips"), "{output}");
    assert!(world.floating_ip(&web).await.unwrap()["port_id"].is_null());
    assert!(verdicts(&controller.run(DELETE).await, 0).is_empty());
}

#[tokio::test]
async fn the_load_balancer_shows_whether_its_address_is_kept() {
    let (world, _simulator) = World::without_barbican().await;
    world.cluster.join_initialized(&world.server().await).await;
    let _controller = world.marking().start().await;
    let web = world.expose("web", json!({})).await;
    let tag = json!(format!("kube_keep_address_uid_{}", web.uid));

    for keep in [true, false] {
        world.cluster.patch_service("web", annotated("keep-floatingip", &keep.to_string())).await;
        eventually_eq("the tag", keep, async || {
            let path = format!("loadbalancers/{}", web.balancer);
            world.cloud.octavia().get(&path).await.items("tags").contains(&tag)
        })
        .await;
    }
}

#[tokio::test]
async fn the_controller_counts_leaks_and_leaves_them() {
    let (world, _simulator) = World::without_barbican().await;
    world.cluster.join_initialized(&world.server().await).await;
    let setup = world.marking().config("resync-period = 300ms").allow(Permission::DELEGATE_AUTH);
    let controller = setup.serving().start().await;
    let web = world.expose("web", json!({})).await;
    let scraper = Caller::with_token(&controller, world.cluster.admin_token());
    let series = r#"cloudprovider_openstack_leaks{kind="load_balancer",verdict="proven"}"#;
    let counts =
        async |n| eventually_eq(series, Some(n), async || scraper.metric(series).await).await;
    counts(0.0).await;

    world.abandon(&controller, &["web"]).await;
    let writes = controller.cloud_writes();
    controller.restart();
    eventually("the endpoint", async || scraper.status("/readyz").await == Some(200)).await;

    counts(1.0).await;
    controller.await_log("`cleanup` lists them").await;
    assert!(world.has_balancer(&web).await);
    assert_eq!(controller.cloud_writes(), writes);
    assert_eq!(controller.run(DELETE).await.code, 0);
    counts(0.0).await;
}
