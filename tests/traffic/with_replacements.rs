//! A load balancer is replaced behind its floating IP.

use std::time::Duration;

use harness::packets::{Client, HTTP, LiveCluster, Load, Provider, Setup};
use harness::{ValueExt, json};

/// Far more than a move takes, and far less than making a load balancer does.
const MOVE: Duration = Duration::from_secs(10);

#[tokio::test]
async fn a_service_keeps_its_address_and_its_limits_from_amphora_to_ovn_and_back_and_with_a_new_flavor()
 {
    let live = LiveCluster::share(Setup::ManagedGroups).await;
    let flavor = live.cloud.create_amphora_flavor().await;
    let ranges = json!({"loadBalancerSourceRanges": [Client::OUTSIDE_RANGES[0]]});
    let mut web =
        live.expose(Provider::Amphora, json!({"allow-replacement": "true"}), ranges).await;
    let target = web.socket(HTTP);
    Client::outside().is_served(target).await;

    for (annotation, field, value) in [
        ("lb-provider", "provider", "ovn"),
        ("lb-provider", "provider", "amphora"),
        ("flavor-id", "flavor_id", &flavor),
    ] {
        let old = web.load_balancer().await;
        let [admitted, stranger] = [(Client::outside(), 10), (Client::stranger(), 2)]
            .map(|(client, rate)| Load::start(client, target, rate, Load::LIMIT));
        web.annotate(json!({annotation: value})).await;
        web.await_replacement_of(&old).await;

        Client::outside().is_served(target).await;
        let (admitted, stranger) = tokio::join!(admitted.stop(), stranger.stop());
        println!("to {value}: {admitted}");
        assert_eq!((web.socket(HTTP), web.load_balancer().await.text(field)), (target, value));
        assert!(admitted.outage() < MOVE, "to {value}: {admitted}");
        assert_eq!(stranger.failures.len(), stranger.sent, "to {value}, a stranger got in");
    }
    web.delete().await;
}
