//! From the wanted routes, the router and the ports to the changes that they need.

use std::collections::{BTreeSet, HashMap, HashSet};

use ipnet::IpNet;
use openstack_client::network::{Port, Route};

use super::{
    observe::Hops,
    read::{Problem, Wish},
};

/// Removals come first: they make room under the router's limit, and two routes to one range
/// would split its traffic.
///
/// A route is the only record of its address pair, so it is added before the pair and removed
/// after it. Then no crash leaves a pair that nobody knows of.
#[derive(Debug)]
pub(super) struct Plan<'a> {
    pub removals: Vec<Removal<'a>>,
    pub nodes: Vec<NodePlan<'a>>,
}

#[derive(Debug)]
pub(super) struct Removal<'a> {
    pub route: Route,
    /// The port that loses the route's address pair.
    pub pair: Option<&'a Port>,
}

#[derive(Debug)]
pub(super) struct NodePlan<'a> {
    pub wish: &'a Wish,
    /// The routes to add.
    pub routes: Vec<Route>,
    /// The address pairs to add, each once its route exists.
    pub pairs: Vec<(Route, &'a Port)>,
    pub problems: Vec<(IpNet, Problem)>,
}

/// The existing routes that are ours and that no node calls for.
pub(super) fn stale(wishes: &[Wish], existing: &[Route], cluster: &[IpNet]) -> Vec<Route> {
    let wanted: HashSet<_> = wishes.iter().flat_map(|wish| &wish.routes).collect();
    // A node that has lost its addresses for a moment keeps its route.
    let undecided: HashSet<_> = (wishes.iter().flat_map(|wish| &wish.unroutable))
        .filter(|(_, problem)| matches!(problem, Problem::NoAddress(_)))
        .map(|(range, _)| range)
        .collect();
    (existing.iter())
        .filter(|route| cluster.iter().any(|range| range.contains(&route.destination)))
        .filter(|route| !wanted.contains(route) && !undecided.contains(&route.destination))
        .copied()
        .collect()
}

/// `hops` must cover the stale and the missing routes. The address pairs of other routes are
/// checked as far as it covers them.
pub(super) fn plan<'a>(
    wishes: &'a [Wish],
    existing: &[Route],
    hops: &'a Hops,
    cluster: &[IpNet],
) -> Plan<'a> {
    let present: HashSet<_> = existing.iter().collect();
    let mut needed_pairs = HashSet::new();
    let mut irreplaceable = HashMap::new();
    let mut nodes = Vec::with_capacity(wishes.len());
    for wish in wishes {
        let problems = wish.unroutable.clone();
        let mut plan = NodePlan { wish, routes: Vec::new(), pairs: Vec::new(), problems };
        for route in &wish.routes {
            let at_hop = hops.get(&route.next_hop);
            let Some(port) = at_hop.filter(|port| wish.owns(port)) else {
                if !present.contains(route) {
                    let problem = match at_hop {
                        Some(_) => Problem::StrangersPort(route.next_hop),
                        None => Problem::NotOnRouter(route.next_hop),
                    };
                    plan.problems.push((route.destination, problem));
                    irreplaceable.insert(route.destination, wish);
                }
                continue;
            };
            needed_pairs.insert((&port.id, route.destination));
            plan.routes.extend((!present.contains(route)).then_some(*route));
            if port.takes_address_pairs() && !port.allows(route.destination) {
                plan.pairs.push((*route, port));
            }
        }
        nodes.push(plan);
    }

    let removal = |route: Route| {
        let pair = hops.get(&route.next_hop).filter(|port| {
            port.allows(route.destination) && !needed_pairs.contains(&(&port.id, route.destination))
        });
        Removal { route, pair }
    };
    // A route that may still reach the node's server is better than none. A list can miss its port.
    let is_last_way = |route: &Route| {
        let hop = hops.get(&route.next_hop);
        let wish = irreplaceable.get(&route.destination);
        wish.is_some_and(|wish| hop.is_none_or(|port| wish.owns(port)))
    };
    let unwanted = stale(wishes, existing, cluster).into_iter().filter(|route| !is_last_way(route));
    Plan { removals: unwanted.map(removal).collect(), nodes }
}

impl NodePlan<'_> {
    /// The routes that are added, or whose address pair is.
    pub fn written(&self) -> BTreeSet<Route> {
        self.routes.iter().chain(self.pairs.iter().map(|(route, _)| route)).copied().collect()
    }

    /// Whether it has problems that are none of our business.
    pub fn is_excused(&self) -> bool {
        !self.problems.is_empty() && self.wish.is_optional
    }
}
