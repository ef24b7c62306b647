//! Neutron.

mod api;
mod floating_ip;
mod ip;
mod port;
mod port_tags;
mod router;
mod security_group;
mod subnet;

pub use self::{
    api::Neutron, floating_ip::*, ip::*, port::*, router::*, security_group::*, subnet::*,
};
