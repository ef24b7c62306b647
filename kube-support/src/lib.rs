//! What a Kubernetes controller is built from, for any kind of object.
//!
//! ```text
//!  API server ──watch──▶ Informer ──▶ WorkQueue ──▶ a controller's pass
//!      ▲                    ▲                             │
//!      │                    └── replies ── Writer ◀───────┤
//!      └──────────────────────────────── Recorder ◀───────┘
//! ```
//!
//! A kind implements [`Object`], and keeps only the fields that its controllers read.
//! [`client`] connects, [`election`] lets one replica write, and [`endpoint`] serves probes and
//! metrics. [`flags`] configures those three.

mod backoff;
pub mod client;
pub mod election;
pub mod endpoint;
mod error;
mod event_throttle;
mod events;
pub mod flags;
mod informer;
mod known_fields;
mod label;
mod listing;
mod object;
mod queue;
mod queue_metrics;
mod received;
mod rights;
#[cfg(test)]
mod widget;
mod writer;

pub use self::{
    backoff::{Backoff, jittered, with_backoff},
    error::{KubeError, explain, unless_forbidden},
    event_throttle::EventThrottle,
    events::{Event, Recorder},
    informer::{Change, Informer},
    label::label_value,
    listing::{Listing, list, list_all},
    object::{Key, Meta, Object, Uid, Wire, if_valid},
    queue::WorkQueue,
    queue_metrics::{QueueMetrics, RunningPass},
    received::{Received, UnreadableObject},
    rights::may_watch,
    writer::Writer,
};
