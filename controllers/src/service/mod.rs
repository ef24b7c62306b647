//! Gives each Service of type LoadBalancer an Octavia load balancer.

mod selectors;
pub mod settings;
