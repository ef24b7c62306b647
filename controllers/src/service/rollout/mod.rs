//! The risky changes that go one Service at a time: a takeover's tags, a default monitor, and a
//! replacement.

pub mod adoption;
pub mod monitor;
pub mod monitor_port;
pub mod queue;
pub mod replacement;
