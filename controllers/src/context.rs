//! What the controllers share.

use kube_support::Informer;
use openstack_client::Cloud;

use crate::{cluster::Node, telemetry::Telemetry};

#[derive(Clone)]
pub struct Context {
    pub cloud: Cloud,
    pub nodes: Informer<Node>,
    pub telemetry: Telemetry,
    /// The pod's own identity, for reads that must not come from a cache.
    pub reader: kube::Client,
}

/// Who the controllers are to the API server. All may be the same client.
#[derive(Clone)]
pub struct Clients {
    /// Watches, and reads that bypass the cache.
    pub watch: kube::Client,
    pub node: kube::Client,
    /// Writes a Service's status and finalizer.
    pub service: kube::Client,
    pub route: kube::Client,
    /// Writes a Service's annotations.
    pub annotations: kube::Client,
}
