//! The OpenStack client of the OpenStack cloud-controller-manager.
//!
//! A [`Cloud`] hands out one typed API per service. They share one login (`identity`) and send
//! everything through one function (`transport`). A failure is never reported as an absence: only
//! a service's own "not found" becomes `None`.

mod cloud;
pub mod compute;
pub mod config;
mod error;
mod id;
mod identity;
pub mod key_manager;
pub mod load_balancer;
mod metrics;
pub mod network;
pub mod preflight;
mod transport;
mod wire;

pub use cloud::{Cloud, Options, WriteGate};
pub use error::{Error, ErrorKind, Layer, Result};
pub use id::*;
pub use metrics::Metrics;
pub use transport::SetupError;
