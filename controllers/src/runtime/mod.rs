//! What every controller is built from.

mod backoff;
mod batcher;
mod events;
mod informer;
mod queue;
mod reminders;
mod writer;

use openstack_client::Cloud;

pub use self::{
    backoff::{Backoff, jittered},
    batcher::Batcher,
    events::{Event, Recorder},
    informer::{Change, Informer, Listing, list, list_all},
    queue::WorkQueue,
    reminders::Reminders,
    writer::{KubeError, Writer},
};
use crate::{Telemetry, cluster::Node};

/// What the controllers share.
#[derive(Clone)]
pub struct Context {
    pub cloud: Cloud,
    pub nodes: Informer<Node>,
    pub telemetry: Telemetry,
    /// The pod's own identity, for reads that must not come from a cache.
    pub reader: kube::Client,
}
