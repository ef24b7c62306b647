//! The controller's own pass, against the model that `plan` uses.
//!
//! ```text
//!  world        a Service, its nodes and the model; observes, plans and applies
//!   ├ network        the subnets and groups around it, which no plan changes
//!   ├ validity       what OpenStack would refuse
//!   ├ invariants     what no step may do, and where the plans must end
//!   └ reachability   who gets in, against who is asked for
//!  others       what others leave in the cloud: upstream, people, other clusters
//!  generate     a world and its history from a seed, for `properties`
//!  the rest     single cases
//! ```

mod closing;
mod closing_in_error;
mod closing_ipv6;
mod extras;
mod failures;
mod generate;
mod holds;
mod invariants;
mod members;
mod metrics;
mod network;
mod others;
mod outages;
mod ovn_probes;
mod properties;
mod reachability;
mod replacements;
mod requests;
mod scenarios;
mod sharing;
mod validity;
mod world;

use std::{fmt::Debug, str::FromStr};

use load_balancer::resources::ListenerPort;

use crate::cluster::ServicePort;

/// An ID, address or range.
fn of<T: FromStr<Err: Debug>>(text: impl AsRef<str>) -> T {
    text.as_ref().parse().unwrap()
}

fn listener_port(port: &ServicePort) -> ListenerPort {
    ListenerPort { number: port.port, protocol: port.protocol }
}
