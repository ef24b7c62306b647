//! What OpenStack would hold after some actions. `plan` runs the controller's passes against it.
//!
//! It refuses nothing, and an action on something that doesn't exist has no effect. What it makes
//! has a placeholder for an ID, and a made-up address unless one was asked for.

mod neutron;
mod octavia;
mod state;

pub use self::{neutron::NeutronModel, octavia::OctaviaModel, state::Model};
