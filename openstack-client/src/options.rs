//! What a program gives the client besides its configuration.

use connection::WriteGate;

use crate::Metrics;

#[derive(Debug, Clone)]
pub struct Options {
    pub user_agent: String,
    pub metrics: Metrics,
    pub write_gate: WriteGate,
}
