//! `cleanup --delete`, cut at each of its writes and run again.

use harness::{Cloud, Cluster, Controller, Permission, ServiceExt, ValueExt, eventually, json};
use simulated_cloud::{Fault, Gate, Kind, SimulatedCloud, Snapshot};

use super::Disturbance;
use crate::{BINARY, annotation, quick_cloud, report};

const DELETE: &[&str] = &["cleanup", "--delete", "--release-floating-ips"];

#[tokio::test]
async fn cleanup() {
    let cluster = Cluster::lease().await;
    let (expected, writes) = run(&cluster, None).await;
    assert!(writes > 0, "cleanup wrote nothing");
    for disturbance in [Disturbance::KillBefore, Disturbance::KillAfter, Disturbance::LoseReply] {
        for index in 0..writes {
            let (outcome, made) = run(&cluster, Some((disturbance, index))).await;
            assert!(index < made, "{disturbance:?} never met write {index}");
            assert_eq!(outcome.difference(&expected), "", "{disturbance:?} at write {index}");
        }
    }
    report(&format!("cleanup: {writes} writes, {} crash points", 3 * writes));
}

/// Returns how the run ended, and how many writes it took.
async fn run(cluster: &Cluster, point: Option<(Disturbance, usize)>) -> (Snapshot, usize) {
    let simulated = quick_cloud().await;
    let controller = leave_leaks(cluster, &simulated).await;
    simulated.traffic().clear_log();

    let gate = Gate::new();
    if let Some((disturbance, index)) = point {
        let fault = match disturbance {
            Disturbance::KillBefore => Fault::Hold(gate.clone()),
            Disturbance::KillAfter => Fault::HoldReply(gate.clone()),
            Disturbance::LoseReply => Fault::LoseReply,
        };
        simulated.traffic().inject_at_write(index, fault);
    }
    // Dropping a run kills its process.
    let output = tokio::select! {
        output = controller.run(DELETE) => Some(output),
        () = gate.reached() => None,
    };
    let is_cut = matches!(point, Some((Disturbance::KillBefore | Disturbance::KillAfter, _)));
    assert_eq!(output.is_none(), is_cut, "{point:?}: {output:?}");
    let output = match output {
        Some(output) => output,
        None => controller.run(DELETE).await,
    };

    assert_eq!(output.code, 0, "{point:?}: {output}");
    assert!(
        simulated.list(Kind::LoadBalancer).is_empty() && simulated.list(Kind::Secret).is_empty()
    );
    assert_eq!(simulated.list(Kind::SecurityGroup).len(), 1, "only the default group is left");
    let addresses = simulated.list(Kind::FloatingIp);
    assert!(
        matches!(&addresses[..], [kept] if kept.text("description").is_empty()),
        "{addresses:?}"
    );
    (simulated.snapshot(), simulated.traffic().writes().len())
}

/// Leaves something for each of cleanup's ways: a released address, a kept one, groups with and
/// without a load balancer, and a secret. Returns the controller, stopped.
async fn leave_leaks(cluster: &Cluster, simulated: &SimulatedCloud) -> Controller {
    let cloud = Cloud::simulated(simulated);
    cluster.send("DELETE", "/api/v1/nodes", json!(null)).await.unwrap();
    cluster.join_initialized(&simulated.add_server("node").into()).await;
    let builder = Controller::builder(BINARY, cluster, &cloud).allow(Permission::READ_NAMESPACES);
    let builder = builder.load_balancers().config("manage-security-groups = true");
    let controller = builder.flag("--controllers=service").start().await;

    let services = [
        ("web", json!({})),
        ("kept", annotation("keep-floatingip", "true")),
        ("bare", annotation(crate::INTERNAL, "true")),
    ];
    for (name, patch) in &services {
        cluster.create_service(name, patch.clone()).await;
    }
    for (name, _) in &services {
        eventually("the Service", async || {
            let service = cluster.service(name).await;
            service.condition("LoadBalancerReady").is_some_and(|ready| ready.status == "True")
        })
        .await;
    }
    controller.kill();

    let bare = cluster.service("bare").await;
    simulated.delete_load_balancer(
        bare.annotation("loadbalancer.openstack.org/load-balancer-id").unwrap(),
    );
    let name = format!(
        "kube_tls_{}_0123456789abcdef_{}_lb",
        bare.metadata.uid.unwrap(),
        cluster.uid().await
    );
    cloud.barbican().post("secrets", json!({"name": name})).await;
    for (name, _) in &services {
        cluster.patch_service(name, json!({"metadata": {"finalizers": null}})).await;
        cluster.delete_service(name).await;
    }
    controller
}
