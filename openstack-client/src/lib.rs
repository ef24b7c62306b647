//! The OpenStack client of the OpenStack cloud-controller-manager.

pub mod config;
mod id;
pub mod load_balancer;

pub use id::*;
