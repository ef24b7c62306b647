//! Tells which changes of Services and Nodes call for a pass.

pub mod debounced_nodes;
pub mod replaced;
