//! A LoadBalancer Service in front of the test pods.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use serde_json::{Map, Value, json};

use super::LiveCluster;
use crate::{
    Cloud, Cluster, ServiceExt, ValueExt, eventually, eventually_eq, eventually_within, merged,
    unique,
};

pub const HTTP: u16 = 80;
pub const ECHO: u16 = 81;
pub const UDP: u16 = 53;

pub const INTERNAL: &str = "service.beta.kubernetes.io/openstack-internal-load-balancer";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Amphora,
    Ovn,
}

pub struct Exposed {
    pub name: String,
    /// As they were when it was last seen Ready.
    addresses: Vec<IpAddr>,
    cluster: Cluster,
    cloud: Cloud,
}

/// Keys without a prefix get ours.
fn annotations(short: Value) -> Value {
    let entries = short.as_object().into_iter().flatten().map(|(key, value)| {
        let prefix = if key.contains('/') { "" } else { "loadbalancer.openstack.org/" };
        (format!("{prefix}{key}"), value.clone())
    });
    json!({"metadata": {"annotations": Map::from_iter(entries)}})
}

impl LiveCluster {
    /// Creates a Service with port [`HTTP`] for the pods of `web`, and waits until it is Ready.
    pub async fn expose(&self, provider: Provider, annotated: Value, spec: Value) -> Exposed {
        let mut service = self.create(provider, annotated, spec).await;
        service.await_ready().await;
        service
    }

    /// [`Self::expose`] without the wait.
    pub async fn create(&self, provider: Provider, annotated: Value, spec: Value) -> Exposed {
        let provider = format!("{provider:?}").to_lowercase();
        let base = json!({"selector": {"app": "web"}, "ports": [Exposed::port(HTTP)]});
        let annotated = annotations(merged(json!({"lb-provider": provider}), annotated));
        let name = unique(&provider);
        self.cluster
            .create_service(&name, merged(annotated, json!({"spec": merged(base, spec)})))
            .await;
        let (cluster, cloud) = (self.cluster.clone(), self.cloud.clone());
        Exposed { name, addresses: Vec::new(), cluster, cloud }
    }
}

impl Cloud {
    /// Makes an Octavia flavor for amphora, and returns its ID.
    pub async fn create_amphora_flavor(&self) -> String {
        let (octavia, name) = (self.admin().octavia(), unique("flavor"));
        let data = json!({"loadbalancer_topology": "SINGLE"}).to_string();
        let profile = json!({"name": name, "provider_name": "amphora", "flavor_data": data});
        let profile = octavia.create("flavorprofiles", profile).await;
        let flavor = json!({"name": name, "flavor_profile_id": profile.id()});
        octavia.create("flavors", flavor).await.id().to_owned()
    }
}

impl Exposed {
    /// An entry of `spec.ports`. Any but [`ECHO`] and [`UDP`] leads to the pods' HTTP server.
    pub fn port(port: u16) -> Value {
        let (protocol, target) = match port {
            ECHO => ("TCP", 8081),
            UDP => ("UDP", 8053),
            _ => ("TCP", 8080),
        };
        json!({"name": format!("p{port}"), "port": port, "protocol": protocol, "targetPort": target})
    }

    pub fn socket(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.address(IpAddr::is_ipv4), port)
    }

    pub fn ipv6_socket(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.address(IpAddr::is_ipv6), port)
    }

    fn address(&self, is_wanted: fn(&IpAddr) -> bool) -> IpAddr {
        let found = self.addresses.iter().copied().find(is_wanted);
        found.unwrap_or_else(|| panic!("{} has only the addresses {:?}", self.name, self.addresses))
    }

    pub async fn annotate(&self, annotated: Value) {
        self.cluster.patch_service(&self.name, annotations(annotated)).await;
    }

    pub async fn edit(&self, spec: Value) {
        self.cluster.patch_service(&self.name, json!({"spec": spec})).await;
    }

    pub async fn await_ready(&mut self) {
        self.await_ready_at(|_| true).await;
    }

    /// Waits until it is Ready with a first address that passes the test.
    pub async fn await_ready_at(&mut self, is_right: impl Fn(IpAddr) -> bool) {
        self.addresses = eventually(&format!("{} to be Ready", self.name), async || {
            let service = self.cluster.service(&self.name).await;
            let is_ready =
                service.condition("LoadBalancerReady").is_some_and(|it| it.status == "True");
            let status = json!(service.status);
            let ingress = status["loadBalancer"]["ingress"].as_array().into_iter().flatten();
            let addresses: Vec<IpAddr> = ingress.flat_map(|it| it.text("ip").parse()).collect();
            let is_done = is_ready && addresses.first().is_some_and(|first| is_right(*first));
            if is_done { Ok(addresses) } else { Err(status.to_string()) }
        })
        .await;
    }

    /// For a controller that writes no condition.
    pub async fn await_address(&mut self) {
        let address = self.cluster.await_address(&self.name).await;
        self.addresses = vec![address.parse().expect("an IP address")];
    }

    /// Waits until `LoadBalancerHealthy` has this reason.
    pub async fn await_health(&self, reason: &str) {
        eventually_eq("the health", Some(reason.to_owned()), async || {
            let service = self.cluster.service(&self.name).await;
            service.condition("LoadBalancerHealthy").map(|it| it.reason.clone())
        })
        .await;
    }

    /// Waits until the floating IP has moved from this load balancer, and it is gone.
    pub async fn await_replacement_of(&mut self, old: &Value) {
        let path = format!("loadbalancers/{}", old.id());
        eventually_within("the old load balancer to go", Duration::from_secs(600), async || {
            match self.cloud.octavia().find(&path).await {
                Some(_) => Err(self.cluster.service(&self.name).await.status),
                None => Ok(()),
            }
        })
        .await;
        self.await_ready().await;
    }

    /// Waits until it is not Ready for this reason, and returns the message.
    pub async fn await_problem(&self, reason: &str) -> String {
        eventually(&format!("{} to be {reason}", self.name), async || {
            let service = self.cluster.service(&self.name).await;
            match service.condition("LoadBalancerReady") {
                Some(it) if it.status == "False" && it.reason == reason => Ok(it.message.clone()),
                other => Err(format!("{other:?}")),
            }
        })
        .await
    }

    pub async fn load_balancer(&self) -> Value {
        let id = eventually(&format!("the load balancer of {}", self.name), async || {
            let service = self.cluster.service(&self.name).await;
            service.annotation("loadbalancer.openstack.org/load-balancer-id").map(String::from)
        })
        .await;
        self.cloud.octavia().get(&format!("loadbalancers/{id}")).await
    }

    /// Waits until each pool has this many members, and Octavia has applied that.
    pub async fn await_members(&self, count: usize) {
        eventually(&format!("{} to have {count} members", self.name), async || {
            for pool in self.load_balancer().await["pools"].as_array().expect("a list of pools") {
                let path = format!("pools/{}/members", pool.id());
                let members = self.cloud.octavia().list(&path).await;
                let is_applied = members.iter().all(|it| it["provisioning_status"] == "ACTIVE");
                if members.len() != count || !is_applied {
                    return Err(members);
                }
            }
            Ok(())
        })
        .await;
    }

    /// An amphora left running would slow every later test.
    pub async fn delete(self) {
        self.cluster.delete_service(&self.name).await;
        self.cluster.await_service_gone(&self.name).await;
    }
}
