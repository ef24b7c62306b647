//! Decides whose ports a pass reads, so that an idle pass costs the same in any cluster.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Bound::{Excluded, Unbounded},
};

use openstack_client::network::Route;

/// As many as fit in one request.
const ROUTES_PER_RESYNC: usize = 100;

#[derive(Default)]
pub(super) struct VerifiedRoutes {
    /// The routes that were in place, with their address pairs, when last looked at.
    pub verified: BTreeSet<Route>,
    last_audited: Option<Route>,
}

impl VerifiedRoutes {
    /// Those of `wanted` that are new, missing or failing.
    pub fn unverified<'a>(
        &self,
        wanted: impl Iterator<Item = &'a Route>,
        existing: &[Route],
    ) -> Vec<Route> {
        let existing: HashSet<_> = existing.iter().collect();
        wanted
            .filter(|route| !existing.contains(route) || !self.verified.contains(route))
            .copied()
            .collect()
    }

    /// The next few routes in turn, to catch an address pair that was removed by hand.
    pub fn next_to_recheck(&mut self) -> Vec<Route> {
        let rest = self.verified.range((self.last_audited.map_or(Unbounded, Excluded), Unbounded));
        let count = ROUTES_PER_RESYNC.min(self.verified.len());
        let turn: Vec<_> = rest.chain(&self.verified).take(count).copied().collect();
        self.last_audited = turn.last().copied();
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_gets_its_turn() {
        let route = |n| Route {
            destination: "10.0.0.0/8".parse().unwrap(),
            next_hop: [10, 0, 0, n].into(),
        };
        let mut audit =
            VerifiedRoutes { verified: (0..250).map(route).collect(), last_audited: None };
        for _ in 0..3 {
            let turns = [audit.next_to_recheck(), audit.next_to_recheck(), audit.next_to_recheck()];
            assert!(turns.iter().all(|turn| turn.len() == ROUTES_PER_RESYNC));
            assert_eq!(BTreeSet::from_iter(turns.concat()), audit.verified);
        }
    }
}
