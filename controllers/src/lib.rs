//! The node, service and route controllers.

pub mod service;
pub mod settings;
