//! From a spec and what the cloud holds to the steps between them.
//!
//! Planning is pure. Each resource has a function that returns its steps and findings, and the
//! steps' priorities put them in order. A plan is applied only until a step has to wait, so every
//! state that a part of it can leave must plan towards the same end.

mod address;
mod certificates;
mod changes;
mod closing;
mod create;
mod exposure;
mod failed;
mod floating_ips;
mod groups;
mod joining;
mod listeners;
mod members;
mod metrics;
mod monitor_ports;
mod monitors;
mod ordered;
mod pools;
mod record;
mod removal;
mod replacement;
mod serve;
mod tags;
mod update_context;

pub use self::{
    changes::Wait,
    members::{MemberUpdates, PoolMembers},
    ordered::{Plan, ReplacementStage},
};
pub(crate) use self::{
    floating_ips::release_or_keep,
    listeners::{admitted, exceeds},
    removal::deletion,
};
use crate::{
    context::Context,
    feedback::Feedback,
    observe::Observed,
    ownership::Resolution,
    spec::{Intent, LoadBalancerSpec},
};

pub fn plan(spec: &LoadBalancerSpec, observed: &Observed, feedback: &Feedback) -> Plan {
    let cx = Context::new(spec, observed, feedback);
    if spec.intent != Intent::Serve {
        return removal::plan(cx, &observed.resolution);
    }
    let plan = match &observed.resolution {
        Resolution::Found { ownership, duplicates } => serve::plan(cx, ownership, duplicates),
        Resolution::Absent => create::plan(cx),
        Resolution::Undecided(load_balancer) => {
            changes::Changes::from(Wait::on(load_balancer)).into()
        }
        Resolution::Refused(refusal) => record::give_up_claim(cx, refusal).into(),
    };
    monitor_ports::mark(cx, plan).with_findings(spec.findings.clone())
}
