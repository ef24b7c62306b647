use std::{fs, io::Write, os::unix::fs::symlink, time::Duration};

use harness::{Controller, NodeExt, eventually, eventually_eq, json};

use crate::support::{Authority, Caller, LOGGED_IN, Relay, World};

const RELOADED: &str = "reloaded the configuration";

async fn await_current(controller: &Controller, expected: f64) {
    let (caller, name) = (Caller::anonymous(controller), "cloudprovider_openstack_config_current");
    eventually_eq(name, Some(expected), async || caller.metric(name).await).await;
}

async fn assert_refused(controller: &Controller, replacement: &str, reason: &str) {
    let earlier = controller.logs().len();
    controller.write_file("cloud.conf", replacement);
    eventually(reason, async || {
        let logs = controller.logs();
        logs[earlier..].split_once("the old one stays").is_some_and(|(_, s)| s.contains(reason))
    })
    .await;
}

#[tokio::test]
async fn a_secret_updated_by_the_kubelet_takes_effect_and_the_lease_is_kept() {
    let world = World::chosen().await;
    let global = world.cloud.global_section();
    let setup = world
        .controller()
        .file("first/cloud.conf", &global)
        .file("second/cloud.conf", format!("{global}[Networking]\nipv6-support-disabled = true"))
        .flags(["--cloud-config=..data/cloud.conf", "--leader-elect"])
        .flags(["--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m"]);
    symlink("first", setup.path("..data")).unwrap();
    let controller = setup.start().await;
    let server = world.join().await;
    let has_ipv6 = async || {
        world.cluster.node(&server.name).await.addresses().contains(&("InternalIP", &server.ipv6()))
    };
    eventually("an IPv6 address", &has_ipv6).await;

    symlink("second", controller.path("..data_tmp")).unwrap();
    fs::rename(controller.path("..data_tmp"), controller.path("..data")).unwrap();

    eventually("the IPv6 address to go", async || !has_ipv6().await).await;
    assert_eq!(controller.logs().matches(RELOADED).count(), 1);
    assert_eq!(controller.logs().matches("leading").count(), 1);
}

#[tokio::test]
async fn a_replacement_that_is_broken_or_leads_elsewhere_is_reported_and_not_used() {
    let world = World::chosen().await;
    let setup = world.controller().serving().flag("--authorization-always-allow-paths=*");
    let controller = setup.start().await;
    controller.await_log(LOGGED_IN).await;
    let good = world.cloud.global_section();

    for (replacement, reason) in [
        (format!("{good}[Global"), "cloud.conf"),
        (format!("{good}password = wrong"), "Keystone"),
        (format!("{good}region = Elsewhere"), "changes the region"),
        (format!("{good}os-endpoint-type = admin"), "no admin endpoint"),
        (world.cloud.trustee().global_section(), "changes the project"),
    ] {
        assert_refused(&controller, &replacement, reason).await;
    }
    await_current(&controller, 0.0).await;
    world.cluster.await_initialized(&world.join().await.name).await;

    controller.write_file("cloud.conf", format!("{good}\n"));
    await_current(&controller, 1.0).await;
    assert!(!controller.logs().contains(RELOADED), "the same file needs no restart of the work");
}

#[tokio::test]
async fn a_password_in_clouds_yaml_may_be_replaced_before_keystone_knows_it() {
    let world = World::on_the_lab().await;
    let cloud = world.cloud.new_empty_project().await;
    let account = cloud.account();
    let clouds = |password: &str| {
        let auth = json!({
            "auth_url": cloud.url("keystone"),
            "user_id": account.user_id,
            "password": password,
            "project_id": account.project_id,
        });
        json!({"clouds": {"lab": {"auth": auth}}}).to_string()
    };
    let controller = world
        .controller()
        .global("[Global]\nuse-clouds = true\ncloud = lab\nclouds-file = clouds.yaml")
        .file("clouds.yaml", clouds(&account.password))
        .start()
        .await;
    controller.await_log(LOGGED_IN).await;

    controller.write_file("clouds.yaml", clouds("the-next-password"));
    controller.await_log("the old one stays").await;
    let user = format!("users/{}", account.user_id);
    let change = json!({"user": {"password": "the-next-password"}});
    assert_eq!(cloud.admin().keystone().send("PATCH", &user, change).await.status, 200);

    controller.await_log(RELOADED).await;
}

