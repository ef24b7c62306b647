use harness::{Cloud, ValueExt, json};

use super::{NO_SUCH_ID, check, without_cluster};
use crate::support::{World, assert_has};

#[tokio::test]
async fn a_healthy_setup_passes_every_check_and_nothing_is_written() {
    let world = World::new().await;
    let World { cloud, cluster, server } = &world;
    cluster.join_initialized(server).await;
    let member_subnet =
        json!({"loadbalancer.openstack.org/member-subnet-id": cloud.subnet("private-v4")});
    cluster.create_service("web/front", json!({"metadata": {"annotations": member_subnet}})).await;
    let keys = format!(
        "network-id = {}\nmember-subnet-id = {}\nfloating-subnet-id = {}\nlb-provider = ovn\n\
         [LoadBalancerClass \"b\"]\nfloating-subnet = *-b\n\
         [Networking]\ninternal-network-name = private",
        cloud.network("private"),
        cloud.subnet("private-v6"),
        cloud.subnet("public-a"),
    );
    let setup = world.controller().load_balancers().config(keys).routes().flag("--leader-elect");

    let checked = check(&setup).await;

    checked.assert_failed(&[]);
    checked.assert("TLS", "warning", "in the clear");
    for (name, text) in [
        ("cloud.conf", "read "),
        ("login", cloud.project_id()),
        ("Nova endpoint", cloud.url("nova")),
        ("Nova API", "version 2."),
        ("Neutron API", "atomic route updates"),
        ("Octavia API", "version 2."),
        ("[Networking] internal-network-name", "private"),
        ("[Route] router-id", cloud.router()),
        ("[LoadBalancer] lb-provider", "ovn"),
        ("[LoadBalancer] network-id", "private"),
        ("[LoadBalancer] subnet-id", "private-v4 10.0.0.0/20"),
        ("[LoadBalancer] member-subnet-id", "private-v6"),
        ("[LoadBalancer] floating-network-id", "public"),
        ("[LoadBalancer] floating-subnet-id", "on public"),
        ("[LoadBalancerClass \"b\"] floating-subnet", "public-b"),
        ("Neutron quotas", "unlimited"),
        ("Octavia quotas", "unlimited"),
        ("Kubernetes", "v1."),
        (&format!("permissions of {}", setup.identity()), "all that it needs"),
        ("nodes", "1 of 1"),
        ("Services", "none would be closed"),
    ] {
        checked.assert(name, "ok", text);
    }
    assert_eq!(checked.run.json()["summary"]["ok"], checked.checks.len() - 1);
    assert_eq!(checked.run.stderr, "");
    let calls = cluster.api_calls();
    let is_review = |resource: &str| resource.starts_with("selfsubject");
    assert!(calls.iter().all(|call| !call.is_write() || is_review(&call.resource)), "{calls:#?}");
}

#[tokio::test]
async fn it_works_before_a_cluster_exists() {
    let checked = check(&without_cluster(&Cloud::lab().await)).await;

    checked.assert_failed(&[]);
    checked.assert("Neutron API", "ok", "2.0");
    checked.assert("load balancers", "skipped", "no [LoadBalancer] section");
    checked.assert("Kubernetes", "skipped", "--kubeconfig");
}

#[tokio::test]
async fn the_text_has_a_line_per_check_a_remedy_per_failure_and_no_colour_in_a_pipe() {
    let cloud = Cloud::lab().await;
    let setup = without_cluster(&cloud).routes().config(format!("router-id = {NO_SUCH_ID}"));

    let (text, checked) = (setup.run(&["check"]).await, check(&setup).await);

    assert_eq!(text.code, 1, "{text}");
    for check in &checked.checks {
        assert_has(&text.stdout, &[check.text("name"), check.text("detail")]);
    }
    let failure = format!(
        "\nFAIL  [Route] router-id: this project sees no router {NO_SUCH_ID}\n      \
         -> choose one from `openstack router list`\n"
    );
    assert!(text.stdout.contains(&failure), "{text}");
    assert_has(&text.stdout, &["1 failed"]);
    assert!(!text.stdout.contains('\u{1b}'), "{text}");
}

#[tokio::test]
async fn every_problem_of_a_broken_file_is_a_failure_of_its_own() {
    let file = "[Global]\npassword = \"Zq7secret\n[Node]\ndelete-missing = maybe\n[Rout]";

    let checked = check(&without_cluster(&Cloud::lab().await).global(file)).await;

    checked.assert_failed(&["cloud.conf", "cloud.conf"]);
    checked.assert("cloud.conf", "failed", "cloud.conf:4: delete-missing");
    checked.assert("cloud.conf", "warning", "did you mean [Route]?");
    assert!(!checked.run.to_string().contains("Zq7secret"));
}

#[tokio::test]
async fn routes_without_a_cluster_cidr_fail_and_the_rest_is_still_checked() {
    let setup = without_cluster(&Cloud::lab().await).routes().without_flag("--cluster-cidr");

    let checked = check(&setup).await;

    checked.assert_failed(&["flags"]);
    checked.assert("flags", "failed", "--cluster-cidr");
    checked.assert("[Route] router-id", "ok", "");
}
