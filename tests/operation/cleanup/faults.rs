use harness::{Controller, Permission, json};
use simulated_cloud::{Fault, Gate, SimulatedCloud};

use super::{DELETE, Made, verdicts};
use crate::support::World;

async fn with_a_leak() -> (World, SimulatedCloud, Controller, Made) {
    let (world, simulator) = World::without_barbican().await;
    world.cluster.join_initialized(&world.server().await).await;
    let controller = world.marking().start().await;
    let web = world.expose("web", json!({})).await;
    world.abandon(&controller, &["web"]).await;
    simulator.traffic().clear_log();
    (world, simulator, controller, web)
}

#[tokio::test]
async fn nothing_is_deleted_on_a_partial_reading() {
    let (world, simulator, controller, _) = with_a_leak().await;

    let blind = world.marking().allow_only(Permission::READ_NAMESPACES).run(DELETE).await;
    assert!(blind.code == 1 && blind.stdout.contains("cannot list services"), "{blind}");
    for list in ["/floatingips", "/listeners", "/members", "/ports"] {
        simulator
            .traffic()
            .inject(move |request| request.is("GET", list).then(|| Fault::html(404)));
        assert!(verdicts(&controller.run(DELETE).await, 1).is_empty(), "{list}");
    }

    assert!(simulator.traffic().writes().is_empty());
}

#[tokio::test]
async fn a_load_balancer_stays_while_it_is_the_proof_for_what_could_not_be_deleted() {
    let (world, simulator, controller, web) = with_a_leak().await;
    let refuse = |request: &simulated_cloud::Request| request.is("DELETE", "/floatingips");
    simulator.traffic().inject(move |request| refuse(request).then(|| Fault::status(403)));

    let output = controller.run(DELETE).await;

    let expected = ["deleted security_group", "proven floating_ip", "proven load_balancer"];
    assert_eq!(verdicts(&output, 1), expected);
    let reason = format!("cannot release floating IP {}", web.address);
    assert!(output.stdout.contains(&reason), "{output}");
    assert!(world.has_balancer(&web).await);

    simulator.traffic().heal();
    let expected = ["deleted floating_ip", "deleted load_balancer"];
    assert_eq!(verdicts(&controller.run(DELETE).await, 0), expected);
}

#[tokio::test]
async fn a_service_that_appears_while_the_cloud_is_read_keeps_its_load_balancer() {
    for list in ["/loadbalancers", "/members"] {
        let (world, simulator, controller, web) = with_a_leak().await;
        let gate = Gate::new();
        simulator
            .traffic()
            .inject_once(Fault::HoldReply(gate.clone()), move |it| it.is("GET", list));

        let (output, ()) = tokio::join!(controller.run(DELETE), async {
            gate.reached().await;
            world.cluster.create_service("web", json!({})).await;
            gate.release();
        });

        // The group has the former Service's UID in its name.
        assert_eq!(verdicts(&output, 0), ["deleted security_group"]);
        assert!(world.has_balancer(&web).await && world.floating_ip(&web).await.is_some());
    }
}
