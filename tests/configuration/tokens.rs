//! A token that stops working under load, on the simulated cloud.

use std::time::Duration;

use harness::{Cloud, Cluster, Controller, eventually, eventually_eq, json};
use simulated_cloud::{Fault, Gate, Kind, SimulatedCloud};

use crate::support::BINARY;

const IN_FLIGHT: usize = 100;

/// Holds a request for each of 100 Services, runs `spoil`, and counts the logins from then on.
async fn logins_after(simulator: &SimulatedCloud, spoil: impl AsyncFnOnce()) -> usize {
    let (cluster, cloud) = (Cluster::lease().await, Cloud::simulated(simulator));
    cluster.join_initialized(&simulator.add_server("node").into()).await;
    for index in 0..IN_FLIGHT {
        cluster.create_service(&format!("web/site-{index}"), json!({})).await;
    }
    let gate = Gate::new();
    let hold = Fault::Hold(gate.clone());
    simulator
        .traffic()
        .inject(move |request| request.is("POST", "/loadbalancers").then(|| hold.clone()));
    let _controller = Controller::builder(BINARY, &cluster, &cloud)
        .load_balancers()
        .config("[RateLimit]\nconcurrency = 400\n[Metadata]\nrequest-timeout = 10m")
        .flag(format!("--concurrent-service-syncs={IN_FLIGHT}"))
        .start()
        .await;
    eventually_eq("the requests in flight", IN_FLIGHT, async || gate.arrivals()).await;

    let before = simulator.issued_tokens().len();
    spoil().await;
    gate.release();

    let created = async || simulator.list(Kind::LoadBalancer).len() == IN_FLIGHT;
    eventually("a load balancer for each Service", created).await;
    assert_eq!(gate.arrivals(), 2 * IN_FLIGHT, "each was refused once, and sent again");
    simulator.issued_tokens().len() - before
}

#[tokio::test]
async fn a_token_revoked_with_a_hundred_requests_in_flight_costs_one_login() {
    let simulator = SimulatedCloud::start().await;

    assert_eq!(logins_after(&simulator, async || simulator.revoke_tokens()).await, 1);
}

#[tokio::test]
async fn a_token_that_expires_with_a_hundred_requests_in_flight_costs_one_login() {
    const LIFETIME: Duration = Duration::from_secs(10);
    let simulator = SimulatedCloud::start().await;
    simulator.configure(|settings| settings.token_lifetime = LIFETIME);

    let outlive_it = async || {
        simulator.configure(|settings| settings.token_lifetime = Duration::from_secs(3600));
        tokio::time::sleep(LIFETIME).await;
    };

    assert_eq!(logins_after(&simulator, outlive_it).await, 1);
}
