//! The OpenStack client of the cloud-controller-manager and the volume driver.
//!
//! ```text
//!  compute · network · load_balancer · key_manager · block_storage   typed calls of a `Cloud`
//!    └▶ request     a path, a query and pages
//!         ├▶ identity    one login, whose endpoints and token an `openstack` session gives out
//!         └▶ transport   breaker, limiter, write gate, deadline, retries, metrics
//! ```
//!
//! A failure is never reported as an absence: only a service's own "not found" becomes `None`.

mod batcher;
pub mod block_storage;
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
mod options;
pub mod preflight;
mod request;
mod transport;
mod version;
pub mod volume_attachments;
mod wire;
mod zones;

pub use batcher::Batcher;
pub use cloud::Cloud;
pub use error::{Error, ErrorKind, Layer, Result};
pub use id::*;
pub use metrics::Metrics;
pub use options::Options;
pub use request::pages::Page;
pub use transport::SetupError;
