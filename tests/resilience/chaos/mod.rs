//! Random edits of Services and nodes while everything else fails.
//!
//! A seed fixes the edits and the sequence of faults, but not which request meets which fault, so
//! a failure may need a few runs of its seed: `make soak SEED=n SEEDS=1 FILTER=chaos`.

mod cleanup;
mod faults;
mod foreign;
mod inventory;
mod model;
mod second_region;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use harness::{
    Builder, Cloud, Cluster, Controller, ServiceExt, Signal, Value, ValueExt, eventually,
};
use parking_lot::Mutex;
use simulated_cloud::{FaultProxy, SimulatedCloud};

use self::foreign::Foreign;
use self::inventory::Inventory;
use self::model::{Model, Scale};
use self::second_region::FarNodes;
use crate::api_proxy::ApiProxy;
use crate::{BINARY, load_balancer_services, quick_cloud, report, setting};

const CONFIG: &str = "create-monitor = true\nmanage-security-groups = true\nresync-period = 10s";
const SHORT_TIMEOUT: &str = "[Metadata]\nrequest-timeout = 3s";
const DELETE_LEAKS: &[&str] = &["cleanup", "--delete", "--release-floating-ips", "--output=json"];

#[tokio::test]
async fn seed_1() {
    storm(1).await;
}

#[tokio::test]
async fn seed_2() {
    storm(2).await;
}

#[tokio::test]
async fn seed_3() {
    storm(3).await;
}

#[tokio::test]
async fn cleanup_seed_1() {
    cleanup::storm(1).await;
}

#[tokio::test]
#[ignore = "takes long; `make soak` runs it"]
async fn soak() {
    let first = setting("SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    for seed in first..first + setting("SEEDS").unwrap_or(1) {
        storm(seed).await;
        cleanup::storm(seed).await;
    }
}

/// Two controllers with leader election, on the simulated cloud. Even seeds add a second region,
/// and multiples of three serve a class.
async fn storm(seed: u64) {
    let (cluster, simulated) = (Cluster::lease().await, quick_cloud().await);
    let cloud = Cloud::simulated(&simulated);
    let mut rng = Rng::with_seed(seed);
    simulated.configure(|settings| {
        settings.page_size = rng.usize(2..8);
        if rng.bool() {
            settings.hidden_extensions.insert("extraroute-atomic");
        }
    });
    let mut model = Model::start(seed, &cluster, &cloud, Scale { slots: 2, nodes: 5 }).await;
    let foreign = Arc::new(Foreign::create(&cloud, cluster.name(), model.first_server()).await);
    let violation = check_each_write(&simulated, &foreign);

    let mut far = match seed.is_multiple_of(2) {
        true => Some(FarNodes::start(&cluster, &cloud, Rng::with_seed(seed)).await),
        false => None,
    };
    let regions = far.as_ref().map(|far| far.region.config()).unwrap_or_default();
    let class = match seed.is_multiple_of(3) {
        true => model.use_a_class().await,
        false => String::new(),
    };

    let proxy = ApiProxy::start(&cluster).await;
    let replica = || {
        let builder = builder(&cluster, &cloud).config(&class).config(SHORT_TIMEOUT);
        proxy.connect(builder.config(&regions)).may_exit().flags([
            "--leader-elect=true",
            "--leader-elect-lease-duration=4s",
            "--leader-elect-renew-deadline=3s",
            "--leader-elect-retry-period=500ms",
        ])
    };
    let replicas = [replica().start().await, replica().start().await];
    let check = async |model: &mut Model| {
        // As a kubelet would, after a SIGTERM.
        replicas.iter().filter(|it| !it.is_running()).for_each(Controller::restart);
        assert_eq!(*violation.lock(), None);
        model.check_cluster().await;
    };

    simulated.traffic().inject(faults::on_simulated_cloud(rng.fork(), &simulated));
    proxy.inject(faults::on_api_server(rng.fork()));
    let steps = 60;
    let restart_at = rng.usize(..steps);
    for step in 0..steps {
        model.edit().await;
        if let Some(far) = &mut far {
            far.edit(&mut model).await;
            far.check().await;
        }
        let replica = &replicas[rng.usize(..2)];
        match rng.u8(..40) {
            _ if step == restart_at => {
                model.note("the API server restarts");
                cluster.stop_api_server().await;
                cluster.start_api_server().await;
            }
            0 => replica.restart(),
            1 | 2 if replica.is_running() => replica.signal(Signal::TERM),
            3 | 4 => proxy.stall_watches(),
            5..=12 => proxy.expire_watches(),
            13 | 14 => simulated.revoke_tokens(),
            _ => {}
        }
        tokio::time::sleep(Duration::from_millis(rng.u64(..1000))).await;
        check(&mut model).await;
    }
    simulated.traffic().heal();
    proxy.inject(|_| None);
    proxy.expire_watches();

    if let Some(far) = &far {
        far.region.traffic().heal();
        eventually("the second region's nodes", async || {
            check(&mut model).await;
            far.check().await;
            far.converged().await
        })
        .await;
    }
    for _ in ["as edited", "and with every Service deleted"] {
        eventually("convergence", async || {
            check(&mut model).await;
            model.converged(&Inventory::of(&simulated), &foreign).await
        })
        .await;
        nothing_has_leaked(&replicas[0], &foreign).await;
        model.delete_services().await;
    }
    // The observer would keep the cloud alive.
    simulated.traffic().after_each_write(|_| {});
    let requests = simulated.traffic().requests();
    let faulted = requests.iter().filter(|exchange| exchange.faulted).count();
    assert!(faulted > 0, "no request met a fault");
    report(&format!(
        "chaos seed {seed}: {steps} edits, {faulted} faults in {} requests",
        requests.len()
    ));
}

