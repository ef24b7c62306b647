//! `cleanup`: lists what Services have left behind in the cloud, and with `--delete` removes it.

mod report;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, anyhow, bail};
use controllers::{
    cluster::Uid,
    service::leaks::{Findings, Scope, Surveyor, sweep},
};
use openstack_client::{Cloud, WriteGate};

use crate::{
    config::LoadBalancers,
    flags::{CleanupFlags, Flags, Output},
    kubernetes::{Cluster, Rate},
    logging::wants_colour,
    session,
};
use report::Report;

pub async fn run(flags: &Flags, own: &CleanupFlags, output: Output) -> anyhow::Result<ExitCode> {
    let report = match clean(flags, own).await {
        Ok((scope, findings)) => Report::new(&scope, findings),
        Err(error) => Report::failed(format!("{error:#}")),
    };
    let page = match output {
        Output::Text => report.text(wants_colour(&io::stdout())).to_string(),
        Output::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    match io::stdout().write_all(page.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        outcome => outcome.context("can't print the report")?,
    }
    Ok(report.exit_code().into())
}

async fn clean(flags: &Flags, own: &CleanupFlags) -> anyhow::Result<(Scope, Findings)> {
    let loaded = session::load(&flags.cloud)?;
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    let cascade_delete = match &loaded.config.load_balancers {
        LoadBalancers::Enabled(settings) => settings.cascade_delete,
        LoadBalancers::Unconfigured(_) | LoadBalancers::Disabled => true,
    };
    let gate = if own.delete { WriteGate::open() } else { WriteGate::closed() };
    let options = session::client_options(&flags.cloud, Default::default(), gate);
    let cloud = Cloud::new(loaded.config.client, options)
        .map_err(|error| anyhow!("can't set up the OpenStack client: {error}"))?;

    let (client, id) = match &own.destroyed_cluster_id {
        Some(id) => (bystander(flags, id).await?, Some(id.clone())),
        None => {
            let client = connect(flags)?;
            let id = Surveyor::cluster_id(&client).await.map_err(|error| anyhow!("{error}"))?;
            (Some(client), id)
        }
    };
    cloud.project().await.map_err(|error| anyhow!("can't log in to OpenStack: {error}"))?;
    let (name, is_destroyed) =
        (flags.cloud.cluster_name.clone(), own.destroyed_cluster_id.is_some());
    let release_floating_ips = own.release_floating_ips;
    let scope = Scope { name, id, is_destroyed, cascade_delete, release_floating_ips };
    let surveyor = Surveyor { cloud, client, scope };
    let findings = if own.delete {
        sweep(&surveyor).await
    } else {
        surveyor.survey().await.map_err(|error| anyhow!("{error}"))?
    };
    Ok((surveyor.scope, findings))
}

/// The pod's own identity in either credential mode: asking for a token is a write.
fn connect(flags: &Flags) -> anyhow::Result<kube::Client> {
    let cluster = Cluster::new(&flags.kubernetes, Default::default())?;
    Ok(cluster.client(Rate::from(&flags.kubernetes), WriteGate::closed()))
}

/// The cluster within reach, if any, once it has shown that it is not the destroyed one. Its
/// Services may have been restored from there, and so still count as users.
async fn bystander(flags: &Flags, destroyed: &Uid) -> anyhow::Result<Option<kube::Client>> {
    let in_a_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    if flags.kubernetes.kubeconfig.is_none() && flags.kubernetes.master.is_none() && !in_a_pod {
        return Ok(None);
    }
    let client = connect(flags)?;
    match Surveyor::cluster_id(&client).await {
        Ok(Some(id)) if id == *destroyed => bail!(
            "cluster {destroyed} is not destroyed: its API server has just answered; \
             leave out --destroyed-cluster-id to clean up a running cluster"
        ),
        Ok(Some(_)) => Ok(Some(client)),
        Ok(None) => bail!(
            "a cluster answers, and may be {destroyed}; \
             use a kubeconfig that may get the namespace kube-system"
        ),
        Err(error) => bail!(
            "can't tell whether the given cluster is {destroyed}: {error}; \
             if it is gone for good, leave out --kubeconfig and --master"
        ),
    }
}
