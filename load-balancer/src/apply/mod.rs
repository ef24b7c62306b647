//! Takes a plan's steps in order. One that fails holds up only the steps that need it.

mod failure;
mod history;
mod member_updates;
mod pending;
mod port_groups;
mod steps;
mod writer;

pub use self::{
    failure::{Failure, FailureKind},
    history::History,
    member_updates::next_member_update,
    pending::PendingPoll,
    port_groups::WriteDelay,
    steps::{ActionResult, Applied, Executor, Progress, apply},
    writer::CloudWriter,
};
