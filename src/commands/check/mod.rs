//! `check`: a preflight of cloud.conf, the cloud and the cluster, with every write blocked.
//!
//! A check that rests on a failed one is skipped, so that one fault gives one failure.

mod access;
mod apis;
mod load_balancers;
mod networks;
mod nodes;
mod quotas;
mod routes;
mod services;

use std::process::ExitCode;

use cli_support::{
    check::{
        CheckFlags, Report, check, credential, endpoint, login, unusable_file, unusable_tls,
        usable_file,
    },
    output::Output,
};
use cloud_config::files::ThisHost;
use connection::WriteGate;
use controllers::{Regions, settings::Settings};
use kube_support::client::{Cluster, Rate};
use openstack_client::config::Service;

use crate::{
    about::USER_AGENT,
    commands::CLOSES_SERVICES,
    config::{self, CloudConfig},
    flags::Flags,
    kubernetes_version, session, settings,
};

pub async fn run(flags: &Flags, own: CheckFlags, output: Output) -> anyhow::Result<ExitCode> {
    let mut report = Report::new(output, flags.kubernetes.has_cluster());
    match configuration(flags, &mut report) {
        Some((config, settings)) => {
            let cloud = openstack(flags, &config, &settings, &mut report).await;
            cluster(flags, &settings, cloud, &mut report).await;
        }
        None => {
            report.add(check("OpenStack and Kubernetes").skip("no usable configuration"));
        }
    }
    let summary = report.finish()?;
    Ok(if summary.closings > 0 { CLOSES_SERVICES } else { u8::from(summary.has_failed(own)) }
        .into())
}

fn configuration(flags: &Flags, report: &mut Report) -> Option<(CloudConfig, Settings)> {
    let loaded = config::load_from(&flags.cloud.paths.over(&ThisHost), &flags.cloud.cloud_config);
    let loaded = loaded.map_err(|problems| report.extend(unusable_file(&problems))).ok()?;
    report.extend(usable_file(&loaded.sources, &loaded.warnings));

    let mut flags = flags.clone();
    if let Err(error) = settings::combine(&flags, &loaded.config) {
        report.add(check("flags").fail(error, "give `check` the controller's own flags"));
        // Only routes can disagree with the flags, and the rest is still worth checking.
        flags.controllers.configure_cloud_routes = false;
    }
    let settings = settings::combine(&flags, &loaded.config).ok()?;
    Some((loaded.config, settings))
}

struct LoggedIn {
    regions: Regions,
    /// Whether servers can be looked up in all regions.
    has_nova: bool,
}

async fn openstack(
    flags: &Flags,
    config: &CloudConfig,
    settings: &Settings,
    report: &mut Report,
) -> Option<LoggedIn> {
    let options = session::client_options(&flags.cloud, Default::default(), WriteGate::closed());
    let regions = session::connect(config, &options);
    let regions = regions.map_err(|error| report.add(unusable_tls(&error))).ok()?;
    let cloud = regions.home.clone();
    if !report.extend(login(&cloud, &config.client).await) {
        report.add(check("OpenStack").skip("not logged in"));
        return None;
    }

    report.extend(credential(&cloud, settings.service.is_some() || settings.route.is_some()).await);

    let client = &config.client;
    let mut has_nova = report.add(endpoint(&cloud, client, Service::Compute).await)
        && report.add(apis::nova(&cloud).await);
    let has_neutron = report.add(endpoint(&cloud, client, Service::Network).await)
        && report.add(apis::neutron(&cloud, settings).await);
    let mut has_every_neutron = has_neutron;
    for further in &regions.further {
        has_nova &= report.add(apis::in_further_region(further, Service::Compute).await);
        has_every_neutron &= report.add(apis::in_further_region(further, Service::Network).await);
    }
    if has_every_neutron {
        report.extend(networks::of_nodes(&regions, config).await);
    } else {
        report.add(check("networks").skip("Neutron can't be used"));
    }

    match &settings.service {
        Some(service) if service.accept_new => {
            let settings = &service.load_balancer;
            let has_octavia = report.add(endpoint(&cloud, client, Service::LoadBalancer).await)
                && report.add(apis::octavia(&cloud).await);
            if has_octavia {
                report.extend(load_balancers::check_all(&cloud, settings).await);
                report.extend(apis::barbican(&cloud).await);
                report.extend(quotas::of_octavia(&cloud, settings).await);
            }
            if has_neutron {
                report.extend(networks::of_load_balancers(&cloud, settings).await);
                report.extend(quotas::of_neutron(&cloud, settings).await);
            }
        }
        Some(service) => {
            report.add(check("load balancers").skip(service.why_off()));
        }
        None => {
            report.add(check("load balancers").skip("they are turned off"));
        }
    }
    Some(LoggedIn { regions, has_nova })
}

async fn cluster(flags: &Flags, settings: &Settings, cloud: Option<LoggedIn>, report: &mut Report) {
    let api = check("Kubernetes");
    if !flags.kubernetes.has_cluster() {
        report.add(api.skip("no cluster; pass --kubeconfig to check permissions and nodes"));
        return;
    }
    let remedy = "check --kubeconfig and --master, or leave them out to check only the cloud";
    let cluster = match Cluster::new(&flags.kubernetes, USER_AGENT, Default::default()) {
        Ok(cluster) => cluster,
        Err(error) => {
            report.add(api.fail(format_args!("{error:#}"), remedy));
            return;
        }
    };
    let rate = Rate::from(&flags.kubernetes);
    let (client, url) = (cluster.client(rate, WriteGate::closed()), cluster.url());
    let reachable = report.add(match client.apiserver_version().await {
        Ok(version) => match kubernetes_version::too_old(&version) {
            Some(problem) => api.fail(problem, kubernetes_version::REMEDY),
            None => api.ok(format_args!("{} at {url}", version.git_version)),
        },
        Err(error) => api.fail(format_args!("{url}: {}", kube_support::explain(&error)), remedy),
    });
    if !reachable {
        return;
    }
    report.extend(access::check_all(&cluster, flags, settings).await);
    let Some(LoggedIn { regions, has_nova }) = cloud else {
        report.add(check("nodes and Services").skip("not logged in"));
        return;
    };
    if has_nova {
        report.extend(nodes::check_all(&client, &regions).await);
    } else {
        report.add(check("nodes").skip("Nova can't be used"));
    }
    report.extend(services::check_all(&client, &regions, settings).await);
    if let Some(route) = &settings.route {
        report.extend(routes::check_all(&client, &regions, route).await);
    }
}
