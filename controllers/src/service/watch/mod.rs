//! Watches of Nodes, EndpointSlices and Secrets, and the repair after `kubectl replace`.

pub mod debounced_nodes;
pub mod endpoints;
pub mod replaced;
pub mod secrets;
