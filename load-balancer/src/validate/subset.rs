//! Which of the candidates become members. Those that are members already stay.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    sync::Arc,
};

use crate::spec::{EligibleServers, Server, ServerSet};

/// Idle servers that can't be members still get the managed security group ahead of a pod. Among
/// this many times the limit, those that are chosen would seldom be the right ones.
const FAR_MORE: usize = 4;

/// What a choice among the candidates depends on.
pub struct Chooser<'a> {
    /// Makes owners prefer different servers, so that their traffic spreads over the cluster.
    pub owner: &'a str,
    pub has_address: &'a dyn Fn(&Server) -> bool,
    pub is_member: &'a dyn Fn(&Server) -> bool,
    pub member_addresses: &'a HashSet<IpAddr>,
    /// How many servers the largest pool has. While a change has reached only some pools, more than
    /// that are members of one or another.
    pub largest_pool: usize,
    /// Whether the plan depends on the idle servers, however many there are.
    pub needs_idle: bool,
}

#[derive(Debug, Default)]
pub struct Chosen<'a> {
    pub active: Vec<&'a Server>,
    pub backup: Vec<&'a Server>,
}

impl Chooser<'_> {
    pub fn choose<'s>(&self, candidates: &'s EligibleServers, limit: usize) -> Chosen<'s> {
        let active = match candidates {
            EligibleServers::Interchangeable(servers) => {
                self.subset(self.shortlist(servers, &[], limit), limit, 0)
            }
            EligibleServers::EndpointsUnknown(servers) => {
                self.subset(self.with_address(servers.all()), usize::MAX, 0)
            }
            EligibleServers::ByEndpoint { serving, draining, usable } => {
                let (serving, mut backup) =
                    (self.with_address(serving), self.with_address(draining));
                let with_pods = [&serving[..], &backup].concat();
                if !serving.is_empty() {
                    if self.needs_idle || usable.all().len() / FAR_MORE <= limit {
                        let mut idle = self.shortlist(usable, &with_pods, limit);
                        idle.retain(|it| it.is_ready || (self.is_member)(it));
                        backup.extend(self.subset(idle, limit, with_pods.len()));
                    }
                    return Chosen { active: serving, backup };
                }
                // Nothing can answer. A pod that restarts comes back where the members are, so
                // any number of them is enough.
                let mut idle = self.shortlist(usable, &with_pods, 0);
                idle.append(&mut backup);
                if idle.iter().any(|it| (self.is_member)(it)) {
                    idle.retain(|it| (self.is_member)(it));
                }
                self.subset(idle, limit, 0)
            }
            EligibleServers::Pending => Vec::new(),
        };
        Chosen { active, backup: Vec::new() }
    }

    fn with_address<'s>(&self, servers: &'s [Arc<Server>]) -> Vec<&'s Server> {
        servers.iter().map(Arc::as_ref).filter(|it| (self.has_address)(it)).collect()
    }

    /// The servers to choose from, besides those that are `taken`. If the members are `enough` and
    /// can all stay, no other needs a look.
    fn shortlist<'s>(
        &self,
        set: &'s ServerSet,
        taken: &[&Server],
        enough: usize,
    ) -> Vec<&'s Server> {
        let names: HashSet<_> = taken.iter().map(|it| &it.name).collect();
        let is_free = |it: &&Server| (self.has_address)(it) && !names.contains(&it.name);
        if set.all().len() > enough {
            let of_taken: HashSet<_> = taken.iter().flat_map(|it| it.addresses()).collect();
            let members = set.at(self.member_addresses.difference(&of_taken).copied());
            let members = Vec::from_iter(members.into_iter().flatten().filter(is_free));
            if !members.is_empty() && members.len() + taken.len() >= enough {
                return members;
            }
        }
        set.all().iter().map(Arc::as_ref).filter(is_free).collect()
    }

    /// In the order of `servers`. The pool has `other_members` members besides them.
    fn subset<'s>(
        &self,
        mut servers: Vec<&'s Server>,
        limit: usize,
        other_members: usize,
    ) -> Vec<&'s Server> {
        let may_be_member = |it: &&Server| it.is_ready || (self.is_member)(it);
        if servers.iter().any(may_be_member) {
            servers.retain(may_be_member);
        }
        if servers.len().saturating_add(other_members) <= limit {
            return servers;
        }
        let (members, others): (Vec<&Server>, Vec<_>) =
            servers.iter().partition(|it| (self.is_member)(it));
        let pool_size = limit.max((members.len() + other_members).min(self.largest_pool));
        let size = pool_size.saturating_sub(other_members);
        let mut zones = BTreeMap::new();
        let mut chosen = self.spread(members, size, &mut zones);
        chosen.extend(self.spread(others, size - chosen.len(), &mut zones));
        servers.retain(|it| chosen.contains(&*it.name));
        servers
    }

    /// Picks up to `count` servers, each from the zone that has the fewest in `zones`.
    fn spread<'s>(
        &self,
        mut servers: Vec<&'s Server>,
        count: usize,
        zones: &mut BTreeMap<Option<&'s str>, usize>,
    ) -> HashSet<&'s str> {
        if count == 0 {
            return HashSet::new();
        }
        servers.sort_by_cached_key(|it| self.rank(it));
        let mut next_place = zones.clone();
        let place_in_zone = |server: &'s Server| {
            let place = next_place.entry(server.zone.as_deref()).or_default();
            *place += 1;
            (*place, server)
        };
        let mut placed: Vec<_> = servers.into_iter().map(place_in_zone).collect();
        placed.sort_by_key(|(place, _)| *place);
        placed.truncate(count);
        for (_, server) in &placed {
            *zones.entry(server.zone.as_deref()).or_default() += 1;
        }
        placed.into_iter().map(|(_, server)| &*server.name).collect()
    }

    fn rank(&self, server: &Server) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.owner, &server.name).hash(&mut hasher);
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, collections::BTreeSet, ops::Range};

    use super::*;

    /// Half are in zone 0, and a quarter each in zones 1 and 3.
    fn servers(numbers: Range<usize>) -> Vec<Server> {
        let server = |number: usize| Server {
            name: number.to_string().into(),
            id: None,
            zone: Some((number % 2 * (number % 4)).to_string().into()),
            is_ready: true,
            internal_addresses: vec![IpAddr::V4((number as u32).into())],
            external_addresses: Vec::new(),
        };
        numbers.map(server).collect()
    }

    type Names = BTreeSet<Arc<str>>;

    fn subset(owner: &str, servers: &[Server], members: &Names, largest_pool: usize) -> Names {
        let is_member = &|it: &Server| members.contains(&it.name);
        let member_addresses = &HashSet::new();
        let chooser = Chooser {
            owner,
            has_address: &|_| true,
            is_member,
            member_addresses,
            largest_pool,
            needs_idle: true,
        };
        chooser.subset(servers.iter().collect(), 30, 0).iter().map(|it| it.name.clone()).collect()
    }

    fn per_zone(servers: &[Server], chosen: &Names) -> [usize; 3] {
        let chosen = || servers.iter().filter(|it| chosen.contains(&it.name));
        ["0", "1", "3"].map(|zone| chosen().filter(|it| it.zone.as_deref() == Some(zone)).count())
    }

    #[test]
    fn a_subset_is_even_over_zones_and_differs_by_owner() {
        let all = servers(0..400);
        let [one, other] = ["a", "b"].map(|owner| subset(owner, &all, &Names::new(), 0));
        assert_eq!([per_zone(&all, &one), per_zone(&all, &other)], [[10; 3]; 2]);
        assert!(one.intersection(&other).count() < 10);
    }

    #[test]
    fn members_stay_while_servers_join_and_one_that_goes_is_replaced_from_its_zone() {
        let members = subset("a", &servers(0..400), &Names::new(), 0);
        let mut all = servers(0..800);
        assert_eq!(subset("a", &all, &members, 30), members);

        all.retain(|it| Some(&it.name) != members.first());
        let after = subset("a", &all, &members, 30);
        assert_eq!((after.intersection(&members).count(), per_zone(&all, &after)), (29, [10; 3]));
    }

    #[test]
    fn members_beyond_the_limit_stay_unless_no_one_pool_has_them_all() {
        let (all, members) =
            (servers(0..400), servers(0..50).into_iter().map(|it| it.name).collect());
        assert_eq!(subset("a", &all, &members, 50), members);
        let of_several_pools = subset("a", &all, &members, 30);
        assert!(of_several_pools.len() == 30 && of_several_pools.is_subset(&members));
    }

    #[test]
    fn a_full_pool_is_kept_without_a_look_at_the_other_servers() {
        let set: ServerSet = servers(0..5000).into_iter().map(Arc::new).collect();
        let shortlist = |members: Range<usize>, taken: &[Server]| {
            let looks = Cell::new(0);
            let chooser = Chooser {
                owner: "a",
                has_address: &|_| looks.replace(looks.get() + 1) < usize::MAX,
                is_member: &|_| unreachable!(),
                member_addresses: &servers(members).iter().flat_map(Server::addresses).collect(),
                largest_pool: 30,
                needs_idle: true,
            };
            (chooser.shortlist(&set, &Vec::from_iter(taken), 30).len(), looks.get())
        };
        assert_eq!(shortlist(100..130, &[]), (30, 30));
        assert_eq!(shortlist(100..130, &servers(128..130)), (28, 28));
        assert_eq!(shortlist(100..129, &[]), (5000, 5029), "there is room for another");
        assert_eq!(shortlist(4970..5001, &[]), (5000, 5000), "a member's server is gone");
    }

    #[test]
    fn a_pool_without_backups_follows_its_pods_without_a_look_at_the_idle_servers() {
        let usable: Arc<ServerSet> = Arc::new(servers(0..5000).into_iter().map(Arc::new).collect());
        let choose = |with_pods: Range<usize>| {
            let looks = Cell::new(0);
            let chooser = Chooser {
                owner: "a",
                has_address: &|_| looks.replace(looks.get() + 1) < usize::MAX,
                is_member: &|it| ["7", "8"].contains(&&*it.name),
                member_addresses: &servers(7..9).iter().flat_map(Server::addresses).collect(),
                largest_pool: 2,
                needs_idle: false,
            };
            let candidates = EligibleServers::ByEndpoint {
                serving: usable.all()[with_pods].to_vec(),
                draining: Vec::new(),
                usable: usable.clone(),
            };
            let Chosen { active, backup } = chooser.choose(&candidates, 30);
            (String::from_iter(active.iter().map(|it| &*it.name)), backup.len(), looks.get())
        };
        assert_eq!(choose(8..10), ("89".to_owned(), 0, 2));
        assert_eq!(choose(0..0), ("78".to_owned(), 0, 2), "with no pod, the members stay");
    }

    #[test]
    fn a_server_that_is_not_ready_stays_but_joins_only_if_no_other_can() {
        let mut all = servers(0..3);
        (all[0].is_ready, all[1].is_ready) = (false, false);
        let names = |names: &[&str]| names.iter().map(|it| Arc::from(*it)).collect::<Names>();
        assert_eq!(subset("a", &all, &names(&["0"]), 1), names(&["0", "2"]));
        assert_eq!(subset("a", &all[..2], &Names::new(), 0), names(&["0", "1"]));
    }
}
