//! Divides the nodes by region. Each partition has its own loop, so a slow region delays no other.
//!
//! With several regions, one more partition has the nodes of unknown region, and asks them all.

use std::sync::Arc;

use futures::future::join_all;
use openstack_client::{Cloud, compute::Server};
use tracing::{Span, info_span};

use super::{NodeIdentity, NotOurs, ServerFinder, Unmatched};
use crate::{
    cluster::{Node, UNINITIALIZED_TAINT},
    regions::{Location, RegionNames, Regions},
};

pub(super) struct Partition {
    region_names: RegionNames,
    location: Location,
    /// The regions that it asks, home first.
    regions: Vec<Region>,
}

pub(super) struct Region {
    pub cloud: Cloud,
    pub role: RegionRole,
    pub server_finder: ServerFinder,
    location: Location,
}

/// What a region is to the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RegionRole {
    Only,
    Home,
    Further,
}

/// The part of a batch that belongs to one region.
pub(super) struct RegionBatch<'a> {
    pub region: &'a Region,
    pub nodes: Vec<(Arc<Node>, NodeIdentity)>,
    /// In the order of `nodes`.
    pub servers: Vec<Result<Server, Unmatched>>,
}

impl Partition {
    /// Every node is in exactly one of these.
    pub fn all(regions: &Regions) -> Vec<Self> {
        let region_names = regions.names();
        let locations = || std::iter::once(Location::Home).chain((0..).map(Location::Further));
        let regions = || {
            regions.all().zip(locations()).map(|(cloud, location)| {
                let role = match location {
                    _ if !region_names.has_several() => RegionRole::Only,
                    Location::Home => RegionRole::Home,
                    _ => RegionRole::Further,
                };
                Region {
                    cloud: cloud.clone(),
                    role,
                    server_finder: ServerFinder::new(cloud),
                    location,
                }
            })
        };
        let partition =
            |location, regions| Self { region_names: region_names.clone(), location, regions };
        let unknown =
            region_names.has_several().then(|| partition(Location::Unknown, regions().collect()));
        regions().map(|region| partition(region.location, vec![region])).chain(unknown).collect()
    }

    /// Names the region in the logs, where there is a choice.
    pub fn span(&self) -> Span {
        match self.region() {
            Some(region) if self.region_names.has_several() => info_span!("region", region),
            _ => Span::none(),
        }
    }

    pub fn has(&self, node: &Node) -> bool {
        self.region_names.locate(node) == self.location
    }

    pub fn identify(&self, node: &Node) -> Result<NodeIdentity, NotOurs> {
        if self.has(node) {
            NodeIdentity::of(node, self.region())
        } else {
            Err(NotOurs::OtherPartition)
        }
    }

    /// The server to look for, for a node of unknown region. A server's ID is unique, so the
    /// region that has it needn't wait for the others to answer.
    pub fn guess(&self, node: &Node) -> Option<NodeIdentity> {
        if self.location == Location::Unknown { None } else { self.by_id_alone(node) }
    }

    /// Whether this is the partition of unknown regions, and a region's own partition will probably
    /// find the node by its ID first.
    pub fn is_fallback_for(&self, node: &Node) -> bool {
        self.location == Location::Unknown && self.by_id_alone(node).is_some()
    }

    fn by_id_alone(&self, node: &Node) -> Option<NodeIdentity> {
        if self.region_names.locate(node) != Location::Unknown {
            return None;
        }
        let id = match NodeIdentity::of(node, None).ok()? {
            NodeIdentity::NameAndUuid(_) if !node.has_taint(UNINITIALIZED_TAINT) => None,
            identity => identity.server().cloned(),
        };
        id.map(NodeIdentity::Guess)
    }

    fn region(&self) -> Option<&str> {
        self.regions.iter().find(|region| region.location == self.location)?.cloud.region()
    }

    /// Looks up each of `batch`. `cluster` is every node.
    ///
    /// A node without a server is in the batch of the region that its label names, or of the first.
    pub async fn find(
        &self,
        batch: Vec<(Arc<Node>, NodeIdentity)>,
        cluster: &[Arc<Node>],
    ) -> Vec<RegionBatch<'_>> {
        let wanted: Vec<_> = batch.iter().map(|(_, identity)| identity.clone()).collect();
        let searches: Vec<_> =
            self.regions.iter().map(|region| region.find(&wanted, cluster)).collect();
        let mut answers: Vec<_> =
            join_all(searches).await.into_iter().map(Vec::into_iter).collect();

        let empty = |region| RegionBatch { region, nodes: Vec::new(), servers: Vec::new() };
        let mut batches: Vec<_> = self.regions.iter().map(empty).collect();
        for (node, identity) in batch {
            let labelled = self.region_names.labelled(&node);
            let labelled = self.regions.iter().position(|region| Some(region.location) == labelled);
            let answers = answers.iter_mut().filter_map(Iterator::next).collect();
            let found = combine_answers(&identity, answers, labelled);
            let at = found.as_ref().map_or(labelled.unwrap_or(0), |(at, _)| *at);
            batches[at].nodes.push((node, identity));
            batches[at].servers.push(found.map(|(_, server)| server));
        }
        batches
    }
}

