//! The flags that choose and tune the controllers.

use std::{num::NonZeroUsize, str::FromStr, time::Duration};

use clap::Args;
use kube_support::flags::period;

use super::values::ClusterCidrs;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Controller {
    Node,
    Lifecycle,
    Service,
    Route,
}

/// One entry of the list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ControllerChoice {
    All,
    On(Controller),
    Off(Controller),
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Controllers")]
pub struct ControllerFlags {
    /// Of cloud-node, cloud-node-lifecycle, service and route; -NAME turns one off
    #[arg(long = "controllers", value_name = "LIST", default_value = "*", value_delimiter = ',')]
    pub selection: Vec<ControllerChoice>,
    /// Route pod ranges, if cloud.conf names a router
    #[arg(long, default_value = "true")]
    pub configure_cloud_routes: bool,
    /// The pods' range, or one per family; needed for routes
    #[arg(long, value_name = "RANGES")]
    pub cluster_cidr: Option<ClusterCidrs>,
    /// Services reconciled at once
    #[arg(long, value_name = "N", default_value = "64")]
    pub concurrent_service_syncs: NonZeroUsize,
    /// Nodes initialized at once
    #[arg(long, value_name = "N", default_value = "32")]
    pub concurrent_node_syncs: NonZeroUsize,
    /// Nodes refreshed at once
    #[arg(long, value_name = "N", default_value = "32")]
    pub concurrent_node_status_updates: NonZeroUsize,
    /// How often nodes that are not Ready are checked
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = period)]
    pub node_monitor_period: Duration,
    /// How often node addresses are refreshed
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = period)]
    pub node_status_update_frequency: Duration,
    /// How often routes are checked
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = period)]
    pub route_reconciliation_period: Duration,
}

impl ControllerFlags {
    /// The first entry that names a controller decides, and `*` covers the rest.
    pub fn enables(&self, controller: Controller) -> bool {
        let named = self.selection.iter().find_map(|entry| match *entry {
            ControllerChoice::On(named) if named == controller => Some(true),
            ControllerChoice::Off(named) if named == controller => Some(false),
            _ => None,
        });
        named.unwrap_or_else(|| self.selection.contains(&ControllerChoice::All))
    }
}

impl FromStr for ControllerChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        match text.strip_prefix('-') {
            Some(name) => name.parse().map(Self::Off),
            None if text == "*" => Ok(Self::All),
            None => text.parse().map(Self::On),
        }
    }
}

impl FromStr for Controller {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "cloud-node" | "cloud-node-controller" => Ok(Self::Node),
            "cloud-node-lifecycle" | "cloud-node-lifecycle-controller" => Ok(Self::Lifecycle),
            "service" | "service-lb-controller" => Ok(Self::Service),
            "route" | "node-route-controller" => Ok(Self::Route),
            _ => Err("the controllers are cloud-node, cloud-node-lifecycle, service and route"),
        }
    }
}
