//! The operator's choices, already parsed. A controller whose settings are `None` doesn't run.

use std::{num::NonZeroUsize, time::Duration};

use ipnet::IpNet;
use openstack_client::RouterId;

use crate::service::settings::ServiceSettings;

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub node: Option<NodeSettings>,
    pub lifecycle: Option<LifecycleSettings>,
    pub route: Option<RouteSettings>,
    pub service: Option<ServiceSettings>,
}

/// Initializing Nodes and refreshing their addresses.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeSettings {
    /// Whether new provider IDs name the region.
    pub regional: bool,
    pub networking: Networking,
    pub refresh_period: Duration,
    /// Nodes initialized at once.
    pub concurrency: NonZeroUsize,
    /// Nodes refreshed at once.
    pub refresh_concurrency: NonZeroUsize,
}

/// Which of a server's addresses a Node gets.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Networking {
    pub ipv6_disabled: bool,
    pub public_networks: Vec<String>,
    pub internal_networks: Vec<String>,
    pub sort_order: Vec<IpNet>,
}

/// Tainting and deleting Nodes that are not Ready.
#[derive(Debug, Clone, PartialEq)]
pub struct LifecycleSettings {
    pub monitor_period: Duration,
    pub delete_missing: bool,
    pub out_of_service_after: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RouteSettings {
    pub router: RouterId,
    /// A route to anywhere else is never removed, unless a node has that range.
    pub cluster_cidrs: Vec<IpNet>,
    pub resync_period: Duration,
}
