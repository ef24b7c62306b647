//! `plan`: what the controllers would change, with every write blocked.

mod report;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, anyhow};
use controllers::Preview;
use openstack_client::WriteGate;

use crate::{
    flags::{Flags, Output},
    kubernetes::{Cluster, Rate},
    logging::wants_colour,
    session::{self, Session},
};
use report::Report;

pub async fn run(flags: &Flags, output: Output) -> anyhow::Result<ExitCode> {
    let report = match preview(flags).await {
        Ok(previews) => Report::new(previews),
        Err(error) => Report::failed(format!("{error:#}")),
    };
    let page = match output {
        Output::Text => report.text(wants_colour(&io::stdout())).to_string(),
        Output::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    match io::stdout().write_all(page.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        outcome => outcome.context("can't print the plan")?,
    }
    Ok(report.exit_code().into())
}

async fn preview(flags: &Flags) -> anyhow::Result<Vec<Preview>> {
    let loaded = session::load(&flags.cloud)?;
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    let options = session::client_options(&flags.cloud, Default::default(), WriteGate::closed());
    let Session { regions, settings } = Session::new(flags, loaded, options)?;
    // The pod's own identity in either credential mode: asking for a token is a write.
    let cluster = Cluster::new(&flags.kubernetes, Default::default())?;
    let client = cluster.client(Rate::from(&flags.kubernetes), WriteGate::closed());
    regions.home.project().await.map_err(|error| anyhow!("can't log in to OpenStack: {error}"))?;
    controllers::preview(client, regions, settings).await.map_err(|error| anyhow!("{error}"))
}
