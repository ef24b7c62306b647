//! From the wanted routes, the router and the ports to the changes that they need.

use std::collections::{BTreeSet, HashMap, HashSet};

use ipnet::IpNet;
use openstack_client::network::{Port, Route};

use super::{
    observe::NextHopPorts,
    ownership::RouteOwnership,
    wanted::{Problem, WantedRoutes},
};

/// A port's tag is the record of its route and its address pair, so it is written before both and
/// removed after both. Then no crash leaves either with nobody knowing of it.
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
    pub tag: Option<NewTag<'a>>,
    /// Whether a new route to the same range takes its place, in the same write.
    pub is_replaced: bool,
}

#[derive(Debug)]
pub(super) struct NodePlan<'a> {
    pub node_routes: &'a WantedRoutes,
    pub tags: Vec<NewTag<'a>>,
    /// The routes to add.
    pub routes: Vec<Route>,
    /// The address pairs to add.
    pub pairs: Vec<(Route, &'a Port)>,
    pub problems: Vec<(IpNet, Problem)>,
}

#[derive(Debug)]
pub(super) struct NewTag<'a> {
    pub port: &'a Port,
    pub text: String,
    /// Whether its route is in place and stays, so that the tag can wait.
    pub is_for_existing_route: bool,
}

/// The existing routes that no node calls for, inside the cluster's range or to a node's.
pub(super) fn unwanted(
    wanted_routes: &[WantedRoutes],
    existing: &[Route],
    cluster: &[IpNet],
) -> Vec<Route> {
    let wanted: HashSet<_> =
        wanted_routes.iter().flat_map(|node_routes| &node_routes.routes).collect();
    let ranges: HashSet<_> = wanted.iter().map(|route| route.destination).collect();
    // A node that has lost its addresses for a moment keeps its route.
    let undecided: HashSet<_> =
        (wanted_routes.iter().flat_map(|node_routes| &node_routes.unroutable))
            .filter(|(_, problem)| matches!(problem, Problem::NoAddress(_)))
            .map(|(range, _)| range)
            .collect();
    let concerns_us =
        |range: &IpNet| ranges.contains(range) || cluster.iter().any(|it| it.contains(range));
    (existing.iter())
        .filter(|route| concerns_us(&route.destination))
        .filter(|route| !wanted.contains(route) && !undecided.contains(&route.destination))
        .copied()
        .collect()
}

/// `hops` must cover the unwanted and the missing routes. The address pairs and tags of other
/// routes are checked as far as it covers them.
pub(super) fn plan<'a>(
    wanted_routes: &'a [WantedRoutes],
    existing: &[Route],
    hops: &'a NextHopPorts,
    cluster: &[IpNet],
    route_ownership: &RouteOwnership,
) -> Plan<'a> {
    let (stale, foreign): (Vec<_>, Vec<_>) = (unwanted(wanted_routes, existing, cluster)
        .into_iter())
    .partition(|route| route_ownership.may_remove(route, hops.get(&route.next_hop)));
    let foreign: HashMap<_, _> = foreign.iter().map(|it| (it.destination, it.next_hop)).collect();
    let present: HashSet<_> = existing.iter().collect();
    let new_tag = |route: &Route, port: &'a Port, is_for_existing_route| {
        route_ownership.missing_tag(route, port).map(|text| NewTag {
            port,
            text,
            is_for_existing_route,
        })
    };

    let mut needed_pairs = HashSet::new();
    let mut irreplaceable = HashMap::new();
    let mut nodes = Vec::with_capacity(wanted_routes.len());
    for node_routes in wanted_routes {
        let problems = node_routes.unroutable.clone();
        let mut plan = NodePlan {
            node_routes,
            tags: Vec::new(),
            routes: Vec::new(),
            pairs: Vec::new(),
            problems,
        };
        for route in &node_routes.routes {
            let (at_hop, is_present) = (hops.get(&route.next_hop), present.contains(route));
            let port = at_hop.filter(|port| node_routes.owns(port));
            // Two routes to one range would split its traffic.
            let problem = match (foreign.get(&route.destination), port, at_hop) {
                (Some(next_hop), ..) => Some(Problem::ForeignRoute(*next_hop)),
                _ if is_present => None,
                (None, Some(_), _) => None,
                (None, None, Some(_)) => Some(Problem::ForeignPort(route.next_hop)),
                (None, None, None) => Some(Problem::NotOnRouter(route.next_hop)),
            };
            if let Some(problem) = problem {
                plan.problems.push((route.destination, problem));
                if !is_present {
                    irreplaceable.insert(route.destination, node_routes);
                    continue;
                }
            }
            let Some(port) = port else { continue };
            needed_pairs.insert((&port.id, route.destination));
            plan.tags.extend(new_tag(route, port, is_present));
            plan.routes.extend((!is_present).then_some(*route));
            if port.takes_address_pairs() && !port.allows(route.destination) {
                plan.pairs.push((*route, port));
            }
        }
        nodes.push(plan);
    }

    let added: HashSet<_> =
        nodes.iter().flat_map(|it| &it.routes).map(|it| it.destination).collect();
    let removal = |route: Route| {
        let pair = hops.get(&route.next_hop).filter(|port| {
            port.allows(route.destination) && !needed_pairs.contains(&(&port.id, route.destination))
        });
        let tag = pair.and_then(|port| new_tag(&route, port, false));
        Removal { route, pair, tag, is_replaced: added.contains(&route.destination) }
    };
    // A route that may still reach the node's server is better than none. A list can miss its port.
    let is_only_route = |route: &Route| {
        let hop = hops.get(&route.next_hop);
        let node_routes = irreplaceable.get(&route.destination);
        node_routes.is_some_and(|node_routes| hop.is_none_or(|port| node_routes.owns(port)))
    };
    let removals = (stale.into_iter().filter(|route| !is_only_route(route)).map(removal))
        .filter(|removal| removal.is_replaced || !route_ownership.has_unreadable_nodes)
        .collect();
    Plan { removals, nodes }
}

impl<'a> Plan<'a> {
    pub fn tags(&self) -> impl Iterator<Item = &NewTag<'a>> {
        let of_removals = self.removals.iter().filter_map(|removal| removal.tag.as_ref());
        self.nodes.iter().flat_map(|node| &node.tags).chain(of_removals)
    }
}

impl NodePlan<'_> {
    /// The routes that are added, or whose address pair is.
    pub fn written(&self) -> BTreeSet<Route> {
        self.routes.iter().chain(self.pairs.iter().map(|(route, _)| route)).copied().collect()
    }

    /// Whether the node lacks a route that it isn't expected to have, which isn't reported.
    pub fn may_lack_routes(&self) -> bool {
        !self.problems.is_empty() && self.node_routes.is_optional
    }
}
