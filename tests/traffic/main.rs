//! What clients meet, by packets. These tests share the cluster, and change only their own Services.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

/// Makes a test for each provider of an `async fn NAME(provider: Provider)`.
macro_rules! on_both_providers {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use harness::packets::Provider;

            #[tokio::test]
            async fn on_amphora() {
                super::$name(Provider::Amphora).await;
            }

            #[tokio::test]
            async fn on_ovn() {
                super::$name(Provider::Ovn).await;
            }
        }
    )+};
}

mod addresses;
mod delivery;
mod exposure;
mod ingress_proxy;
mod ovn_probes;
mod proxying;
// Tests start in the order of their names, so the cluster changes its set-up only once.
mod with_managed_groups;
mod with_replacements;

use std::net::IpAddr;

use harness::packets::{Client, LiveCluster};
use harness::{Value, ValueExt, json};

fn dual_stack() -> Value {
    json!({"ipFamilyPolicy": "RequireDualStack"})
}

fn is_private(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if address.is_private())
}

/// A server on the nodes' network that is no node, since kube-proxy would answer for the VIP.
async fn neighbour(live: &LiveCluster) -> Client {
    Client::on(&live.cloud.shared_servers(1).await[0])
}

/// A floating IP of the user's own, so that no other test can be given it meanwhile.
async fn allocate(live: &LiveCluster) -> IpAddr {
    live.cloud.create_floating_ip(json!({})).await.text("floating_ip_address").parse().unwrap()
}
