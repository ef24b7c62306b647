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
mod events;
pub mod flags;
mod informer;
mod known_fields;
mod label;
mod object;
mod queue;
mod queue_metrics;
mod received;
mod reminders;
mod rights;
#[cfg(test)]
mod widget;
mod writer;

pub use self::{
    backoff::{Backoff, jittered, with_backoff},
    error::{KubeError, explain},
    events::{Event, Recorder},
    informer::{Change, Informer, Listing, list, list_all},
    label::label_value,
    object::{Key, Meta, Object, Uid, Wire, if_valid},
    queue::WorkQueue,
    queue_metrics::{Busy, QueueMetrics},
    received::{Received, UnreadableObject},
    reminders::EventThrottle,
    rights::may_watch,
    writer::Writer,
};
