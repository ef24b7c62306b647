//! Routers.

use serde::Deserialize;

use super::{Neutron, Port};
use crate::{NetworkId, Result, RouterId, SubnetId};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Router {
    pub id: RouterId,
    pub external_gateway_info: Option<Gateway>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Gateway {
    pub network_id: NetworkId,
}

impl Neutron {
    pub async fn router(&self, id: &RouterId) -> Result<Option<Router>> {
        self.api.get("router_get", &["routers", id.as_str()]).find("router").await
    }

    /// The external network that a router joins `subnet` to.
    pub async fn gateway_network(&self, subnet: &SubnetId) -> Result<Option<NetworkId>> {
        const INTERFACES: [&str; 3] = [
            "network:router_interface",
            "network:router_interface_distributed",
            "network:ha_router_replicated_interface",
        ];
        let request =
            self.api.get("port_list", &["ports"]).query("fixed_ips", format!("subnet_id={subnet}"));
        let request =
            INTERFACES.iter().fold(request, |request, owner| request.query("device_owner", owner));
        for port in request.list::<Port>("ports").await? {
            if let Ok(router) = port.device_id.parse()
                && let Some(gateway) =
                    self.router(&router).await?.and_then(|router| router.external_gateway_info)
            {
                return Ok(Some(gateway.network_id));
            }
        }
        Ok(None)
    }
}
