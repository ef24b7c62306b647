//! What the controller makes of cloud.conf and clouds.yaml as people write them.

use harness::{Account, Value, ValueExt};

use crate::support::{World, assert_has};

#[tokio::test]
async fn an_unquoted_password_is_cut_at_a_hash_with_a_warning_that_does_not_print_it() {
    let world = World::new().await;
    let Account { user_id, password, project_id, .. } = world.cloud.account();
    let keys = format!("password={password}#Zq7tail\nuser-id={user_id}\ntenant-id={project_id}");

    let log = world.assert_works(world.logging_in_with(&keys).flag("--v=10")).await;

    assert_has(&log, &["WARN", "cloud.conf:3", "password: the value is cut"]);
    assert!(!log.contains(password) && !log.contains("Zq7tail"), "{log}");
}

#[tokio::test]
async fn misspelt_names_get_a_warning_with_the_line_and_the_nearest_name() {
    let world = World::new().await;
    let slips = "[Router]\nrouter-id = r\n[LoadBalancer]\nfloating-netwrok-id = n\n";
    let controller = world.controller().global(slips).config(world.cloud.global_section());

    let log = world.assert_works(controller).await;

    assert_has(&log, &["WARN", "cloud.conf:1", "[Router]", "did you mean [Route]?"]);
    assert_has(&log, &["WARN", "cloud.conf:4", "did you mean floating-network-id?"]);
}

#[tokio::test]
async fn a_near_miss_of_a_safeguard_fails_check_but_nodes_are_still_served() {
    let world = World::new().await;
    let controller = world.controller().config("[LoadBalancr]\ninternal-lb = true");

    let check = controller.run(&["check", "--output", "json"]).await;
    assert_eq!(check.code, 1, "{check}");
    let report = check.json();
    let failed = |it: &&Value| it["name"] == "cloud.conf" && it["status"] == "failed";
    let failure = report.items("checks").iter().find(failed).expect("a failure of cloud.conf");
    assert_has(failure.text("detail"), &["[LoadBalancr]", "did you mean [LoadBalancer]?"]);

    let log = world.assert_works(controller).await;
    assert_has(&log, &["ERROR", "near miss", "held back"]);
}

#[tokio::test]
async fn the_only_region_that_clouds_yaml_lists_is_used() {
    let world = World::new().await;
    let regions = format!("regions: [{}]", world.cloud.region());

    let log =
        world.assert_works(world.with_clouds_yaml(world.cloud.url("keystone"), &[&regions])).await;

    assert_has(&log, &["logged in to OpenStack", world.cloud.region()]);
}

#[tokio::test]
async fn a_broken_file_stops_the_start_with_every_problem_and_no_secret() {
    let world = World::new().await;
    let keys = "password = \"Zq7secret\n[LoadBalancer]\ncreate-monitor = maybe\nmonitor-delay = 5";

    let run = world.logging_in_with(keys).run(&[]).await;

    assert_eq!(run.code, 1, "{run}");
    assert_has(&run.stderr, &["cloud.conf:3", "a double quote is not closed"]);
    assert_has(&run.stderr, &["cloud.conf:5", "create-monitor: expected true or false"]);
    assert_has(&run.stderr, &["cloud.conf:6", "monitor-delay: expected a duration with units"]);
    assert!(!run.to_string().contains("Zq7secret"), "{run}");
}

#[tokio::test]
async fn a_missing_or_huge_file_is_refused() {
    let world = World::new().await;
    let missing = world.controller().flag("--cloud-config=absent.conf");
    let huge = world.controller().config("#".repeat(1 << 20));

    for (controller, cause) in [(missing, "No such file"), (huge, "larger than 1 MiB")] {
        let run = controller.run(&[]).await;
        assert_eq!(run.code, 1, "{run}");
        assert_has(&run.stderr, &[".conf: can't read the file", cause]);
    }
}

#[tokio::test]
async fn a_file_saved_by_powershell_in_another_hand_works() {
    let world = World::new().await;
    let Account { name, password, .. } = world.cloud.account();
    let text = format!(
        "\u{feff}; OpenStack\r\n[ GLOBAL ]\r\n\tAuth-URL=\"{}/\"\r\n\tUsername = {name}  \r\n\t\
         PASSWORD=\"{password}\" ; rotated yearly\r\n\tTenant-Name={name}\r\n\
         [blockstorage]\r\nignore-volume-az\r\n[loadbalancer]\r\nuse-octavia=\"True\"",
        world.cloud.url("keystone").trim_end_matches("/v3"),
    );
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();

    let log = world.assert_works(world.controller().file("cloud.conf", utf16)).await;

    assert!(!log.contains("cloud.conf:"), "{log}");
}

#[tokio::test]
async fn secure_yaml_completes_the_cloud_that_os_cloud_names() {
    let world = World::new().await;
    let Account { name, password, .. } = world.cloud.account();
    let auth = format!(
        "{{auth_url: '{}', username: {name}, project_name: {name}, password: stale}}",
        world.cloud.url("keystone")
    );
    let controller = world
        .controller()
        .global("[Global]\nuse-clouds = true")
        .file(
            ".config/openstack/clouds.yaml",
            format!("clouds: {{other: {{}}, lab: {{auth: {auth}}}}}"),
        )
        .file("secure.yaml", format!("clouds: {{lab: {{auth: {{password: {password}}}}}}}"))
        .env("OS_CLOUD", "lab");

    world.assert_works(controller).await;
}
