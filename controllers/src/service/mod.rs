//! Gives each Service of type LoadBalancer an Octavia load balancer and an address.
//!
//! ```text
//!  controller    when a Service gets a pass (memory, pending, adoption, monitor_rollout and locks
//!   │            pace it; edits and replaced come before it)
//!   └ pass
//!      ├ read      Service + settings ─▶ Desired    (annotations, values, selectors, names)
//!      ├ observe   the cloud          ─▶ Observed   (inventory, placement, tls)
//!      ├ plan      Desired + Observed ─▶ Steps      (pure; ownership decides what is ours)
//!      ├ apply     Steps              ─▶ Progress   (status, port_groups)
//!      └ report    events, the condition, and the time of the next pass
//! ```

mod adoption;
mod annotations;
mod apply;
mod cluster_id;
mod controller;
mod desired;
mod edits;
mod finding;
mod ingress;
mod inventory;
pub mod leaks;
mod locks;
mod memory;
mod monitor_rollout;
mod names;
mod observe;
mod observed;
mod ownership;
mod pass;
mod pending;
mod placement;
mod plan;
mod port_groups;
mod preview;
mod read;
mod record;
mod replaced;
mod report;
mod roster;
mod selectors;
pub mod settings;
mod status;
mod step;
mod tls;
mod values;

pub use self::{
    annotations::{REFERENCE as ANNOTATIONS, Reference as AnnotationReference},
    read::validate,
};
pub(crate) use self::{controller::run, preview::preview};
