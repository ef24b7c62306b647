//! Makes a [`spec::LoadBalancerSpec`] real in Octavia and Neutron.
//!
//! ```text
//!            observe                         plan                       apply
//!  spec ─▶ candidates ─▶ ownership ─▶ validate ─▶ one diff per ─▶ steps, each with ─▶ OpenStack,
//!          ─▶ referenced resources    (pure)      resource (pure)  what it needs      or a `model`
//! ```
//!
//! `naming` writes and parses every name, tag and description, `capabilities` says what a provider
//! can do, `health` follows the health monitors, and `leaks` finds what no owner uses any more.
//!
//! The owner of a load balancer is a Kubernetes Service, and messages call it that. The crate never
//! reads or writes one: a caller builds the spec, and carries out the steps that concern the owner.
//!
//! A load balancer's *parts* are its listeners, pools, members and monitors. A *guest* is a Service
//! that shares a load balancer which it didn't create. The *record* is the `controller-record`
//! annotation. A *takeover* is the first pass over a load balancer that another controller made. A
//! setting is *held* if following it then would interrupt traffic, so it waits for an edit.

// The traits are used with concrete types, so callers see that the futures are `Send`.
#![allow(async_fn_in_trait)]

pub mod apply;
pub mod capabilities;
mod context;
pub mod feedback;
pub mod finding;
mod hashing;
pub mod health;
pub mod impact;
pub mod key_pair;
pub mod leaks;
pub mod model;
pub mod naming;
pub mod observe;
mod ownership;
pub mod plan;
pub mod record;
pub mod resources;
pub mod server_ports;
pub mod spec;
pub mod step;
pub mod subnet_filter;
mod validate;

pub use self::validate::{DefaultMonitor, MAX_LISTENERS};
