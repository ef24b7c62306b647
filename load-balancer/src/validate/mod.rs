//! Works out what a spec comes to on one provider, what is wrong with it, and whether it may be
//! open to clients.

mod access;
mod default_monitor;
mod families;
mod listeners;
mod members;
mod metrics;
mod resolved;
mod source_ranges;
mod subset;
mod target;
mod unsupported;

pub use self::{
    access::ClientAccess,
    default_monitor::DefaultMonitor,
    families::{Vip, dropped_vip, second_vip, vip_in, vip_subnets, vips_of},
    listeners::{HealthCheck, MAX_LISTENERS, ResolvedListener},
    members::MemberTarget,
    resolved::{ResolvedSpec, validate},
    source_ranges::everyone,
    target::ValidationTarget,
    unsupported::{differs, immutable_settings, replaceable_settings, unsupported_settings},
};
