//! Services of type LoadBalancer, through the real binary and a real API server. The cloud is the
//! lab's OpenStack, except where a test needs a fault or something that the lab lacks.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod classes;
mod drift;
mod dual_stack;
mod faults;
mod feedback;
mod groups;
mod lifecycle;
mod listeners;
mod members;
mod ownership;
mod placement;
mod ports;
mod sharing;
mod stage;
mod takeover;
mod tls;
mod upstream;
