//! The planner against a model of the cloud.
//!
//! ```text
//!  world        a Service, its nodes and the cloud; runs passes as `apply` does
//!   ├ octavia, neutron   take steps, and panic at what the real ones would refuse
//!   ├ invariants         what no step may do, and where the plans must end
//!   └ reachability       who gets in, against who is asked for
//!  stage        what other actors leave in the cloud: upstream, people, other clusters
//!  generate     a world and its history from a seed, for `properties`
//!  requests, scenarios, extras, sharing, closing, outages   single cases
//! ```

mod closing;
mod extras;
mod generate;
mod invariants;
mod neutron;
mod octavia;
mod outages;
mod properties;
mod reachability;
mod requests;
mod scenarios;
mod sharing;
mod stage;
mod world;

use std::{fmt::Debug, str::FromStr};

/// An ID, address or range.
fn of<T: FromStr<Err: Debug>>(text: impl AsRef<str>) -> T {
    text.as_ref().parse().unwrap()
}
