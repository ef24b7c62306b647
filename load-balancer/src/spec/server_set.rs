//! A list of servers that many specs share, with indexes so that none has to scan it.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use ipnet::IpNet;
use openstack_client::{ServerId, network::IpFamily};
use parking_lot::Mutex;

use super::Server;

#[derive(Debug, Default)]
pub struct ServerSet {
    servers: Vec<Arc<Server>>,
    /// The hashes of the servers that have an address in each family. None if there is no such one.
    v4: Option<u64>,
    v6: Option<u64>,
    hash_of_ids: u64,
    ids: OnceLock<HashSet<ServerId>>,
    /// Each address with its server's place, sorted. Two servers can have the same address, as when
    /// a Node is left over.
    by_address: OnceLock<Vec<(IpAddr, usize)>>,
    is_within: Mutex<HashMap<KnownSubnets, bool>>,
}

/// The ranges of the subnets that a pass has read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct KnownSubnets {
    pub ranges: Vec<IpNet>,
    /// The range on which every server is to be reached, if a setting names one.
    pub member_range: Option<IpNet>,
    /// Addresses of other families don't matter.
    pub families: Vec<IpFamily>,
}

impl KnownSubnets {
    /// Whether the server's address and subnet can be told without its ports.
    pub fn can_place(&self, server: &Server) -> bool {
        let is_known = |ip: IpAddr| self.ranges.iter().any(|range| range.contains(&ip));
        // A server's address on a second network may be missing from the spec.
        self.member_range.is_none_or(|range| server.addresses().any(|ip| range.contains(&ip)))
            && self.families.iter().filter_map(|it| server.usual_address(*it)).all(is_known)
    }
}

impl FromIterator<Arc<Server>> for ServerSet {
    fn from_iter<I: IntoIterator<Item = Arc<Server>>>(servers: I) -> Self {
        let servers = Vec::from_iter(servers);
        let [v4, v6] = [IpFamily::V4, IpFamily::V6].map(|family| {
            hash_of_all(servers.iter().filter(|server| server.usual_address(family).is_some()))
        });
        let hash_of_ids = hash_of_all(servers.iter().map(|server| &server.id)).unwrap_or_default();
        Self { servers, v4, v6, hash_of_ids, ..Self::default() }
    }
}

fn hash_of_all(items: impl Iterator<Item = impl Hash>) -> Option<u64> {
    let mut hasher = None::<DefaultHasher>;
    items.for_each(|item| item.hash(hasher.get_or_insert_default()));
    hasher.as_ref().map(Hasher::finish)
}

impl ServerSet {
    pub fn all(&self) -> &[Arc<Server>] {
        &self.servers
    }

    /// Changes with the servers that have an address in this family.
    pub fn hash_in(&self, family: IpFamily) -> Option<u64> {
        match family {
            IpFamily::V4 => self.v4,
            IpFamily::V6 => self.v6,
        }
    }

    pub fn hash_of_ids(&self) -> u64 {
        self.hash_of_ids
    }