/// One controller on real OpenStack, which is too slow for many edits.
#[tokio::test]
async fn on_the_lab() {
    let seed = setting("SEED").unwrap_or(1);
    let (cluster, cloud) = (Cluster::lease().await, Cloud::lab().await.new_project().await);
    let mut model = Model::start(seed, &cluster, &cloud, Scale { slots: 1, nodes: 2 }).await;
    let foreign = Foreign::create(&cloud, cluster.name(), model.first_server()).await;
    let proxy = FaultProxy::start(cloud.manifest()).await;
    let builder = builder(&cluster, &cloud).config("resync-period = 1m");
    let controller = builder.through(&proxy).start().await;
    let check = async |model: &mut Model| {
        let inventory = Inventory::read(&cloud).await;
        inventory.check_invariants(&foreign).unwrap();
        model.check_cluster().await;
        inventory
    };

    proxy.traffic().inject(faults::on_lab(Rng::with_seed(seed)));
    for _ in 0..10 {
        model.edit().await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        check(&mut model).await;
    }
    // At least one Service comes up through the faults.
    eventually("an address", async || {
        let services = load_balancer_services(&cluster).await;
        model.service_count() == 0 || services.iter().any(|service| service.address().is_some())
    })
    .await;
    proxy.traffic().heal();

    for _ in ["as edited", "and with every Service deleted"] {
        eventually("convergence", async || {
            tokio::time::sleep(Duration::from_secs(2)).await;
            let inventory = check(&mut model).await;
            model.converged(&inventory, &foreign).await
        })
        .await;
        nothing_has_leaked(&controller, &foreign).await;
        model.delete_services().await;
    }
    assert!(proxy.traffic().requests().iter().any(|exchange| exchange.faulted));
}

/// The other cluster's load balancer has our name, so `cleanup` may list it, as unproven.
async fn nothing_has_leaked(controller: &Controller, foreign: &Foreign) {
    let output = controller.run(DELETE_LEAKS).await;
    let is_foreign = |it: &Value| it["id"] == foreign.balancer["id"] && it["verdict"] == "unproven";
    assert!(
        output.code != 1 && output.json().items("resources").iter().all(is_foreign),
        "{output}"
    );
}

fn builder(cluster: &Cluster, cloud: &Cloud) -> Builder {
    let builder = Controller::builder(BINARY, cluster, cloud).routes().load_balancers();
    builder.config(CONFIG).flag("--node-monitor-period=1s")
}

/// Returns where the first broken invariant will be described.
fn check_each_write(
    simulated: &SimulatedCloud,
    foreign: &Arc<Foreign>,
) -> Arc<Mutex<Option<String>>> {
    let violation = Arc::new(Mutex::new(None));
    let (cloud, foreign, first) = (simulated.clone(), foreign.clone(), violation.clone());
    simulated.traffic().after_each_write(move |write| {
        let inventory = Inventory::of(&cloud);
        if let Err(problem) =
            inventory.check_invariants(&foreign).and(inventory.check_certificates())
        {
            first.lock().get_or_insert(format!("after {write:?}: {problem}"));
        }
    });
    violation
}
