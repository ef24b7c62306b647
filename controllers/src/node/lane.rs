//! Divides the nodes by region. Each lane has a loop of its own, so none waits for another's cloud.
//!
//! With several regions, one more lane has the nodes of unknown region. It asks every region.

use std::sync::Arc;

use futures::future::join_all;
use openstack_client::{Cloud, compute::Server};
use tracing::{Span, info_span};

use super::{Directory, Identity, Unmatched, Unserved};
use crate::{
    Regions,
    cluster::{Node, UNINITIALIZED_TAINT},
    regions::{Atlas, Place},
};

pub(super) struct Lane {
    atlas: Atlas,
    place: Place,
    /// The regions that it asks, home first.
    sites: Vec<Site>,
}

pub(super) struct Site {
    pub cloud: Cloud,
    pub rank: Rank,
    pub directory: Directory,
    place: Place,
}

/// What a region is to the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rank {
    Only,
    Home,
    Further,
}

/// The part of a batch that belongs to one region.
pub(super) struct Share<'a> {
    pub site: &'a Site,
    pub nodes: Vec<(Arc<Node>, Identity)>,
    /// In the order of `nodes`.
    pub servers: Vec<Result<Server, Unmatched>>,
}

impl Lane {
    /// Every node is in exactly one of these.
    pub fn all(regions: &Regions) -> Vec<Self> {
        let atlas = regions.atlas();
        let places = || std::iter::once(Place::Home).chain((0..).map(Place::Further));
        let sites = || {
            regions.all().zip(places()).map(|(cloud, place)| {
                let rank = match place {
                    _ if !atlas.has_several() => Rank::Only,
                    Place::Home => Rank::Home,
                    _ => Rank::Further,
                };
                Site { cloud: cloud.clone(), rank, directory: Directory::new(cloud), place }
            })
        };
        let lane = |place, sites| Self { atlas: atlas.clone(), place, sites };
        let unknown = atlas.has_several().then(|| lane(Place::Unknown, sites().collect()));
        sites().map(|site| lane(site.place, vec![site])).chain(unknown).collect()
    }

    /// Names the region in the logs, where there is a choice.
    pub fn span(&self) -> Span {
        match self.region() {
            Some(region) if self.atlas.has_several() => info_span!("region", region),
            _ => Span::none(),
        }
    }

    pub fn has(&self, node: &Node) -> bool {
        self.atlas.place(node) == self.place
    }

    /// `None` for another lane's node.
    pub fn identify(&self, node: &Node) -> Option<Result<Identity, Unserved>> {
        self.has(node).then(|| Identity::of(node, self.region()))
    }

    /// What a region's lane looks for on behalf of a node of unknown region. A server's ID is
    /// unique, so the region that has it needn't wait for the others to answer.
    pub fn guess(&self, node: &Node) -> Option<Identity> {
        self.by_id_alone(node).filter(|_| self.place != Place::Unknown)
    }

    /// Whether the node is this lane's, and yet another will probably deal with it.
    pub fn is_last_resort_for(&self, node: &Node) -> bool {
        self.place == Place::Unknown && self.by_id_alone(node).is_some()
    }

    fn by_id_alone(&self, node: &Node) -> Option<Identity> {
        if self.atlas.place(node) != Place::Unknown {
            return None;
        }
        let id = match Identity::of(node, None).ok()? {
            Identity::Clues(_) if !node.has_taint(UNINITIALIZED_TAINT) => None,
            identity => identity.server().cloned(),
        };
        id.map(Identity::Guess)
    }

    fn region(&self) -> Option<&str> {
        self.sites.iter().find(|site| site.place == self.place)?.cloud.region()
    }

    /// Looks up each of `batch`. `cluster` is every node.
    ///
    /// A node without a server is in the share of the region that its label names, or of the first.
    pub async fn find(
        &self,
        batch: Vec<(Arc<Node>, Identity)>,
        cluster: &[Arc<Node>],
    ) -> Vec<Share<'_>> {
        let wanted: Vec<_> = batch.iter().map(|(_, identity)| identity.clone()).collect();
        let searches: Vec<_> = self.sites.iter().map(|site| site.find(&wanted, cluster)).collect();
        let mut answers: Vec<_> =
            join_all(searches).await.into_iter().map(Vec::into_iter).collect();

        let empty = |site| Share { site, nodes: Vec::new(), servers: Vec::new() };
        let mut shares: Vec<_> = self.sites.iter().map(empty).collect();
        for (node, identity) in batch {
            let labelled = self.atlas.labelled(&node);
            let labelled = self.sites.iter().position(|site| Some(site.place) == labelled);
            let answers = answers.iter_mut().filter_map(Iterator::next).collect();
            let found = settle(&identity, answers, labelled);
            let at = found.as_ref().map_or(labelled.unwrap_or(0), |(at, _)| *at);
            shares[at].nodes.push((node, identity));
            shares[at].servers.push(found.map(|(_, server)| server));
        }
        shares
    }
}

impl Site {
    async fn find(
        &self,
        wanted: &[Identity],
        cluster: &[Arc<Node>],
    ) -> Vec<Result<Server, Unmatched>> {
        let mut found = self.directory.find(wanted, cluster).await;
        if let Some(region) = self.cloud.region().filter(|_| self.rank != Rank::Only) {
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
fn settle(
    identity: &Identity,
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
        (None, Identity::Clues(clues)) if count > 1 => {
            Err(Unmatched::Ambiguous { name: clues.name.clone(), count })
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
        match settle(&Identity::of(&node, None).unwrap(), answers.map(answer).into(), labelled) {
            Ok((at, server)) => format!("{} in {at}", server.id),
            Err(Unmatched::Cloud(_)) => "unknown".into(),
            Err(Unmatched::Missing(_)) => "gone".into(),
            Err(Unmatched::Ambiguous { count, .. }) => format!("{count} namesakes"),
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
            (["none", "namesake"], "namesake in 1"),
            (["namesake", "own"], "own in 1"),
            (["twins", "own"], "own in 1"),
            (["namesake", "down"], "unknown"),
            (["namesake", "other"], "2 namesakes"),
            (["namesake", "twins"], "3 namesakes"),
            (["none", "none"], "no match"),
        ] {
            assert_eq!(settled(None, answers, None), expected, "{answers:?}");
        }
    }

    #[test]
    fn a_label_chooses_among_namesakes_but_never_beats_the_uuid() {
        for (answers, expected) in [
            (["namesake", "other"], "namesake in 0"),
            (["none", "other"], "no match"),
            (["namesake", "own"], "own in 1"),
            (["namesake", "down"], "unknown"),
        ] {
            assert_eq!(settled(None, answers, Some(0)), expected, "{answers:?}");
        }
    }
}
