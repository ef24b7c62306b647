//! What the cloud holds, and what must be true of it at every moment.

use std::collections::HashMap;

use harness::{Cloud, Value, ValueExt};
use simulated_cloud::{Kind, SimulatedCloud};

use super::foreign::Foreign;
use super::model::RANGES;

pub struct Inventory {
    pub balancers: Vec<Value>,
    pub listeners: Vec<Value>,
    pub pools: Vec<Value>,
    /// By ID.
    pub members: HashMap<String, Value>,
    pub floating_ips: Vec<Value>,
    pub groups: Vec<Value>,
    pub ports: Vec<Value>,
    pub routes: Vec<Value>,
    /// The URLs of Barbican's secrets.
    pub certificates: Vec<Value>,
}

fn by_id(resources: Vec<Value>) -> HashMap<String, Value> {
    resources.into_iter().map(|it| (it.id().to_owned(), it)).collect()
}

fn urls(secrets: &[Value]) -> Vec<Value> {
    secrets.iter().map(|secret| secret["secret_ref"].clone()).collect()
}

impl Inventory {
    pub fn of(cloud: &SimulatedCloud) -> Self {
        Self {
            balancers: cloud.list(Kind::LoadBalancer),
            listeners: cloud.list(Kind::Listener),
            pools: cloud.list(Kind::Pool),
            members: by_id(cloud.list(Kind::Member)),
            floating_ips: cloud.list(Kind::FloatingIp),
            groups: cloud.list(Kind::SecurityGroup),
            ports: cloud.list(Kind::Port),
            routes: cloud.list(Kind::Router)[0].items("routes").to_vec(),
            certificates: urls(&cloud.list(Kind::Secret)),
        }
    }

    /// For a project that holds nothing but the test's.
    pub async fn read(cloud: &Cloud) -> Self {
        let (neutron, octavia) = (cloud.neutron(), cloud.octavia());
        let pools = octavia.list("pools").await;
        let mut members = Vec::new();
        for pool in &pools {
            let page = octavia.find(&format!("pools/{}/members", pool.id())).await;
            members.extend(page.iter().flat_map(Value::as_array).flatten().cloned());
        }
        let secrets = cloud.barbican().send("GET", "secrets?limit=100", Value::Null).await.body;
        let router = neutron.get(&format!("routers/{}", cloud.router())).await;
        Self {
            balancers: octavia.list("loadbalancers").await,
            listeners: octavia.list("listeners").await,
            pools,
            members: by_id(members),
            floating_ips: neutron.list("floatingips").await,
            groups: neutron.list("security-groups").await,
            ports: neutron.list("ports").await,
            routes: router.items("routes").to_vec(),
            certificates: urls(secrets.items("secrets")),
        }
    }

    pub fn port(&self, id: &str) -> &Value {
        self.ports.iter().find(|port| port.id() == id).unwrap()
    }

    pub fn listeners_of<'a>(&'a self, balancer: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.listeners.iter().filter(|it| it["loadbalancers"][0]["id"] == balancer["id"])
    }

    pub fn floating_ip_of(&self, balancer: &Value) -> Option<&Value> {
        self.floating_ips.iter().find(|it| it["port_id"] == balancer["vip_port_id"])
    }

    /// Needs an inventory of one moment, which the lab can't give.
    pub fn check_certificates(&self) -> Result<(), String> {
        let mut used = self.listeners.iter().map(|it| &it["default_tls_container_ref"]);
        let lost = used.find(|url| url.is_string() && !self.certificates.contains(url));
        lost.map_or(Ok(()), |url| Err(format!("a listener has lost its certificate {url}")))
    }

    /// A Service's name says what it may never become; see [`super::model::Family`].
    pub fn check_invariants(&self, foreign: &Foreign) -> Result<(), String> {
        foreign.check_untouched(self)?;
        for balancer in &self.balancers {
            let name = balancer.text("name");
            if name.contains("_internal-") && self.floating_ip_of(balancer).is_some() {
                return Err(format!("{name} has a floating IP"));
            }
            let is_fenced = |listener: &Value| {
                listener["allowed_cidrs"].as_array().is_some_and(|ranges| {
                    !ranges.is_empty()
                        && ranges.iter().all(|it| RANGES.iter().any(|known| it == known))
                })
            };
            if name.contains("_fenced-") && !self.listeners_of(balancer).all(is_fenced) {
                return Err(format!("{name} has a listener without its source ranges"));
            }
        }
        Ok(())
    }
}
