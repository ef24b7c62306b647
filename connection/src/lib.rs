//! How connections are made: which proxy they take, and which certificates and keys count.
//!
//! Clouds and clusters are set up to suit programs written in Go, so the rules are Go's.
//!
//! ```text
//!  proxy      HTTPS_PROXY and NO_PROXY   ─▶ the OpenStack and Kubernetes clients
//!  tls        roots, keys and signatures ─▶ both clients, and our own HTTPS endpoint
//!  WriteGate  whether we may write now   ─▶ both clients
//! ```

pub mod proxy;
pub mod tls;
mod write_gate;

pub use self::write_gate::WriteGate;
