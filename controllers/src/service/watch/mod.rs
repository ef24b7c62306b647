//! Tells which changes of Services, Nodes and EndpointSlices call for a pass.

pub mod debounced_nodes;
pub mod endpoints;
pub mod replaced;
