//! The `openstack-cloud-controller-manager` program: everything around the controllers.
//!
//! ```text
//!  flags ──┐              ┌─▶ commands::run      the controllers, while this replica leads
//!          ├─▶ session ───┼─▶ commands::check    a preflight
//!  config ─┘  (settings,  ├─▶ commands::plan     what `run` would change
//!              a login)   └─▶ commands::cleanup  what Services have left behind
//! ```

mod about;
mod commands;
pub mod config;
pub mod flags;
mod health;
mod logging;
mod process_metrics;
mod reload;
mod session;
mod settings;

use std::process::ExitCode;

use anyhow::Context;

use self::{
    commands::{check, cleanup, plan, run},
    flags::{Command, Invocation},
};

/// Runs the program with this process's arguments.
pub fn main() -> ExitCode {
    let invocation = match flags::parse(std::env::args_os().skip(1)) {
        Ok(invocation) => invocation,
        Err(message) => {
            // Not clap's 2 for a mistake: that is how `plan` says that it found changes.
            let failed = message.print().is_err() || message.use_stderr();
            return ExitCode::from(u8::from(failed));
        }
    };
    // `check` runs the controllers' code, whose remarks would stand between its own lines.
    let is_check = matches!(invocation.command, Command::Check { .. });
    let usual = if is_check { tracing::Level::WARN } else { tracing::Level::INFO };
    logging::init(&invocation.flags.logging, usual);
    execute(&invocation).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}

fn execute(Invocation { command, flags, ignored }: &Invocation) -> anyhow::Result<ExitCode> {
    // The work is waiting on networks. A thread per core of a large host would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        .enable_all()
        .build()
        .context("can't start the runtime")?;
    let outcome = match command {
        Command::Run => {
            tracing::info!(version = about::VERSION, "starting");
            if !ignored.is_empty() {
                tracing::info!("these flags have no effect: --{}", ignored.join(", --"));
            }
            runtime.block_on(run::run(flags)).map(|()| ExitCode::SUCCESS)
        }
        Command::Check(output) => runtime.block_on(check::run(flags, *output)),
        Command::Plan(own, output) => runtime.block_on(plan::run(flags, own, *output)),
        Command::Cleanup(own, output) => runtime.block_on(cleanup::run(flags, own, *output)),
    };
    // A DNS lookup can't be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
