//! How connections are made: which proxy they take, and which certificates and keys count.
//!
//! Clouds and clusters are set up to suit programs written in Go, so the rules are Go's. The
//! OpenStack client, the Kubernetes client and our own HTTPS endpoint all get them from here.
//! Both clients also ask one [`WriteGate`] before each write.

pub mod proxy;
pub mod tls;
mod write_gate;

pub use self::write_gate::WriteGate;
