//! Joins the flags and cloud.conf into the controllers' settings.

use anyhow::Context;
use controllers::{
    service::settings::ServiceSettings,
    settings::{LifecycleSettings, NodeSettings, RouteSettings, Settings},
};

use crate::{
    config::{CloudConfig, LoadBalancers},
    flags::{Controller, Flags},
};

pub fn combine(flags: &Flags, config: &CloudConfig) -> anyhow::Result<Settings> {
    let chosen = &flags.controllers;
    let node = chosen.enables(Controller::Node).then(|| NodeSettings {
        regional: std::env::var_os("OS_CCM_REGIONAL").is_some_and(|value| value == "true"),
        networking: config.networking.clone(),
        refresh_period: chosen.node_status_update_frequency,
        concurrency: chosen.concurrent_node_syncs,
        refresh_concurrency: chosen.concurrent_node_status_updates,
    });
    let lifecycle = chosen.enables(Controller::Lifecycle).then_some(LifecycleSettings {
        monitor_period: chosen.node_monitor_period,
        delete_missing: config.delete_missing,
        out_of_service_after: config.out_of_service_after,
    });
    Ok(Settings { node, lifecycle, route: route(flags, config)?, service: service(flags, config) })
}

fn route(flags: &Flags, config: &CloudConfig) -> anyhow::Result<Option<RouteSettings>> {
    let chosen = &flags.controllers;
    let wanted = chosen.enables(Controller::Route) && chosen.configure_cloud_routes;
    let Some(router) = config.router.clone().filter(|_| wanted) else { return Ok(None) };
    let cluster_cidrs = chosen.cluster_cidr.as_ref().context(
        "[Route] router-id is set, and routes need --cluster-cidr to tell which are ours; \
         pass it, or --configure-cloud-routes=false",
    )?;
    Ok(Some(RouteSettings {
        router,
        cluster_cidrs: cluster_cidrs.ranges().to_vec(),
        resync_period: chosen.route_reconciliation_period,
    }))
}

fn service(flags: &Flags, config: &CloudConfig) -> Option<ServiceSettings> {
    let (load_balancer, accept_new) = match &config.load_balancers {
        LoadBalancers::Disabled => return None,
        LoadBalancers::Unconfigured(settings) => (settings, false),
        LoadBalancers::Enabled(settings) => (settings, true),
    };
    flags.controllers.enables(Controller::Service).then(|| ServiceSettings {
        cluster_name: flags.cloud.cluster_name.clone(),
        concurrency: flags.controllers.concurrent_service_syncs,
        accept_new,
        load_balancer: load_balancer.clone(),
    })
}
