//! The ports behind next hops.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use openstack_client::{
    Result, RouterId,
    network::{Neutron, Port},
};

/// The port at each address on the router's subnets. Other networks may use the same addresses.
pub(super) type Hops = HashMap<IpAddr, Port>;

pub(super) async fn hops(
    neutron: &Neutron,
    router: &RouterId,
    addresses: &[IpAddr],
) -> Result<Hops> {
    if addresses.is_empty() {
        return Ok(Hops::new());
    }
    let (interfaces, ports) =
        tokio::try_join!(neutron.ports_of_router(router), neutron.ports_with_addresses(addresses))?;
    let subnets: HashSet<_> =
        interfaces.iter().flat_map(|port| &port.fixed_ips).map(|fixed| &fixed.subnet_id).collect();
    let mut hops = Hops::new();
    for port in ports.iter().filter(|port| port.device_id != router.as_str()) {
        let reachable = port.fixed_ips.iter().filter(|fixed| subnets.contains(&fixed.subnet_id));
        hops.extend(reachable.map(|fixed| (fixed.ip_address, port.clone())));
    }
    Ok(hops)
}