    pub fn has_family(&self, family: IpFamily) -> bool {
        self.hash_in(family).is_some()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &ServerId> {
        self.servers.iter().flat_map(|server| &server.id)
    }

    /// Whether a port's `device_id` names one of the servers.
    pub(crate) fn has_device(&self, device_id: &str) -> bool {
        let ids = self.ids.get_or_init(|| self.ids().cloned().collect());
        device_id.parse::<ServerId>().is_ok_and(|id| ids.contains(&id))
    }

    pub(crate) fn has_address_in(&self, range: IpNet) -> bool {
        self.places_in(range).next().is_some()
    }

    pub(crate) fn having(&self, address: IpAddr) -> impl Iterator<Item = &Server> {
        self.places_in(address.into()).filter_map(|place| self.get(place))
    }

    /// The servers that have these addresses, in the set's order. None unless each has just one.
    pub(crate) fn at(&self, addresses: impl Iterator<Item = IpAddr>) -> Option<Vec<&Server>> {
        let only_place = |address: IpAddr| {
            let mut places = self.places_in(address.into());
            places.next().filter(|_| places.next().is_none())
        };
        let mut places: Vec<_> = addresses.map(only_place).collect::<Option<_>>()?;
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(|place| self.get(place)).collect()
    }

    /// Whether every server can be placed. Only the first pass with these subnets has to look.
    pub(crate) fn is_within(&self, subnets: KnownSubnets) -> bool {
        let look = |subnets: &KnownSubnets| self.servers.iter().all(|it| subnets.can_place(it));
        *self.is_within.lock().entry(subnets).or_insert_with_key(look)
    }

    fn get(&self, place: usize) -> Option<&Server> {
        self.servers.get(place).map(Arc::as_ref)
    }

    fn places_in(&self, range: IpNet) -> impl Iterator<Item = usize> {
        let by_address = self.by_address.get_or_init(|| {
            let places = self.servers.iter().enumerate();
            let mut by_address = Vec::from_iter(
                places.flat_map(|(place, it)| it.addresses().map(move |ip| (ip, place))),
            );
            by_address.sort_unstable();
            by_address.dedup();
            by_address
        });
        let first = by_address.partition_point(|(address, _)| *address < range.network());
        let from_first = by_address.iter().skip(first);
        from_first.map_while(move |(address, place)| range.contains(address).then_some(*place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each server is named by its place.
    fn set(addresses: &[&[&str]]) -> ServerSet {
        let server = |(place, addresses): (usize, &&[&str])| Server {
            name: place.to_string().into(),
            id: format!("server-{place}").parse().ok(),
            zone: None,
            is_ready: true,
            internal_addresses: addresses.iter().map(|it| it.parse().unwrap()).collect(),
            external_addresses: Vec::new(),
        };
        addresses.iter().enumerate().map(server).map(Arc::new).collect()
    }

    #[test]
    fn an_address_that_two_servers_have_names_neither() {
        let set = set(&[&["10.0.0.2"], &["10.0.0.1", "10.0.0.1"], &["10.0.0.2"]]);
        let at = |ip: &str| set.at([ip.parse().unwrap()].into_iter()).map(|it| it.len());
        assert_eq!(["10.0.0.1", "10.0.0.2", "10.0.0.3"].map(at), [Some(1), None, None]);
        let having = set.having("10.0.0.2".parse().unwrap());
        assert_eq!(String::from_iter(having.map(|it| &*it.name)), "02");
    }

    #[test]
    fn a_range_finds_any_address_of_its_own_family() {
        let set = set(&[&["10.0.1.255", "fd00::1"], &["10.0.3.0"]]);
        let ranges = ["10.0.1.7/24", "10.0.2.0/24", "10.0.3.0/24", "::/1", "fd00::/64"];
        let found = ranges.map(|it| set.has_address_in(it.parse().unwrap()));
        assert_eq!(found, [true, false, true, false, true]);
        assert_eq!(["server-1", "server-2", ""].map(|it| set.has_device(it)), [true, false, false]);
    }

    #[test]
    fn what_holds_for_some_subnets_is_not_taken_to_hold_for_others() {
        let set = set(&[&["10.0.1.1", "fd00::1"], &["10.0.2.1"]]);
        let is_within = |ranges: &[&str], member_range: Option<&str>| {
            set.is_within(KnownSubnets {
                ranges: ranges.iter().map(|it| it.parse().unwrap()).collect(),
                member_range: member_range.map(|it| it.parse().unwrap()),
                families: vec![IpFamily::V4],
            })
        };
        let both = ["10.0.1.0/24", "10.0.2.0/24"];
        assert!(is_within(&both, None));
        assert!(!is_within(&both[..1], None));
        assert!(!is_within(&both, Some(both[0])));
    }
}
