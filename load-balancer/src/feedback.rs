//! What earlier passes and the controller's timers tell the planner, which has no memory or clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use openstack_client::SubnetId;

use crate::resources::ListenerPort;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Feedback {
    pub refusals: Refusals,
    /// Parts have been pending for so long that the rest goes on without them.
    pub parts_are_overdue: bool,
    /// Members have taken so many writes in a row that the other parts go first for once.
    pub members_go_last: bool,
    pub default_monitor: MonitorRollout,
}

/// What the cloud has refused, and the planner works around.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Refusals {
    pub create: bool,
    /// A create, because it asked for these addresses, which are taken.
    pub vips: BTreeSet<IpAddr>,
    /// A create, because the provider gives no load balancer a second VIP.
    pub second_vip: bool,
    /// A create, because these subnets have no free address.
    pub full_subnets: BTreeSet<SubnetId>,
    /// To attach this floating IP, with the cloud's message.
    pub attach: Option<(IpAddr, String)>,
    /// To narrow access to one port or, under None, to all of them, with the cloud's message.
    pub narrowing: BTreeMap<Option<ListenerPort>, String>,
    /// To create a monitor, with the cloud's message.
    pub monitor: Option<String>,
}

/// How far the monitors that no setting asks for have got.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MonitorRollout {
    /// This load balancer may get its default monitor now.
    pub has_turn: bool,
    /// Its monitor has had every member down for a while, although some should be up.
    pub members_stay_down: bool,
    /// Another owner, whose default monitor took all its members down.
    pub failed_for: Option<String>,
}
