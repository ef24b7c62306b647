//! Gives each Service of type LoadBalancer a load balancer, through the `load-balancer` crate.
//!
//! ```text
//!  controller   watches and the queue; `memory` says whether a Service needs a pass
//!   ├ build     annotations + settings + backends ─▶ LoadBalancerSpec
//!   ├ reconcile observe, plan and apply, in an environment:
//!   │            `live` writes to OpenStack and the Service, and `preview` to a model
//!   ├ drift     checks the settled Services together, and wakes those whose cloud has changed
//!   ├ rollout   the changes that go one Service at a time
//!   └ events, status, retry   what people are told, and when the next pass is due
//! ```

mod annotations;
mod backends;
mod build;
mod cluster_id;
mod controller;
mod desired;
mod drift;
mod edits;
mod events;
mod ingress;
pub mod leaks;
mod live;
mod locks;
mod memory;
mod other_services;
mod overview;
mod preview;
mod reconcile;
mod retry;
mod rollout;
mod secrets;
pub mod settings;
mod shared;
mod status;
#[cfg(test)]
mod tests;
mod watch;

pub use self::{
    annotations::ANNOTATIONS, build::validate, overview::ServiceOverview,
    status::reasons::ServiceState,
};
pub(crate) use self::{controller::run, overview::overview, preview::preview};
