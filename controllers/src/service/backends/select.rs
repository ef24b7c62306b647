//! Which nodes are to get a Service's traffic. A node leaves when its end is announced, unless the
//! Service can't do without it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use k8s_openapi::jiff::Timestamp;
use load_balancer::spec::{EligibleServers, Server, ServerSet};

use super::{
    endpoints::{PodLocations, PodState, PodStateByNode},
    node_summary::{MemberFitness, NodeSummary},
};
use crate::cluster::TrafficPolicy;

/// The nodes that match one selector. What doesn't depend on a Service's pods is worked out once for
/// all the Services that have that selector.
#[derive(Default)]
pub struct MatchingNodes {
    nodes: Vec<Arc<NodeSummary>>,
    by_name: OnceLock<HashMap<Arc<str>, Arc<NodeSummary>>>,
    staying: OnceLock<Arc<ServerSet>>,
    running_pods: OnceLock<Arc<ServerSet>>,
    in_service: OnceLock<Arc<ServerSet>>,
}

impl MatchingNodes {
    pub fn new(nodes: Vec<Arc<NodeSummary>>) -> Self {
        Self { nodes, ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn candidates(&self, policy: TrafficPolicy, endpoints: &PodLocations) -> EligibleServers {
        match (policy, endpoints) {
            (TrafficPolicy::Cluster, _) => {
                EligibleServers::Interchangeable(self.shared(&self.staying, nodes_that_stay))
            }
            // Any node that still runs pods may have the last ones, so the monitor decides.
            (TrafficPolicy::Local, PodLocations::NotWatched) => {
                EligibleServers::EndpointsUnknown(self.running_pods())
            }
            (TrafficPolicy::Local, PodLocations::NotReadYet) => EligibleServers::Pending,
            (TrafficPolicy::Local, PodLocations::Known(pods)) => self.by_endpoint(pods),
        }
    }

    fn by_endpoint(&self, pods: &PodStateByNode) -> EligibleServers {
        let by_name = self.by_name.get_or_init(|| {
            let up = self.nodes.iter().filter(|node| node.fitness < MemberFitness::Down);
            up.map(|node| (node.server.name.clone(), node.clone())).collect()
        });
        let with_pods =
            || pods.iter().filter_map(|(name, pod)| Some((&**by_name.get(&**name)?, *pod)));
        let Some(best) = with_pods().map(|(_, pod)| pod).max() else {
            let usable = self.running_pods();
            return EligibleServers::ByEndpoint {
                serving: Vec::new(),
                draining: Vec::new(),
                usable,
            };
        };
        let with_best = with_pods().filter(|(_, pod)| *pod == best).map(|(node, _)| node).collect();
        let serving = if best == PodState::Ready { nodes_that_stay(with_best) } else { with_best };
        let names: HashSet<_> = serving.iter().map(|node| &node.server.name).collect();
        // A new pod's node is down for the monitor until its next probe. Meanwhile the old pod's
        // node serves as a backup.
        let draining =
            with_pods().map(|(node, _)| node).filter(|it| !names.contains(&it.server.name));
        EligibleServers::ByEndpoint {
            draining: servers(draining),
            serving: servers(serving),
            usable: self.shared(&self.in_service, |mut nodes| {
                nodes.retain(|node| node.fitness == MemberFitness::InService);
                nodes
            }),
        }
    }

    fn running_pods(&self) -> Arc<ServerSet> {
        self.shared(&self.running_pods, |nodes| {
            nodes_no_worse_than(MemberFitness::Disrupted, nodes)
        })
    }

    fn shared(
        &self,
        cell: &OnceLock<Arc<ServerSet>>,
        choose: fn(Vec<&NodeSummary>) -> Vec<&NodeSummary>,
    ) -> Arc<ServerSet> {
        let all = || self.nodes.iter().map(Arc::as_ref).collect();
        cell.get_or_init(|| Arc::new(servers(choose(all())))).clone()
    }
}

/// The nodes in service, and as many cordoned ones as it takes to keep half. A node that isn't
/// ready counts for nothing, since it may have yet to start, or be dead.
fn nodes_that_stay(mut nodes: Vec<&NodeSummary>) -> Vec<&NodeSummary> {
    let in_service = |node: &&&NodeSummary| node.fitness == MemberFitness::InService;
    let ready = nodes.iter().filter(in_service).filter(|node| node.reports_ready).count();
    let mut cordoned: Vec<_> =
        nodes.iter().copied().filter(|it| it.fitness == MemberFitness::Cordoned).collect();
    if ready == 0 && !cordoned.iter().any(|node| node.reports_ready) {
        return nodes_no_worse_than(MemberFitness::Deleting, nodes);
    }
    // The latest cordons stay, so that a further one never brings back a node that is being drained.
    cordoned
        .sort_by_key(|it| Reverse((it.reports_ready, it.cordoned_at.unwrap_or(Timestamp::MAX))));
    cordoned.truncate((ready + cordoned.len()).div_ceil(2).saturating_sub(ready));
    let kept: HashSet<_> = cordoned.iter().map(|node| &node.server.name).collect();
    nodes.retain(|node| {
        node.fitness == MemberFitness::InService || kept.contains(&node.server.name)
    });
    nodes
}

/// With no such node, the next best. An empty pool serves nobody, while nodes that are down serve
/// again the moment they are back.
fn nodes_no_worse_than(worst: MemberFitness, mut nodes: Vec<&NodeSummary>) -> Vec<&NodeSummary> {
    let best = nodes.iter().map(|node| node.fitness).min().unwrap_or(worst);
    nodes.retain(|node| node.fitness <= worst.max(best));
    nodes
}

fn servers<'a, C: FromIterator<Arc<Server>>>(
    nodes: impl IntoIterator<Item = &'a NodeSummary>,
) -> C {
    nodes.into_iter().map(|node| node.server.clone()).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
    use proptest::prelude::*;

    use super::{super::Nodes, *};
    use crate::{
        cluster::{ConditionStatus, Node, SHUTDOWN_TAINT},
        fixtures::{node, seeded, taint},
    };

    /// Each letter is a node, named by its place. Of several cordons, the leftmost is the oldest.
    fn in_state((place, letter): (usize, char)) -> Arc<Node> {
        let mut node = node(&place.to_string());
        node.ready = ConditionStatus::True;
        match letter {
            'n' => node.ready = ConditionStatus::False,
            'u' => (node.ready, node.is_unreachable) = (ConditionStatus::Unknown, true),
            's' => node.taints.push(taint(SHUTDOWN_TAINT)),
            'c' => {
                let time_added = Some(Time(Timestamp::from_second(place as i64).unwrap()));
                node.taints.push(Taint { time_added, ..taint("node.kubernetes.io/unschedulable") });
                node.is_cordoned = true;
            }
            'x' => (node.ready, node.is_cordoned) = (ConditionStatus::False, true),
            'g' => node.is_terminating = true,
            'k' => node.taints.push(taint("karpenter.sh/disrupted")),
            'a' => node.taints.push(taint("ToBeDeletedByClusterAutoscaler")),
            'd' => node.meta.deleting = true,
            _ => assert_eq!(letter, 'r'),
        }
        Arc::new(node)
    }

    /// `pods` has `R` for a ready pod and `T` for a terminating one. Slashes part the serving, the
    /// draining and the idle nodes.
    fn selected(states: &str, policy: TrafficPolicy, pods: Option<&str>) -> String {
        let nodes = Nodes::new(&Vec::from_iter(states.char_indices().map(in_state)), Vec::new());
        let pod = |(place, letter): (usize, char)| match letter {
            'R' => Some((place.to_string(), PodState::Ready)),
            'T' => Some((place.to_string(), PodState::Terminating)),
            _ => None,
        };
        let known = |pods: &str| {
            PodLocations::Known(Arc::new(pods.char_indices().filter_map(pod).collect()))
        };
        let names = |servers: &[Arc<Server>]| String::from_iter(servers.iter().map(|it| &*it.name));
        let endpoints = pods.map_or(PodLocations::NotWatched, known);
        match nodes.matching(&Default::default()).candidates(policy, &endpoints) {
            EligibleServers::Interchangeable(servers)
            | EligibleServers::EndpointsUnknown(servers) => names(servers.all()),
            EligibleServers::ByEndpoint { serving, draining, usable } => {
                let mut idle = usable.all().to_vec();
                idle.retain(|it| !serving.contains(it) && !draining.contains(it));
                [serving, draining, idle].map(|it| names(&it)).join("/")
            }
            EligibleServers::Pending => unreachable!(),
        }
    }

    fn check_cluster(cases: &[(&str, &str)]) {
        for (states, expected) in cases {
            assert_eq!(selected(states, TrafficPolicy::Cluster, None), *expected, "{states}");
        }
    }

    #[test]
    fn a_node_leaves_however_its_end_is_announced_unless_no_ready_one_would_be_left() {
        check_cluster(&[("rcgkad", "0"), ("rn", "01"), ("gk", "01"), ("nk", "01"), ("ds", "0")]);
        check_cluster(&[("xkg", "012"), ("xck", "1")]);
    }

    #[test]
    fn cordons_leave_half_and_the_oldest_go_first() {
        check_cluster(&[
            ("rrc", "01"),
            ("ccr", "12"),
            ("cccc", "23"),
            ("c", "0"),
            ("cn", "01"),
            ("cs", "0"),
            ("ucu", "012"),
        ]);
    }

    #[test]
    fn a_node_that_is_down_leaves_unless_most_are_unreachable_or_it_is_the_last() {
        check_cluster(&[
            ("rru", "01"),
            ("ru", "0"),
            ("rruu", "01"),
            ("ruu", "012"),
            ("rsss", "0"),
            ("ruus", "012"),
            ("ss", "01"),
        ]);
    }

    #[test]
    fn a_local_service_follows_its_pods_and_keeps_its_last_ones() {
        for (states, pods, expected) in [
            ("rrr", "R--", "0//12"),
            ("rrr", "TR-", "1/0/2"),
            ("rrr", "T--", "0//12"),
            ("rrr", "---", "//012"),
            ("crr", "R--", "0//12"),
            ("krr", "R--", "0//12"),
            ("crr", "TR-", "1/0/2"),
            ("crr", "-R-", "1//2"),
            ("crr", "RRR", "12/0/"),
            ("ccr", "RRR", "12/0/"),
            ("srr", "RT-", "1//2"),
        ] {
            assert_eq!(
                selected(states, TrafficPolicy::Local, Some(pods)),
                expected,
                "{states} {pods}"
            );
        }
    }

    #[test]
    fn a_local_service_whose_pods_are_unknown_keeps_every_node_that_may_have_one() {
        assert_eq!(selected("rcgkads", TrafficPolicy::Local, None), "0123");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_pool_is_emptied_and_cordons_never_take_more_than_half(states in "[rrccnxusgkad]{1,9}") {
            let kept = selected(&states, TrafficPolicy::Cluster, None);
            let works = |letter: &char| "rc".contains(*letter);
            let kept_working = kept.bytes().map(|it| states.as_bytes()[usize::from(it - b'0')].into()).filter(works);
            prop_assert!(!kept.is_empty());
            prop_assert!(2 * kept_working.count() >= states.chars().filter(works).count());
        }
    }
}
