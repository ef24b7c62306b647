//! What the health monitors have found, without the rest of each resource.

use serde::{Deserialize, de::IgnoredAny};

use super::{Octavia, OperatingStatus};
use crate::{
    error::Result,
    id::{LoadBalancerId, PoolId},
    wire::or_default,
};

/// `M` is what is known of each member.
#[derive(Debug, Clone, Deserialize)]
#[serde(bound = "M: Deserialize<'de>")]
pub struct PoolStatus<M> {
    pub id: PoolId,
    pub operating_status: Option<OperatingStatus>,
    #[serde(default = "Vec::new", deserialize_with = "or_default")]
    pub members: Vec<M>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct MemberStatus {
    pub operating_status: Option<OperatingStatus>,
}

impl Octavia {
    /// All of the project's pools. Octavia's list says only how many members each has.
    pub async fn pool_statuses(&self) -> Result<Vec<PoolStatus<IgnoredAny>>> {
        let request = self.api.get("loadbalancer_pool_list", &["pools"]);
        let request = request.query_all("fields", ["id", "operating_status", "members"]);
        request.query("project_id", self.cloud.project().await?).list("pools").await
    }

    /// The pools behind one load balancer's listeners.
    pub async fn member_statuses(
        &self,
        of: &LoadBalancerId,
    ) -> Result<Vec<PoolStatus<MemberStatus>>> {
        #[derive(Deserialize)]
        struct Statuses {
            loadbalancer: LoadBalancer,
        }
        #[derive(Deserialize)]
        struct LoadBalancer {
            #[serde(default, deserialize_with = "or_default")]
            listeners: Vec<Listener>,
        }
        #[derive(Deserialize)]
        struct Listener {
            #[serde(default, deserialize_with = "or_default")]
            pools: Vec<PoolStatus<MemberStatus>>,
        }

        let path = ["loadbalancers", of.as_str(), "status"];
        let tree: Statuses =
            self.api.get("loadbalancer_status_get", &path).fetch("statuses").await?;
        Ok(tree.loadbalancer.listeners.into_iter().flat_map(|it| it.pools).collect())
    }
}
