//! The subcommands. `run` is the controller manager; the others print a report and exit.

pub mod check;
pub mod cleanup;
mod output;
pub mod plan;
pub mod run;