#[tokio::test]
async fn a_wrong_ca_is_named_at_start_and_the_ca_file_is_followed() {
    let world = World::chosen().await;
    let (right, other) = (Authority::generate(), Authority::generate());
    let keystone = Relay::with_tls(world.cloud.url("keystone"), right.server().acceptor()).await;
    let controller = world
        .controller()
        .config(format!("[Global]\nauth-url = {}\nca-file = ca.crt", keystone.url()))
        .file("ca.crt", &other.pem)
        .start()
        .await;

    let line = controller.await_log("can't log in").await;
    assert!(line.contains("TLS") && line.contains("ca-file"), "{line}");

    controller.write_file("ca.crt", &right.pem);
    controller.await_log(LOGGED_IN).await;

    controller.write_file("ca.crt", [other.pem, right.pem].concat());
    controller.await_log(RELOADED).await;
}

#[tokio::test]
async fn a_replica_is_not_ready_until_the_catalog_has_its_region() {
    let world = World::simulated().await;
    let controller = world.controller().serving().config("region = Nowhere").start().await;
    let kubelet = Caller::anonymous(&controller);

    controller.await_log(r#"no public endpoint in region "Nowhere""#).await;
    kubelet.await_status("/livez", 200).await;
    assert_eq!(kubelet.status("/readyz").await, Some(503));

    controller.write_file("cloud.conf", world.cloud.global_section());
    kubelet.await_status("/readyz", 200).await;
}

#[tokio::test]
async fn a_reload_refuses_a_near_miss_of_a_safeguard() {
    let world = World::simulated().await;
    let controller = world.controller().config("[LoadBalancer]\ninternal-lb = true").start().await;
    controller.await_log(LOGGED_IN).await;
    let global = world.cloud.global_section();

    for (sections, reason) in [
        ("[LoadBalancr]\ninternal-lb = true", "did you mean [LoadBalancer]?"),
        ("[LoadBalancer]\ninternl-lb = true", "did you mean internal-lb?"),
        ("#[LoadBalancer]\ninternal-lb = true", "[LoadBalancer] is commented out"),
        ("internal-lb = true", "it belongs in [LoadBalancer]"),
    ] {
        assert_refused(&controller, &format!("{global}{sections}"), reason).await;
    }
    assert!(!controller.logs().contains(RELOADED));

    let harmless = "[LoadBalancer]\ninternal-lb = true\nmonitor-dealy = 9s";
    controller.write_file("cloud.conf", format!("{global}{harmless}"));
    controller.await_log(RELOADED).await;
}

#[tokio::test]
async fn a_near_miss_that_was_there_at_the_start_holds_up_no_other_change() {
    let world = World::simulated().await;
    let controller = world.controller().config("[LoadBalancer]\ninternl-lb = true").start().await;
    controller.await_log(LOGGED_IN).await;

    controller.append_config("[Metadata]\nrequest-timeout = 30s");

    controller.await_log(RELOADED).await;
}

#[tokio::test]
async fn a_reload_lifts_a_restraint_only_when_told_to() {
    let world = World::simulated().await;
    let global = world.cloud.global_section();
    let restraints = "[LoadBalancer]\nenabled = false\nload-balancer-class = example.com/lb\n\
                      [Node]\ndelete-missing = false\n";
    let controller = world.controller().config(restraints).start().await;
    controller.await_log(LOGGED_IN).await;

    let mut lifted = restraints.to_owned();
    for (line, explicit) in [
        ("enabled = false", "enabled = true"),
        ("load-balancer-class = example.com/lb", "load-balancer-class = \"\""),
        ("delete-missing = false", "delete-missing = true"),
    ] {
        let without = format!("{global}{}", restraints.replace(line, ""));
        assert_refused(&controller, &without, &format!("write {explicit}")).await;
        lifted = lifted.replace(line, explicit);
    }
    assert!(!controller.logs().contains(RELOADED));

    controller.write_file("cloud.conf", format!("{global}{lifted}"));
    controller.await_log(RELOADED).await;
}

#[tokio::test]
async fn half_of_a_file_that_is_rewritten_in_place_is_never_used() {
    let world = World::simulated().await;
    let first_half = world.cloud.global_section();
    let second_half = "[LoadBalancer]\ninternal-lb = true\n";
    let setup = world.controller().file("cloud.conf", format!("{first_half}{second_half}"));
    let controller = setup.start().await;
    controller.await_log(LOGGED_IN).await;

    // The first half stands alone nearly all the time, so nearly every look finds it.
    for _ in 0..100 {
        let mut file = fs::File::create(controller.path("cloud.conf")).unwrap();
        file.write_all(first_half.as_bytes()).unwrap();
        tokio::time::sleep(Duration::from_millis(70)).await;
        file.write_all(second_half.as_bytes()).unwrap();
    }
    assert_refused(&controller, "[Global", "expected a header").await;

    assert!(!controller.logs().contains(RELOADED), "{}", controller.logs());
}
