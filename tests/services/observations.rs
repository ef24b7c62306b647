//! What the scenarios about exposure and readiness look at.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, TryStreamExt};
use harness::{ServiceExt, Value, ValueExt, consistently, eventually, eventually_eq};
use k8s_openapi::api::core::v1::Service;
use kube::api::{WatchEvent, WatchParams};
use simulated_cloud::SimulatedCloud;

use crate::stage::*;

/// Long enough for a pass on the simulated cloud to do what it shouldn't.
pub const A_WHILE: Duration = Duration::from_secs(2);

pub fn is_ready(service: &Service) -> bool {
    service.condition("LoadBalancerReady").is_some_and(|shown| shown.status == "True")
}

#[track_caller]
pub fn assert_never_closed(simulator: &SimulatedCloud) {
    let mut writes = simulator.traffic().writes();
    writes.retain(|write| write.body.to_string().contains(r#""admin_state_up":false"#));
    assert!(writes.is_empty(), "{writes:#?}");
}

impl Stage {
    /// Waits until the condition is False for longer than an edit takes.
    pub async fn not_ready(&self, service: &str) {
        let is_false = async || {
            let service = self.cluster.service(service).await;
            match service.condition("LoadBalancerReady") {
                Some(shown) if shown.status == "False" => Ok(()),
                other => Err(format!("{other:?}")),
            }
        };
        eventually(&format!("{service} to be not Ready"), is_false).await;
        consistently(&format!("{service} to stay not Ready"), A_WHILE, is_false).await;
    }

    /// Waits until the port is closed, and checks that the Service still has its floating IP.
    pub async fn closed(&self, service: &str, balancer: &Balancer, port: u16) {
        eventually(&format!("port {port} of {service} to be closed"), async || {
            let listener = balancer.listener(port).await;
            let is_marked = listener.text("description").starts_with("kube_closed");
            if listener["admin_state_up"] == false && is_marked { Ok(()) } else { Err(listener) }
        })
        .await;
        self.not_ready(service).await;
        let attached = balancer.public_address().await.expect("the floating IP stays attached");
        assert_eq!(self.address(service).await, Some(attached));
    }

    /// Waits until the port is open and unmarked, and the Service Ready.
    pub async fn open(&self, service: &str, balancer: &Balancer, port: u16) {
        eventually(&format!("port {port} of {service} to be open"), async || {
            let listener = balancer.listener(port).await;
            let is_marked = listener.text("description").starts_with("kube_closed");
            if listener["admin_state_up"] == true && !is_marked { Ok(()) } else { Err(listener) }
        })
        .await;
        assert_eq!(self.ready(service).await.id, balancer.id);
    }

    /// Waits for a warning, of any reason, whose message `fits`.
    pub async fn warning(&self, kind: &str, name: &str, fits: impl Fn(&str) -> bool) {
        eventually(&format!("a fitting warning about {kind} {name}"), async || {
            let mut events = self.cluster.events(kind, name).await;
            events.retain(|event| event.type_.as_deref() == Some("Warning"));
            let said: Vec<_> = events.into_iter().filter_map(|event| event.message).collect();
            if said.iter().any(|message| fits(message)) { Ok(()) } else { Err(said) }
        })
        .await;
    }

    /// Every version that a Service has had after `since`, oldest first.
    pub async fn versions_after(&self, since: &Service) -> Vec<Service> {
        let name = since.metadata.name.as_deref().unwrap();
        let newest = self.cluster.service(name).await.metadata.resource_version;
        let (api, only) = (self.cluster.services("default"), format!("metadata.name={name}"));
        let mut last = since.metadata.resource_version.clone();
        let watch = api.watch(&WatchParams::default().fields(&only), last.as_ref().unwrap()).await;
        let (mut watch, mut versions) = (watch.unwrap().boxed(), Vec::new());
        while last != newest {
            match watch.try_next().await.unwrap().expect("the watch goes on") {
                WatchEvent::Modified(service) => {
                    last.clone_from(&service.metadata.resource_version);
                    versions.push(service);
                }
                WatchEvent::Bookmark(_) => {}
                other => panic!("{other:?}"),
            }
        }
        versions
    }

    /// The ranges that the Service's managed group lets in.
    pub async fn admitted(&self, service: &str) -> BTreeSet<String> {
        let groups = self.groups(&self.group(service).await).await;
        let rules = groups.iter().flat_map(|group| group.items("security_group_rules"));
        let ingress = rules.filter(|rule| rule["direction"] == "ingress");
        set(ingress.map(|rule| rule["remote_ip_prefix"].as_str().unwrap_or("everyone")))
    }

    pub async fn await_admitted(&self, service: &str, ranges: &[&str]) {
        eventually_eq("the group's ranges", set(ranges), async || self.admitted(service).await)
            .await;
    }

    /// The floating IP at `address` is allocated, and on no port.
    pub async fn is_detached(&self, address: &str) -> bool {
        self.floating_ip(address).await.is_some_and(|ip| ip["port_id"] == Value::Null)
    }
}
