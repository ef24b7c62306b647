//! What earlier passes and the controller's timers tell the planner, which has no memory or clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use openstack_client::SubnetId;

use crate::{resources::ListenerPort, step::ListenerPorts};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Feedback {
    pub refusals: Refusals,
    /// Parts have been pending for so long that the rest goes on without them.
    pub parts_are_overdue: bool,
    /// Members have taken so many writes in a row that the other parts go first for once.
    pub members_go_last: bool,
    /// When each port's members were last written, as a number that grows with each write.
    pub member_writes: BTreeMap<ListenerPort, usize>,
    pub default_monitor: MonitorRollout,
    pub replacement: ReplacementProgress,
}

/// The requests that the cloud has refused, so that the planner can avoid them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Refusals {
    pub create: bool,
    /// The VIP addresses that made a create fail, because they are in use.
    pub vips: BTreeSet<IpAddr>,
    /// Whether a create failed because the provider doesn't support a second VIP.
    pub second_vip: bool,
    /// The subnets that made a create fail, because they have no free address.
    pub full_subnets: BTreeSet<SubnetId>,
    /// The floating IP that couldn't be attached, with the cloud's message.
    pub attach: Option<(IpAddr, String)>,
    /// The ports whose narrowing was refused, with the cloud's message.
    pub narrowing: BTreeMap<ListenerPorts, String>,
    /// The cloud's message, if it refused to create a health monitor.
    pub monitor: Option<String>,
}

/// The state of the rollout of default health monitors, which Services get one at a time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MonitorRollout {
    /// Whether the Service had its monitor a moment ago, so that it needs no turn to get it back.
    pub was_in_place: bool,
    /// This load balancer may get its default monitor now.
    pub has_turn: bool,
    /// Its monitor has had every member down for a while, although some should be up.
    pub members_stay_down: bool,
    /// Another owner, whose default monitor took all its members down.
    pub failed_for: Option<String>,
}

/// What a replacement may do now. Services have their load balancers replaced one at a time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ReplacementProgress {
    pub has_turn: bool,
    /// The timer of the current stage has run out: the new load balancer's trial, or the keeping of
    /// the old one.
    pub has_waited: bool,
}

impl ReplacementProgress {
    /// For a preview, which takes no time and waits for no other Service.
    pub const UNHINDERED: Self = Self { has_turn: true, has_waited: true };
}
