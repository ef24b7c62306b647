//! Services of type LoadBalancer, through the real binary and a real API server. Each test
//! chooses its cloud with `Stage::new`, `Stage::lab` or `Stage::simulated`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod classes;
mod closing;
mod drift;
mod dual_stack;
mod endpoints;
mod faults;
mod feedback;
mod groups;
mod health;
mod ipv6;
mod isolation;
mod lifecycle;
mod listeners;
mod members;
mod missing_keys;
mod misspellings;
mod monitor_ports;
mod monitors;
mod node_failures;
mod node_rolls;
mod observations;
mod old_api_server;
mod older_releases;
mod outages;
mod ownership;
mod pacing;
mod placement;
mod plans;
mod ports;
mod readiness;
mod replacements;
mod reservations;
mod sharing;
mod stage;
mod takeover;
mod tls;
mod upgrade;
mod upstream;
