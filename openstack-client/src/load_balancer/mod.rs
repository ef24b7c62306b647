//! Octavia. A write returns once it is accepted; the load balancer is then busy for a while.

mod enums;
mod requests;
mod resources;
mod statuses;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Cloud, Error, ErrorKind, ListenerId, LoadBalancerId, MemberId, MonitorId, PoolId, Result,
    config::Service, request::Api,
};

pub use self::{enums::*, requests::*, resources::*, statuses::*};
pub use crate::version::ApiVersion;

#[derive(Clone)]
pub struct Octavia {
    cloud: Cloud,
    api: Api,
}

/// Narrows a list of the project's load balancers. An operator can turn Octavia's filtering off,
/// so a list may hold more than was asked for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    All,
    Named(String),
    /// Octavia splits on commas, so these must have none.
    AnyTag(Vec<String>),
    Status(ProvisioningStatus),
}

impl Filter {
    pub fn matches(&self, it: &LoadBalancer) -> bool {
        match self {
            Self::All => true,
            Self::Named(name) => it.name == *name,
            Self::AnyTag(tags) => tags.iter().any(|tag| it.tags.contains(tag)),
            Self::Status(status) => it.provisioning_status == *status,
        }
    }
}

impl Cloud {
    /// None if the catalog has no Octavia.
    pub async fn octavia_if_listed(&self) -> Result<Option<Octavia>> {
        Ok(self.endpoint(Service::LoadBalancer).await?.map(|_| self.octavia()))
    }

    /// Its requests fail if the catalog has no Octavia.
    pub fn octavia(&self) -> Octavia {
        Octavia { cloud: self.clone(), api: self.api(Service::LoadBalancer) }
    }
}

impl Octavia {
    /// The newest version of API v2. A failed probe is an error, never an old version.
    pub async fn version(&self) -> Result<ApiVersion> {
        #[derive(Deserialize)]
        struct Version {
            id: String,
        }

        let probe = || async {
            let listed: Vec<Version> = self.api.versions("version_list").fetch("versions").await?;
            let versions =
                listed.iter().filter_map(|version| version.id.parse::<ApiVersion>().ok());
            let newest = versions.filter(|version| version.0 == 2).max();
            newest.ok_or_else(|| {
                Error::malformed(Service::LoadBalancer, "a list of versions without v2")
            })
        };
        self.cloud.features().octavia_version.get_or_try_init(probe).await.copied()
    }

