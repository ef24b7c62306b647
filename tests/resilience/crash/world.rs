//! The cluster, the cloud and the controller of one run.

use std::fmt;
use std::sync::LazyLock;

use harness::{Cloud, Cluster, Controller, Server, Value, ValueExt, eventually, json};
use regex::Regex;
use simulated_cloud::{Kind, SecondRegion, SimulatedCloud, Snapshot};

use crate::api_proxy::ApiProxy;
use crate::{BINARY, load_balancer_services, quick_cloud};

pub struct World {
    pub controller: Controller,
    pub cluster: Cluster,
    pub cloud: Cloud,
    pub simulated: SimulatedCloud,
    pub second_region: Option<SecondRegion>,
    /// The first two are nodes already.
    pub servers: Vec<Server>,
}

impl World {
    /// The runs of a scenario share a cluster, which is far cheaper than leasing one for each.
    pub async fn start(
        cluster: &Cluster,
        proxy: &ApiProxy,
        config: &str,
        has_second_region: bool,
    ) -> Self {
        remove_nodes_and_services(cluster).await;
        proxy.inject(|_| None);
        let (cluster, simulated) = (cluster.clone(), quick_cloud().await);
        let cloud = Cloud::simulated(&simulated);
        let servers: Vec<Server> =
            simulated.add_servers("node", 3).into_iter().map(Into::into).collect();
        for server in &servers[..2] {
            cluster.join(server).await;
        }
        let second_region = match has_second_region {
            true => Some(SecondRegion::beside(cloud.manifest()).await),
            false => None,
        };
        let builder = Controller::builder(BINARY, &cluster, &cloud)
            .routes()
            .load_balancers()
            .config(config)
            .config(second_region.as_ref().map(SecondRegion::config).unwrap_or_default());
        let controller = proxy.connect(builder).start().await;
        for server in &servers[..2] {
            cluster.await_initialized(&server.name).await;
        }
        Self { controller, cluster, cloud, simulated, second_region, servers }
    }

    /// Waits until a process that starts afresh would change nothing.
    pub async fn await_nothing_planned(&self) {
        eventually("an empty plan", async || {
            let plan = self.controller.run(&["plan"]).await;
            if plan.code == 0 && self.simulated.is_settled() { Ok(()) } else { Err(plan) }
        })
        .await;
    }

    /// One field of every resource of a kind, sorted.
    pub fn column(&self, kind: Kind, field: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut column: Vec<_> =
            self.simulated.list(kind).iter().map(|it| text(&it[field])).collect();
        column.sort();
        column
    }

    pub async fn outcome(&self) -> Outcome {
        let mut facts = vec![
            format!("VIPs {:?}", self.column(Kind::LoadBalancer, "vip_address")),
            format!("floating IPs {:?}", self.column(Kind::FloatingIp, "floating_ip_address")),
        ];
        for collection in ["/api/v1/nodes", "/api/v1/services"] {
            let list = self.cluster.send("GET", collection, Value::Null).await.unwrap();
            facts.extend(list.items("items").iter().map(describe));
        }
        Outcome { cloud: self.simulated.snapshot(), facts }
    }
}

async fn remove_nodes_and_services(cluster: &Cluster) {
    for service in load_balancer_services(cluster).await {
        let name = service.metadata.name.unwrap();
        cluster.patch_service(&name, json!({"metadata": {"finalizers": null}})).await;
        cluster.delete_service(&name).await;
    }
    cluster.send("DELETE", "/api/v1/nodes", Value::Null).await.unwrap();
}

/// What a controller may write on a Node or a Service.
fn describe(object: &Value) -> String {
    let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let mut conditions: Vec<_> =
        conditions.map(|it| [it.text("type"), it.text("status"), it.text("reason")]).collect();
    conditions.sort_unstable();
    let facts = json!([
        [metadata["name"], metadata["labels"], metadata["annotations"], metadata["finalizers"]],
        [spec["providerID"], spec["taints"]],
        [status["addresses"], status["loadBalancer"], conditions],
    ]);
    without_ids(&facts.to_string())
}

pub fn without_ids(text: &str) -> String {
    static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9a-f][0-9a-f-]{31,35}").unwrap());
    ID.replace_all(text, "<id>").into_owned()
}

/// Addresses count as they are. The simulated cloud hands them out in order and never at once
/// again, so a replaced or briefly duplicated address shows.
pub struct Outcome {
    cloud: Snapshot,
    facts: Vec<String>,
}

impl Outcome {
    pub fn matches(&self, expected: &Self) -> Result<(), Difference> {
        let only_in = |sign: char, one: &Self, other: &Self| -> Vec<String> {
            let facts = one.facts.iter().filter(|fact| !other.facts.contains(fact));
            facts.map(|fact| format!("\n{sign} {fact}")).collect()
        };
        let mut difference = self.cloud.difference(&expected.cloud);
        difference
            .extend(only_in('-', expected, self).into_iter().chain(only_in('+', self, expected)));
        if difference.is_empty() { Ok(()) } else { Err(Difference(difference)) }
    }
}

pub struct Difference(String);

impl fmt::Debug for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{}", self.0)
    }
}
