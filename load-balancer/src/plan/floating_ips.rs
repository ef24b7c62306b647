//! Single steps on floating IPs, and giving up those that a Service no longer needs.

use std::net::IpAddr;

use openstack_client::network::FloatingIp;

use super::changes::Changes;
use crate::{
    context::Context,
    step::{Action, Goal, Priority, ServiceChange, Step},
};

/// A step on a floating IP. Each needs all earlier ones, so that a failure never leaves an address
/// that nothing records.
pub fn address_step(priority: Priority, action: impl Into<Action>) -> Step {
    Step::new(priority, action)
        .achieving([Goal::AddressSet])
        .needing([Goal::AddressSet, Goal::Recorded])
}

/// Takes the address out of the owner's status before `action` lets it go.
pub fn unpublish_then(priority: Priority, ip: &FloatingIp, action: Action) -> Changes {
    let unpublish = address_step(priority, ServiceChange::Unpublish(Some(ip.address)));
    Changes::from(unpublish) + address_step(priority, action)
}

/// What becomes of a floating IP that we allocated and no longer need.
pub fn release_or_keep(ip: &FloatingIp, keep: bool) -> Action {
    match (keep, &ip.port) {
        (false, _) => Action::ReleaseAddress(ip.clone()),
        (true, Some(_)) => Action::DetachAddress { ip: ip.clone(), disown: true },
        (true, None) => Action::DisownAddress(ip.clone()),
    }
}

/// Does nothing to a floating IP that we didn't allocate.
pub fn give_up(cx: Context, priority: Priority, ip: Option<&FloatingIp>) -> Changes {
    let keep = cx.spec.address.keep_floating_ip;
    ip.filter(|ip| cx.allocated(ip))
        .map(|ip| unpublish_then(priority, ip, release_or_keep(ip, keep)))
        .into()
}

/// Gives up a floating IP that was allocated by address and is no longer asked for. It goes before
/// the record is written, because the record holds only one such address.
pub fn give_up_requested(cx: Context, asked: Option<IpAddr>) -> Changes {
    let claim = &cx.spec.claim;
    let dropped = claim.requested().filter(|it| ![asked, claim.address].contains(&Some(*it)));
    give_up(cx, Priority::Record, cx.cloud.detached_ip_at(dropped))
}

/// Gives up the detached address that the Service claims, unless it is among those that `stay`.
pub fn give_up_previous(cx: Context, priority: Priority, stay: &[Option<IpAddr>]) -> Changes {
    let previous = cx.spec.claim.address.filter(|address| !stay.contains(&Some(*address)));
    match cx.cloud.detached_ip_at(previous) {
        // It was detached before the takeover, perhaps in order to keep it.
        Some(ip) if cx.is_takeover && cx.allocated(ip) => {
            unpublish_then(priority, ip, release_or_keep(ip, true))
        }
        ip => give_up(cx, priority, ip),
    }
}
