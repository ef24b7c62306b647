//! Everything that the cloud knows about a batch of servers, in a few requests.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Arc,
};

use openstack_client::{
    Cloud, ErrorKind, NetworkId, PortId, Result,
    compute::Server,
    network::{Neutron, Port},
};

use crate::{
    cluster::{Node, UNINITIALIZED_TAINT},
    node::{NodeIdentity, Unmatched},
    settings::Networking,
};

#[derive(Debug, Clone)]
pub(super) struct ServerDetails {
    pub server: Server,
    /// In no particular order.
    pub interfaces: Vec<Interface>,
    /// Read only for a node that awaits initialization.
    pub flavor_name: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub port: Port,
    pub is_subport: bool,
    /// Read only if it matters and Nova doesn't tell it.
    pub network_name: Option<String>,
    pub floating: Vec<IpAddr>,
}

impl ServerDetails {
    /// Whether Nova lists an address that Neutron doesn't, as it does for seconds after a removal.
    pub fn may_be_stale(&self) -> bool {
        let in_neutron = |address| {
            let has =
                |nic: &Interface| nic.port.has_address(address) || nic.floating.contains(&address);
            self.interfaces.iter().any(has)
        };
        !self.server.addresses().all(in_neutron)
    }
}

/// Adds to the server that was found for each of `nodes`.
pub(super) async fn observe(
    cloud: &Cloud,
    networking: &Networking,
    nodes: &[(Arc<Node>, NodeIdentity)],
    found: Vec<Result<Server, Unmatched>>,
) -> Vec<Result<ServerDetails, Unmatched>> {
    let servers: Vec<_> = found.iter().flatten().collect();
    let interfaces = interfaces(&cloud.network().for_nodes(), &servers, networking).await;

    let mut flavors = HashMap::new();
    let mut all_details = Vec::with_capacity(nodes.len());
    for ((node, _), server) in nodes.iter().zip(found) {
        let details = async {
            let server = server?;
            let all = interfaces.as_ref().map_err(Clone::clone)?;
            let interfaces = all.get(server.id.as_str()).cloned().unwrap_or_default();
            let mut flavor_name = None;
            if node.has_taint(UNINITIALIZED_TAINT) {
                let name = match flavors.get(&server.flavor) {
                    Some(name) => Result::clone(name),
                    None => cloud.compute().flavor_name(&server).await,
                };
                flavors.insert(server.flavor.clone(), name.clone());
                flavor_name = name?;
            }
            Ok(ServerDetails { server, interfaces, flavor_name })
        };
        all_details.push(details.await);
    }
    all_details
}

/// By server ID.
async fn interfaces(
    neutron: &Neutron,
    servers: &[&Server],
    networking: &Networking,
) -> Result<HashMap<String, Vec<Interface>>> {
    let ids: Vec<_> = servers.iter().map(|server| server.id.clone()).collect();
    let ports = neutron.ports_of_servers(&ids).await?;
    let subport_owners: BTreeMap<PortId, String> = (ports.iter())
        .flat_map(|port| port.subports().map(|id| (id.clone(), port.device_id.clone())))
        .collect();
    let subports = neutron.ports(&Vec::from_iter(subport_owners.keys().cloned())).await?;
    let ports: Vec<_> = ports
        .into_iter()
        .filter(|port| !subport_owners.contains_key(&port.id))
        .chain(subports)
        .collect();

    let by_id: HashMap<_, _> = servers.iter().map(|server| (server.id.as_str(), server)).collect();
    let unknown_to_nova = |port: &&Port| {
        let server = by_id.get(port.device_id.as_str());
        let listed = |ip| server.is_some_and(|server| server.addresses().any(|other| other == ip));
        !port.fixed_ips.iter().all(|fixed| listed(fixed.ip_address))
    };
    let names_decide_types =
        !networking.public_networks.is_empty() || !networking.internal_networks.is_empty();
    let unnamed: Vec<_> = (ports.iter().filter(unknown_to_nova))
        .filter(|port| names_decide_types || subport_owners.contains_key(&port.id))
        .map(|port| port.network_id.clone())
        .collect();
    let names: HashMap<NetworkId, String> =
        neutron.networks(&unnamed).await?.into_iter().map(|net| (net.id, net.name)).collect();
    let mut floating = floating_addresses(neutron, &ports).await?;

    let mut interfaces = HashMap::<_, Vec<_>>::new();
    for port in ports {
        let owner = subport_owners.get(&port.id);
        interfaces.entry(owner.unwrap_or(&port.device_id).clone()).or_default().push(Interface {
            is_subport: owner.is_some(),
            network_name: names.get(&port.network_id).cloned(),
            floating: if owner.is_none() {
                floating.remove(&port.id).unwrap_or_default()
            } else {
                Vec::new()
            },
            port,
        });
    }
    Ok(interfaces)
}

/// Nova lists these too, but seconds late.
async fn floating_addresses(
    neutron: &Neutron,
    ports: &[Port],
) -> Result<HashMap<PortId, Vec<IpAddr>>> {
    let ids: Vec<_> = ports.iter().map(|port| port.id.clone()).collect();
    let floating_ips = match neutron.floating_ips_on(&ids).await {
        Ok(floating_ips) => floating_ips,
        Err(error) if error.kind() == ErrorKind::Forbidden => Vec::new(),
        // A cloud with only provider networks has no such API.
        Err(_) if !neutron.has_extension("router").await? => Vec::new(),
        Err(error) => return Err(error),
    };
    let mut by_port = HashMap::<_, Vec<_>>::new();
    for floating in floating_ips {
        if let Some(port) = floating.port {
            by_port.entry(port).or_default().push(floating.address);
        }
    }
    by_port.values_mut().for_each(|addresses| addresses.sort_unstable());
    Ok(by_port)
}