impl Region {
    async fn find(
        &self,
        wanted: &[NodeIdentity],
        cluster: &[Arc<Node>],
    ) -> Vec<Result<Server, Unmatched>> {
        let mut found = self.server_finder.find(wanted, cluster).await;
        if self.role != RegionRole::Only
            && let Some(region) = self.cloud.region()
        {
            for answer in &mut found {
                if let Err(Unmatched::Cloud(error)) = answer {
                    *error = error.in_region(region);
                }
            }
        }
        found
    }
}

/// The one server in the regions' answers about a node, and the index of its answer.
///
/// An ID settles it at once. Both a name and "not found" need an answer from every region. A
/// name counts only in the region that the node is `labelled` with, if there is one.
fn combine_answers(
    identity: &NodeIdentity,
    answers: Vec<Result<Server, Unmatched>>,
    labelled: Option<usize>,
) -> Result<(usize, Server), Unmatched> {
    let (mut named, mut count, mut failure, mut nothing) = (None, 0, None, Unmatched::NotHere);
    for (at, answer) in answers.into_iter().enumerate() {
        match answer {
            Ok(server) if Some(&server.id) == identity.server() => return Ok((at, server)),
            Ok(_) | Err(Unmatched::Ambiguous { .. }) if labelled.is_some_and(|it| it != at) => {}
            Ok(server) => (named, count) = (Some((at, server)), count + 1),
            Err(Unmatched::Ambiguous { count: more, .. }) => count += more,
            Err(Unmatched::Cloud(error)) => failure = failure.or(Some(error)),
            Err(absent) => nothing = absent,
        }
    }
    match (failure, identity) {
        (Some(error), _) => Err(error.into()),
        (None, NodeIdentity::NameAndUuid(name_and_uuid)) if count > 1 => {
            Err(Unmatched::Ambiguous { name: name_and_uuid.name.clone(), count })
        }
        (None, _) => named.ok_or(nothing),
    }
}

#[cfg(test)]
mod tests {
    use openstack_client::{Error, config::Service};
    use serde_json::json;

    use super::*;
    use crate::fixtures::{node, parse};

    /// An answer is a server's ID, `none`, `twins` or `down`.
    fn settled(provider_id: Option<&str>, answers: [&str; 2], labelled: Option<usize>) -> String {
        let node = Node {
            provider_id: provider_id.map(Into::into),
            system_uuid: Some("own".into()),
            ..node("n")
        };
        let answer = |text: &str| match (text, provider_id) {
            ("none", Some(_)) => Err(Unmatched::Missing("own".parse().unwrap())),
            ("none", None) => Err(Unmatched::NoSuchName("n".into())),
            ("twins", _) => Err(Unmatched::Ambiguous { name: "n".into(), count: 2 }),
            ("down", _) => Err(Error::malformed(Service::Compute, "a page").into()),
            (id, _) => Ok(parse(json!({"id": id, "name": "n"}))),
        };
        match combine_answers(
            &NodeIdentity::of(&node, None).unwrap(),
            answers.map(answer).into(),
            labelled,
        ) {
            Ok((at, server)) => format!("{} in {at}", server.id),
            Err(Unmatched::Cloud(_)) => "unknown".into(),
            Err(Unmatched::Missing(_)) => "gone".into(),
            Err(Unmatched::Ambiguous { count, .. }) => format!("{count} by name"),
            Err(_) => "no match".into(),
        }
    }

    #[test]
    fn a_server_is_gone_only_if_every_region_says_so() {
        for (answers, expected) in [
            (["none", "none"], "gone"),
            (["none", "down"], "unknown"),
            (["down", "none"], "unknown"),
            (["none", "own"], "own in 1"),
            (["down", "own"], "own in 1"),
        ] {
            assert_eq!(settled(Some("openstack:///own"), answers, None), expected, "{answers:?}");
        }
    }

    #[test]
    fn a_name_counts_only_if_no_other_region_may_have_it() {
        for (answers, expected) in [
            (["none", "by-name"], "by-name in 1"),
            (["by-name", "own"], "own in 1"),
            (["twins", "own"], "own in 1"),
            (["by-name", "down"], "unknown"),
            (["by-name", "other"], "2 by name"),
            (["by-name", "twins"], "3 by name"),
            (["none", "none"], "no match"),
        ] {
            assert_eq!(settled(None, answers, None), expected, "{answers:?}");
        }
    }

    #[test]
    fn a_label_chooses_among_servers_of_one_name_but_never_beats_the_uuid() {
        for (answers, expected) in [
            (["by-name", "other"], "by-name in 0"),
            (["none", "other"], "no match"),
            (["by-name", "own"], "own in 1"),
            (["by-name", "down"], "unknown"),
        ] {
            assert_eq!(settled(None, answers, Some(0)), expected, "{answers:?}");
        }
    }
}
