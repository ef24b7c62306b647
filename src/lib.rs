//! A Kubernetes cloud-controller-manager for OpenStack.

pub mod config;
pub mod duration;
