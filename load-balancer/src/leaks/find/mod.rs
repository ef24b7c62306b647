//! Decides what is a leak, and whether it is proven to be this cluster's. Pure.
//!
//! An address or a group can have its only proof on a load balancer, so the steps are ordered such
//! that the proof goes last. A sweep that is cut anywhere thus leaves the next one the same job.

mod addresses;
mod finder;
mod groups;
mod load_balancers;
mod secrets;

pub use self::finder::Finder;
use super::leak::Leak;

pub fn find(finder: Finder) -> Vec<Leak> {
    let unused = finder.unused();
    let mut leaks = finder.addresses(&unused);
    leaks.extend(finder.groups(&unused));
    leaks.extend(finder.secrets(&unused));
    let ordered: Vec<_> =
        unused.into_iter().map(|it| finder.delay_while_needed_as_proof(it, &leaks)).collect();
    leaks.extend(ordered);
    leaks.sort_by(|a, b| (a.kind, &a.name, &a.id).cmp(&(b.kind, &b.name, &b.id)));
    leaks
}
