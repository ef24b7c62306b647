//! `cleanup`: lists what Services have left behind in the cloud, and with `--delete` removes it.

mod destroyed;
mod report;

use std::process::ExitCode;

use anyhow::{anyhow, bail};
use cli_support::output::{Output, print_report};
use connection::WriteGate;
use controllers::service::leaks::ClusterReader;
use load_balancer::leaks::{CleanupScope, Survey, Surveyor, sweep};
use openstack_client::Cloud;

use self::{
    destroyed::{ClusterIds, dead_routes},
    report::Report,
};
use crate::{
    config::LoadBalancers,
    flags::{CleanupFlags, Flags},
    session,
};

pub async fn run(flags: &Flags, own: &CleanupFlags, output: Output) -> anyhow::Result<ExitCode> {
    let report = match clean(flags, own).await {
        Ok((scope, survey)) => Report::new(&scope, survey),
        Err(error) => Report::failed(format!("{error:#}")),
    };
    print_report(output, &report)?;
    Ok(report.exit_code().into())
}

async fn clean(flags: &Flags, own: &CleanupFlags) -> anyhow::Result<(CleanupScope, Survey)> {
    let loaded = session::load(&flags.cloud)?;
    let cascade_delete = match &loaded.config.load_balancers {
        LoadBalancers::Enabled(settings) => settings.cascade_delete,
        LoadBalancers::Unconfigured(_) | LoadBalancers::Disabled => true,
    };
    let gate = if own.delete { WriteGate::open() } else { WriteGate::closed() };
    let options = session::client_options(&flags.cloud, Default::default(), gate);
    let cloud = Cloud::new(loaded.config.client, options)
        .map_err(|error| anyhow!("can't set up the OpenStack client: {error}"))?;

    let (cluster, id) = match &own.destroyed_cluster_id {
        Some(id) => (other_cluster(flags, id).await?, Some(id.clone())),
        None if !flags.kubernetes.has_cluster() => bail!(
            "pass --kubeconfig, or for a cluster that is gone --destroyed-cluster-id; {}",
            ClusterIds::read(&cloud)
                .await
                .map_or_else(|error| error.to_string(), |ids| ids.describe())
        ),
        None => {
            let services = ClusterReader(session::read_only_client(flags)?);
            let id = services.cluster_id().await.map_err(|error| anyhow!("{error}"))?;
            (Some(services), id)
        }
    };
    cloud.project().await.map_err(|error| anyhow!("can't log in to OpenStack: {error}"))?;
    let (name, is_destroyed) =
        (flags.cloud.cluster_name.clone(), own.destroyed_cluster_id.is_some());
    let release_floating_ips = own.release_floating_ips;
    let scope = CleanupScope { name, id, is_destroyed, cascade_delete, release_floating_ips };
    // Read first, since a sweep deletes the load balancers that carry the ID.
    let mut note = None;
    if let Some(id) = &own.destroyed_cluster_id {
        let ids = ClusterIds::read(&cloud).await.map_err(|error| anyhow!("{error}"))?;
        note = (!ids.contains(id))
            .then(|| format!("no load balancer has this ID; {}", ids.describe()));
    }
    let surveyor = Surveyor { cloud, cluster, scope };
    let mut survey = if own.delete {
        sweep(&surveyor).await
    } else {
        surveyor.survey().await.map_err(|error| anyhow!("{error}"))?
    };
    survey.notes.extend(note);
    if is_destroyed && let Some(router) = loaded.config.router {
        match dead_routes(&surveyor.cloud, &router).await {
            Ok(routes) => survey.resources.extend(routes),
            Err(error) => survey.errors.push(format!("cannot read the routes: {error}")),
        }
    }
    Ok((surveyor.scope, survey))
}

/// The cluster that the flags name, if any. Fails unless it is known to differ from the destroyed
/// one. Its Services may have been restored from there, so what they use is kept.
async fn other_cluster(flags: &Flags, destroyed: &str) -> anyhow::Result<Option<ClusterReader>> {
    if !flags.kubernetes.has_cluster() {
        return Ok(None);
    }
    let services = ClusterReader(session::read_only_client(flags)?);
    match services.cluster_id().await {
        Ok(Some(id)) if id == destroyed => bail!(
            "cluster {destroyed} is not destroyed: its API server has just answered; \
             leave out --destroyed-cluster-id to clean up a running cluster"
        ),
        Ok(Some(_)) => Ok(Some(services)),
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
