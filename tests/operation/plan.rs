use harness::{Output, Permission, Value, ValueExt, eventually, json};

use crate::support::World;

const JSON: &[&str] = &["plan", "--output=json"];

fn changes<'a>(report: &'a Value, kind: &str) -> &'a [Value] {
    let object = report.items("objects").iter().find(|object| object["kind"] == kind);
    object.unwrap_or_else(|| panic!("no {kind} in {report}")).items("changes")
}

fn assert_exit(output: &Output, code: i32) {
    assert_eq!(output.code, code, "{output}");
}

#[tokio::test]
async fn plan_shows_what_the_controllers_then_do_and_writes_nothing() {
    let world = World::simulated().await;
    let servers = world.cloud.shared_servers(2).await;
    world.cluster.join(&servers[0]).await;
    world.cluster.join_initialized_with(&servers[1], harness::pod_cidrs(1)).await;
    world.cluster.create_service("shop/web", json!({})).await;
    let flags = ["--leader-elect", "--use-service-account-credentials"];
    let setup = world.controller().load_balancers().routes().flags(flags);

    let (text, json) = (setup.run(&["plan"]).await, setup.run(JSON).await);

    assert_exit(&text, 2);
    assert_exit(&json, 2);
    let report = json.json();
    for kind in ["Node", "Route", "Service"] {
        let description = changes(&report, kind)[0].text("description");
        let remark = if kind == "Service" { " (lets clients in)" } else { "" };
        assert!(text.stdout.contains(&format!("  ~ {description}{remark}\n")), "{text}");
    }
    assert!(text.stdout.contains("Service shop/web\n"), "{text}");
    assert!(text.stdout.ends_with("none interrupting traffic.\n"), "{text}");
    assert!(!text.stdout.contains('\x1b'), "colour is only for terminals");
    assert!(setup.requests().iter().all(|request| !request.is_write()));
    assert!(world.cluster.api_calls().iter().all(|call| !call.is_write()));

    let controller = setup.start().await;
    world.cluster.await_address("shop/web").await;
    let converged = eventually("an empty plan", async || {
        let output = controller.run(&["plan"]).await;
        if output.code == 0 { Ok(output) } else { Err(output) }
    });
    assert!(converged.await.stdout.ends_with("no changes.\n"));
}

#[tokio::test]
async fn plan_marks_what_would_interrupt_traffic_on_a_real_load_balancer() {
    let world = World::on_the_lab().await;
    world.cluster.join_initialized(&world.server().await).await;
    world.cluster.create_service("web", json!({})).await;
    let controller =
        world.controller().load_balancers().flag("--controllers=service").start().await;
    world.cluster.await_event("Service", "default/web", "EnsuredLoadBalancer").await;
    controller.stop().await;
    assert_exit(&controller.run(&["plan"]).await, 0);

    let http = json!({"loadbalancer.openstack.org/x-forwarded-for": "true"});
    world.cluster.patch_service("web", json!({"metadata": {"annotations": http}})).await;
    let writes = controller.cloud_writes();
    let (text, json) = (controller.run(&["plan"]).await, controller.run(JSON).await);

    assert_exit(&text, 2);
    assert!(text.stdout.contains("  ! ") && text.stdout.contains("(interrupts traffic)"), "{text}");
    assert!(changes(&json.json(), "Service").iter().any(|c| c["interrupts_traffic"] == true));
    assert_eq!(controller.cloud_writes(), writes);

    world.cluster.delete_service("web").await;
    controller.restart();
    world.cluster.await_service_gone("web").await;
}

#[tokio::test]
async fn one_bad_service_is_an_error_and_the_others_are_still_planned() {
    let world = World::chosen().await;
    world.cluster.join_initialized(&world.server().await).await;
    let typo = json!({"service.beta.kubernetes.io/openstack-internal-load-balancer": "ture"});
    world.cluster.create_service("bad", json!({"metadata": {"annotations": typo}})).await;
    world.cluster.create_service("good", json!({})).await;

    let output = world.controller().load_balancers().flag("--controllers=service").run(JSON).await;

    assert_exit(&output, 1);
    let report = output.json();
    let [bad, good] = report.items("objects") else { panic!("{output}") };
    assert!(bad.text("error").contains("ture"), "{output}");
    assert!(good["error"].is_null() && !good.items("changes").is_empty(), "{output}");
}

#[tokio::test]
async fn plan_exits_with_one_and_the_reason_when_it_cannot_look() {
    let world = World::chosen().await;
    for (setup, reason) in [
        (world.controller().config("[Global]\npassword = wrong"), "can't log in"),
        (world.controller().allow_only(Permission::READ_NAMESPACES), "cannot list resource"),
        (world.controller().flag("--cloud-config=absent.conf"), "absent.conf"),
    ] {
        let (text, json) = (setup.run(&["plan"]).await, setup.run(JSON).await);
        assert_exit(&text, 1);
        assert_exit(&json, 1);
        assert!(text.stdout.contains(reason), "{text}");
        assert!(json.json().text("error").contains(reason), "{json}");
    }
}
