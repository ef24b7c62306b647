//! The router, and the ports behind its next hops.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use kube_support::KubeError;
use openstack_client::{
    Result, RouterId,
    network::{Neutron, Port, Route, Router},
};

use super::wanted::WantedRoutes;

/// What keeps a pass from planning anything.
#[derive(Debug, thiserror::Error)]
pub(super) enum PassError {
    #[error("Neutron has no router {0} in this project; check [Route] router-id")]
    NoRouter(RouterId),
    #[error(transparent)]
    Cloud(#[from] openstack_client::Error),
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
}

pub(super) async fn read_router(neutron: &Neutron, id: &RouterId) -> Result<Router, PassError> {
    neutron.router(id).await?.ok_or_else(|| PassError::NoRouter(id.clone()))
}

/// The port at each address on the router's subnets. Other networks may use the same addresses.
///
/// A subport of a node's trunk has the `device_id` of the trunk's parent port.
pub(super) type NextHopPorts = HashMap<IpAddr, Port>;

pub(super) async fn hops(
    neutron: &Neutron,
    router: &RouterId,
    routes: &[Route],
    wanted_routes: &[WantedRoutes],
) -> Result<NextHopPorts> {
    let addresses: Vec<_> = routes.iter().map(|route| route.next_hop).collect();
    if addresses.is_empty() {
        return Ok(NextHopPorts::new());
    }
    let (interfaces, ports) = tokio::try_join!(
        neutron.ports_of_router(router),
        neutron.ports_with_addresses(&addresses)
    )?;
    let subnets: HashSet<_> =
        interfaces.iter().flat_map(|port| &port.fixed_ips).map(|fixed| &fixed.subnet_id).collect();
    let mut hops = NextHopPorts::new();
    for port in ports.iter().filter(|port| port.device_id != router.as_str()) {
        let reachable = port.fixed_ips.iter().filter(|fixed| subnets.contains(&fixed.subnet_id));
        hops.extend(reachable.map(|fixed| (fixed.ip_address, port.clone())));
    }
    attribute_subports(neutron, &mut hops, routes, wanted_routes).await?;
    Ok(hops)
}

/// A subport doesn't name its server, so the ports of the servers that could have it are read.
async fn attribute_subports(
    neutron: &Neutron,
    hops: &mut NextHopPorts,
    routes: &[Route],
    wanted_routes: &[WantedRoutes],
) -> Result<()> {
    let ranges: HashSet<_> = (routes.iter())
        .filter(|route| hops.get(&route.next_hop).is_some_and(Port::is_subport))
        .map(|route| route.destination)
        .collect();
    let servers: Vec<_> = (wanted_routes.iter())
        .filter(|node_routes| {
            node_routes.routes.iter().any(|route| ranges.contains(&route.destination))
        })
        .filter_map(WantedRoutes::server)
        .collect();
    let parents = neutron.ports_of_servers(&servers).await?;
    let owners: HashMap<_, _> = (parents.iter())
        .flat_map(|parent| parent.subports().map(|subport| (subport, &parent.device_id)))
        .collect();
    for port in hops.values_mut() {
        if let Some(owner) = owners.get(&port.id) {
            port.device_id.clone_from(owner);
        }
    }
    Ok(())
}
