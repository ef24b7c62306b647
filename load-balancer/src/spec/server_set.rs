//! A list of servers that many specs share, with indexes so that none has to scan it.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use ipnet::IpNet;
use openstack_client::network::IpFamily;

use super::Server;

#[derive(Debug)]
pub struct ServerSet {
    servers: Vec<Arc<Server>>,
    v4: FamilySummary,
    v6: FamilySummary,
    /// None for an address that two servers have, as a Node that is left over may.
    by_address: OnceLock<HashMap<IpAddr, Option<usize>>>,
}

/// Of the servers that have an address in one family.
#[derive(Debug)]
struct FamilySummary {
    count: usize,
    /// The lowest and the highest of their usual addresses.
    bounds: Option<(IpAddr, IpAddr)>,
    hash: u64,
}

impl FamilySummary {
    fn of(servers: &[Arc<Server>], family: IpFamily) -> Self {
        let addresses = || servers.iter().filter_map(|server| server.usual_address(family));
        let mut hasher = DefaultHasher::new();
        for server in servers.iter().filter(|server| server.usual_address(family).is_some()) {
            server.hash(&mut hasher);
        }
        let bounds = addresses().min().zip(addresses().max());
        Self { count: addresses().count(), bounds, hash: hasher.finish() }
    }
}

impl FromIterator<Arc<Server>> for ServerSet {
    fn from_iter<I: IntoIterator<Item = Arc<Server>>>(servers: I) -> Self {
        let servers = Vec::from_iter(servers);
        let [v4, v6] = [IpFamily::V4, IpFamily::V6].map(|it| FamilySummary::of(&servers, it));
        Self { servers, v4, v6, by_address: OnceLock::new() }
    }
}

impl ServerSet {
    pub fn all(&self) -> &[Arc<Server>] {
        &self.servers
    }

    /// Changes with the servers that have an address in this family.
    pub fn hash_in(&self, family: IpFamily) -> u64 {
        self.summary(family).hash
    }

    /// Whether every server has its usual address of the range's family in the range.
    pub(crate) fn is_within(&self, range: IpNet) -> bool {
        let FamilySummary { count, bounds, .. } = *self.summary(IpFamily::of(range.addr()));
        count == self.servers.len()
            && bounds.is_none_or(|(low, high)| range.contains(&low) && range.contains(&high))
    }

    /// The servers that have these addresses, in the set's order. None unless each has just one.
    pub(crate) fn at(&self, addresses: impl Iterator<Item = IpAddr>) -> Option<Vec<&Server>> {
        let by_address = self.by_address.get_or_init(|| {
            let mut by_address = HashMap::new();
            for (place, server) in self.servers.iter().enumerate() {
                for address in server.addresses() {
                    let found = by_address.entry(address).or_insert(Some(place));
                    found.take_if(|other| *other != place);
                }
            }
            by_address
        });
        let places = addresses.map(|address| *by_address.get(&address)?);
        let mut places: Vec<_> = places.collect::<Option<_>>()?;
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(|place| self.servers.get(place).map(Arc::as_ref)).collect()
    }

    fn summary(&self, family: IpFamily) -> &FamilySummary {
        match family {
            IpFamily::V4 => &self.v4,
            IpFamily::V6 => &self.v6,
        }
    }
}
