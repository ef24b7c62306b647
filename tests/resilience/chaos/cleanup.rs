//! `cleanup --delete` under faults, with Services in use beside the leaks.

use std::sync::Arc;

use fastrand::Rng;
use harness::{Cloud, Cluster, Permission, ValueExt, eventually};

use super::foreign::Foreign;
use super::inventory::Inventory;
use super::model::{Model, Scale};
use super::{DELETE_LEAKS, SHORT_TIMEOUT, builder, check_each_write, faults, nothing_has_leaked};
use crate::{quick_cloud, report};

pub async fn storm(seed: u64) {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    let cloud = Cloud::simulated(&simulated);
    let mut rng = Rng::with_seed(seed);
    simulated.configure(|settings| settings.page_size = rng.usize(2..8));
    let mut model = Model::start(seed, &cluster, &cloud, Scale { slots: 2, nodes: 3 }).await;
    let foreign = Arc::new(Foreign::create(&cloud, cluster.name(), model.first_server()).await);
    let violation = check_each_write(&simulated, &foreign);

    while model.service_count() < 6 {
        model.edit().await;
    }
    let builder = builder(&cluster, &cloud).allow(Permission::READ_NAMESPACES);
    let controller = builder.config(SHORT_TIMEOUT).start().await;
    let converged = async |model: &Model| {
        assert_eq!(*violation.lock(), None);
        model.converged(&Inventory::of(&simulated), &foreign).await
    };
    eventually("convergence", async || converged(&model).await).await;
    // A running controller would put back what was wrongly deleted.
    controller.kill();
    model.abandon_services(3).await;

    simulated.traffic().clear_log();
    simulated.traffic().inject(faults::on_simulated_cloud(rng.fork(), &simulated));
    let mut runs = 0;
    eventually("a run that leaves no proven leak", async || {
        runs += 1;
        let output = controller.run(DELETE_LEAKS).await;
        output.code != 1
            && output.json().items("resources").iter().all(|it| it["verdict"] != "proven")
    })
    .await;
    simulated.traffic().heal();
    // The observer would keep the cloud alive.
    simulated.traffic().after_each_write(|_| {});

    converged(&model).await.unwrap();
    nothing_has_leaked(&controller, &foreign).await;
    let faulted = simulated.traffic().requests().iter().filter(|it| it.faulted).count();
    assert!(faulted > 0, "no request met a fault");
    report(&format!("chaos seed {seed}: cleanup took {runs} runs through {faulted} faults"));
}
