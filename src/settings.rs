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
    let (true, Some(router)) = (wanted, config.router.clone()) else { return Ok(None) };
    let cluster_cidrs = chosen.cluster_cidr.as_ref().context(
        "[Route] router-id is set, and routes need --cluster-cidr to tell which are ours; \
         pass it, or --configure-cloud-routes=false",
    )?;
    Ok(Some(RouteSettings {
        router,
        cluster_cidrs: cluster_cidrs.0.clone(),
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
        cluster_cidrs: flags.controllers.cluster_cidr.clone().map(|it| it.0).unwrap_or_default(),
        load_balancer: load_balancer.clone(),
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use super::*;

    fn settings(flags: &str, sections: &str) -> Settings {
        let file = tempfile::NamedTempFile::new().unwrap();
        let global =
            "[Global]\nauth-url = http://127.0.0.1\nuser-id = u\npassword = p\ntenant-id = t";
        std::fs::write(&file, format!("{global}\n{sections}")).unwrap();
        let arguments = ["--cloud-config=c"].into_iter().chain(flags.split(' '));
        let flags = crate::flags::parse("", arguments.map(OsString::from)).unwrap().flags;
        combine(&flags, &crate::config::load(file.path()).unwrap().config).unwrap()
    }

    #[test]
    fn each_flag_reaches_its_controller() {
        let Settings { node, lifecycle, route, service } = settings(
            "--concurrent-service-syncs=1 --concurrent-node-syncs=2 \
             --concurrent-node-status-updates=3 --node-monitor-period=4s \
             --node-status-update-frequency=5s --route-reconciliation-period=6s \
             --cluster-cidr=10.1.2.3/16",
            "[Route]\nrouter-id = 0e0e0e0e-0000-4000-8000-000000000000",
        );
        let (node, route) = (node.unwrap(), route.unwrap());
        let limits = [service.unwrap().concurrency, node.concurrency, node.refresh_concurrency];
        assert_eq!(limits.map(usize::from), [1, 2, 3]);
        let periods = [lifecycle.unwrap().monitor_period, node.refresh_period, route.resync_period];
        assert_eq!(periods.map(|period| period.as_secs()), [4, 5, 6]);
        assert_eq!(route.cluster_cidrs, ["10.1.0.0/16".parse().unwrap()]);
    }

    #[test]
    fn new_services_are_served_only_once_cloud_conf_mentions_load_balancers() {
        let accepts_new = |sections| settings("", sections).service.map(|s| s.accept_new);
        assert_eq!(accepts_new(""), Some(false));
        assert_eq!(accepts_new("[LoadBalancer]"), Some(true));
        assert_eq!(accepts_new("[LoadBalancer]\nenabled = false"), None);
        assert_eq!(accepts_new("[LoadBalancr]\n[LoadBalancerClass \"dmz\"]"), Some(false));
    }
}