    /// The enabled providers. Empty if this Octavia won't say.
    pub async fn providers(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Provider {
            name: String,
        }

        let read = || async {
            let request = self.api.get("loadbalancer_provider_list", &["providers"]);
            match request.fetch::<Vec<Provider>>("providers").await {
                Ok(providers) => Ok(providers.into_iter().map(|provider| provider.name).collect()),
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Forbidden) =>
                {
                    Ok(Vec::new())
                }
                Err(error) => Err(error),
            }
        };
        self.cloud.features().octavia_providers.get_or_try_init(read).await.cloned()
    }

    /// May be another project's, if the credential can see those.
    pub async fn load_balancer(&self, id: &LoadBalancerId) -> Result<Option<LoadBalancer>> {
        let request = self.api.get("loadbalancer_get", &["loadbalancers", id.as_str()]);
        request.find("loadbalancer").await
    }

    pub async fn load_balancers(&self, filter: &Filter) -> Result<Vec<LoadBalancer>> {
        let project = self.cloud.project().await?;
        let request =
            self.api.get("loadbalancer_list", &["loadbalancers"]).query("project_id", &project);
        let request = match filter {
            Filter::All => request,
            Filter::Named(name) => request.query("name", name),
            Filter::AnyTag(tags) => request.query("tags-any", tags.join(",")),
            Filter::Status(status) => request.query("provisioning_status", status),
        };
        let listed: Vec<LoadBalancer> = request.list("loadbalancers").await?;
        Ok(listed.into_iter().filter(|found| found.project_id == project).collect())
    }

    /// Those of one load balancer, or of the whole project.
    pub async fn listeners(&self, of: Option<&LoadBalancerId>) -> Result<Vec<Listener>> {
        self.children("loadbalancer_listener_list", "listeners", of).await
    }

    /// Those of one load balancer, or of the whole project.
    pub async fn pools(&self, of: Option<&LoadBalancerId>) -> Result<Vec<Pool>> {
        self.children("loadbalancer_pool_list", "pools", of).await
    }

    /// Those of the whole project.
    pub async fn monitors(&self) -> Result<Vec<Monitor>> {
        self.children("loadbalancer_healthmonitor_list", "healthmonitors", None).await
    }

    pub async fn monitor(&self, id: &MonitorId) -> Result<Option<Monitor>> {
        let request =
            self.api.get("loadbalancer_healthmonitor_get", &["healthmonitors", id.as_str()]);
        request.find("healthmonitor").await
    }

    pub async fn members(&self, pool: &PoolId) -> Result<Vec<Member>> {
        let request =
            self.api.get("loadbalancer_member_list", &["pools", pool.as_str(), "members"]);
        request.list("members").await
    }

    async fn children<T: DeserializeOwned>(
        &self,
        metric: &'static str,
        collection: &str,
        of: Option<&LoadBalancerId>,
    ) -> Result<Vec<T>> {
        let request = self.api.get(metric, &[collection]);
        let request = match of {
            Some(id) => request.query("loadbalancer_id", id),
            None => request.query("project_id", self.cloud.project().await?),
        };
        request.list(collection).await
    }

    pub async fn create_load_balancer(&self, new: &NewLoadBalancer) -> Result<LoadBalancer> {
        let request = self.api.post("loadbalancer_create", &["loadbalancers"]);
        request.json(&json!({ "loadbalancer": new })).fetch("loadbalancer").await
    }

    pub async fn update_load_balancer(
        &self,
        id: &LoadBalancerId,
        fields: &LoadBalancerFields,
    ) -> Result<()> {
        let request = self.api.put("loadbalancer_update", &["loadbalancers", id.as_str()]);
        request.write("loadbalancer", fields).await
    }

    pub async fn delete_load_balancer(&self, id: &LoadBalancerId, cascade: bool) -> Result<()> {
        let request = self.api.delete("loadbalancer_delete", &["loadbalancers", id.as_str()]);
        if cascade { request.query("cascade", true) } else { request }.remove().await
    }

    pub async fn create_listener(&self, on: &LoadBalancerId, new: &NewListener) -> Result<()> {
        let request = self.api.post("loadbalancer_listener_create", &["listeners"]);
        request.write("listener", child(new, "loadbalancer_id", on)).await
    }

    pub async fn update_listener(&self, id: &ListenerId, fields: &ListenerFields) -> Result<()> {
        let request = self.api.put("loadbalancer_listener_update", &["listeners", id.as_str()]);
        request.write("listener", fields).await
    }

    pub async fn delete_listener(&self, id: &ListenerId) -> Result<()> {
        let request = self.api.delete("loadbalancer_listener_delete", &["listeners", id.as_str()]);
        request.remove().await
    }

    pub async fn create_pool(&self, behind: &ListenerId, new: &NewPool) -> Result<()> {
        let request = self.api.post("loadbalancer_pool_create", &["pools"]);
        request.write("pool", child(new, "listener_id", behind)).await
    }

    pub async fn update_pool(&self, id: &PoolId, fields: &PoolFields) -> Result<()> {
        let request = self.api.put("loadbalancer_pool_update", &["pools", id.as_str()]);
        request.write("pool", fields).await
    }

    /// Its members and monitor go with it.
    pub async fn delete_pool(&self, id: &PoolId) -> Result<()> {
        self.api.delete("loadbalancer_pool_delete", &["pools", id.as_str()]).remove().await
    }

    /// Makes `members` the whole list. Octavia matches them to the old ones by address and port.
    pub async fn set_members(&self, pool: &PoolId, members: &[NewMember]) -> Result<()> {
        let request =
            self.api.put("loadbalancer_members_update", &["pools", pool.as_str(), "members"]);
        request.write("members", members).await
    }

    /// Adds or updates `members`, and leaves the others as they are.
    pub async fn add_members(&self, pool: &PoolId, members: &[NewMember]) -> Result<()> {
        let request =
            self.api.put("loadbalancer_members_update", &["pools", pool.as_str(), "members"]);
        request.query("additive_only", true).write("members", members).await
    }

    pub async fn create_member(&self, pool: &PoolId, new: &NewMember) -> Result<()> {
        let request =
            self.api.post("loadbalancer_member_create", &["pools", pool.as_str(), "members"]);
        request.write("member", new).await
    }

    pub async fn update_member(
        &self,
        pool: &PoolId,
        id: &MemberId,
        fields: &MemberFields,
    ) -> Result<()> {
        let path = ["pools", pool.as_str(), "members", id.as_str()];
        self.api.put("loadbalancer_member_update", &path).write("member", fields).await
    }

    pub async fn delete_member(&self, pool: &PoolId, id: &MemberId) -> Result<()> {
        let path = ["pools", pool.as_str(), "members", id.as_str()];
        self.api.delete("loadbalancer_member_delete", &path).remove().await
    }

    pub async fn create_monitor(&self, pool: &PoolId, new: &NewMonitor) -> Result<()> {
        let request = self.api.post("loadbalancer_healthmonitor_create", &["healthmonitors"]);
        request.write("healthmonitor", child(new, "pool_id", pool)).await
    }

    pub async fn update_monitor(&self, id: &MonitorId, fields: &MonitorFields) -> Result<()> {
        let request =
            self.api.put("loadbalancer_healthmonitor_update", &["healthmonitors", id.as_str()]);
        request.write("healthmonitor", fields).await
    }

    pub async fn delete_monitor(&self, id: &MonitorId) -> Result<()> {
        let request =
            self.api.delete("loadbalancer_healthmonitor_delete", &["healthmonitors", id.as_str()]);
        request.remove().await
    }
}

fn child(body: &impl Serialize, parent_field: &str, parent: &impl Serialize) -> serde_json::Value {
    let mut fields = json!(body);
    fields[parent_field] = json!(parent);
    fields
}
