//! The ports of all the cluster's servers. Many passes share one reading, so what they need to know
//! of the whole is worked out once.

use std::collections::{BTreeSet, HashMap};

use openstack_client::{SecurityGroupId, ServerId, SubnetId, network::Port};

use crate::hashing::{hash, in_any_order};

#[derive(Debug, Default)]
pub struct ServerPorts {
    by_server: HashMap<ServerId, Vec<Port>>,
    pub subnets: BTreeSet<SubnetId>,
    pub groups: BTreeSet<SecurityGroupId>,
    /// Changes with the ports' servers, addresses and port security.
    pub hash_without_groups: u64,
    /// Changes when a port joins or leaves a security group.
    pub hash_of_groups: u64,
}

impl FromIterator<Port> for ServerPorts {
    fn from_iter<I: IntoIterator<Item = Port>>(ports: I) -> Self {
        let mut this = Self::default();
        for port in ports {
            let Ok(server) = port.device_id.parse() else { continue };
            this.subnets.extend(port.fixed_ips.iter().map(|ip| ip.subnet_id.clone()));
            this.groups.extend(port.security_groups.iter().cloned());
            this.by_server.entry(server).or_insert_with(|| Vec::with_capacity(1)).push(port);
        }
        this.hash_without_groups = in_any_order(this.all().map(hash_without_groups));
        this.hash_of_groups =
            in_any_order(this.all().map(|it| (&it.id, in_any_order(&it.security_groups))));
        this
    }
}

impl ServerPorts {
    pub fn of(&self, server: &Option<ServerId>) -> &[Port] {
        server.as_ref().and_then(|id| self.by_server.get(id)).map_or(&[], Vec::as_slice)
    }

    /// In no particular order.
    pub fn all(&self) -> impl Iterator<Item = &Port> {
        self.by_server.values().flatten()
    }
}

/// Leaves out all that routes and other Services write to the same ports.
pub(crate) fn hash_without_groups(port: &Port) -> u64 {
    let addresses = in_any_order(port.fixed_ips.iter().map(|it| (&it.subnet_id, it.ip_address)));
    hash((&port.id, &port.device_id, port.is_secured(), addresses))
}
