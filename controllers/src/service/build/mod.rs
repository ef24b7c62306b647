//! Reads a Service and the settings into a load balancer's spec, and finds all that is wrong.

mod members;
mod placement;
mod ports;
mod spec;
#[cfg(test)]
mod tests;

pub use self::spec::{build, validate};
