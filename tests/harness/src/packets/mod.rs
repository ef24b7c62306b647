//! What a client meets: the cluster of `lab up --cluster`, and hosts to connect from.
//!
//! ```ignore
//! let live = LiveCluster::share(Setup::Defaults).await;
//! let web = live.expose(Provider::Ovn, json!({}), json!({})).await;
//! Client::outside().is_served(web.socket(HTTP)).await;
//! ```

mod client;
mod live;
mod load;
mod service;
mod workers;

pub use client::{Answer, Client, Connection};
pub use live::{CONTROLLER, EXCLUDE_LABEL, LiveCluster, NODES, Setup};
pub use load::{Load, Tally};
pub use service::{ECHO, Exposed, HTTP, INTERNAL, Provider, UDP};
pub use workers::{Backing, Gaps, Workers};
