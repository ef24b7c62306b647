//! Routers and their routes.

use std::{collections::BTreeSet, net::IpAddr};

use backon::Retryable;
use derive_more::Display;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Port,
    api::{Neutron, list_any},
    port::CONTENTION,
};
use crate::{ErrorKind, NetworkId, Result, RouterId, SubnetId, wire::or_default};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Router {
    pub id: RouterId,
    pub external_gateway_info: Option<Gateway>,
    #[serde(default, deserialize_with = "or_default")]
    pub routes: Vec<Route>,
    pub revision_number: Option<u64>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[display("{destination} via {next_hop}")]
pub struct Route {
    pub destination: IpNet,
    #[serde(rename = "nexthop")]
    pub next_hop: IpAddr,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Gateway {
    pub network_id: NetworkId,
}

impl Neutron {
    pub async fn router(&self, id: &RouterId) -> Result<Option<Router>> {
        self.api.get("router_get", &["routers", id.as_str()]).find("router").await
    }

    /// Adds all of `routes` or none, and returns the router as it then is.
    pub async fn add_routes(&self, router: &Router, routes: &[Route]) -> Result<Router> {
        self.change_routes(router, "add_extraroutes", routes, |all| all.extend(routes)).await
    }

    pub async fn remove_routes(&self, router: &Router, routes: &[Route]) -> Result<Router> {
        let remove =
            |all: &mut BTreeSet<Route>| routes.iter().for_each(|route| _ = all.remove(route));
        self.change_routes(router, "remove_extraroutes", routes, remove).await
    }

    /// Puts `new` in the place of `old` in one write, so that no range is ever without a route.
    pub async fn swap_routes(
        &self,
        router: &Router,
        old: &[Route],
        new: &[Route],
    ) -> Result<Router> {
        let swap = |all: &mut BTreeSet<Route>| {
            all.retain(|route| !old.contains(route));
            all.extend(new);
        };
        self.rewrite_routes(router, swap).await
    }

    /// Has Neutron do `action` where it can. Elsewhere `edit` does the same to the whole list.
    async fn change_routes(
        &self,
        seen: &Router,
        action: &str,
        routes: &[Route],
        edit: impl Fn(&mut BTreeSet<Route>),
    ) -> Result<Router> {
        let id = seen.id.as_str();
        if self.has_extension("extraroute-atomic").await? {
            let request = self.api.put("router_update", &["routers", id, action]);
            return request.json(&json!({"router": {"routes": routes}})).fetch("router").await;
        }
        self.rewrite_routes(seen, edit).await
    }

    /// The list is written back only if nobody else has changed it meanwhile.
    async fn rewrite_routes(
        &self,
        seen: &Router,
        edit: impl Fn(&mut BTreeSet<Route>),
    ) -> Result<Router> {
        let id = seen.id.as_str();
        let rewrite = || async {
            let router: Router =
                self.api.get("router_get", &["routers", id]).fetch("router").await?;
            let mut all = router.routes.into_iter().collect();
            edit(&mut all);
            let request =
                self.api.put("router_update", &["routers", id]).if_revision(router.revision_number);
            request.json(&json!({"router": {"routes": all}})).fetch("router").await
        };
        rewrite.retry(CONTENTION).when(|error| error.kind() == ErrorKind::PreconditionFailed).await
    }

    /// The external network that a router joins `subnet` to.
    pub async fn gateway_network(&self, subnet: &SubnetId) -> Result<Option<NetworkId>> {
        for port in self.interfaces("fixed_ips", [format!("subnet_id={subnet}")]).await? {
            if let Ok(router) = port.device_id.parse()
                && let Some(gateway) =
                    self.router(&router).await?.and_then(|router| router.external_gateway_info)
            {
                return Ok(Some(gateway.network_id));
            }
        }
        Ok(None)
    }

    /// The subnets that are one router away from `network`. External ones don't count.
    pub async fn subnets_routed_to(&self, network: &NetworkId) -> Result<BTreeSet<SubnetId>> {
        let near = self.interfaces("network_id", [network.to_string()]).await?;
        let far = self.interfaces("device_id", near.into_iter().map(|port| port.device_id)).await?;
        Ok(far.into_iter().flat_map(|port| port.fixed_ips).map(|ip| ip.subnet_id).collect())
    }

    /// The routers' inner ports that have any of `values` in `field`.
    async fn interfaces(
        &self,
        field: &str,
        values: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Port>> {
        const OWNERS: [&str; 3] = [
            "network:router_interface",
            "network:router_interface_distributed",
            "network:ha_router_replicated_interface",
        ];
        let request = || self.api.get("port_list", &["ports"]).query_all("device_owner", OWNERS);
        list_any(request, "ports", field, values).await
    }
}
