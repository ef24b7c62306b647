//! From cloud.conf to a cloud that we are logged in to.

use anyhow::{Context, anyhow};
use cloud_config::files::ThisHost;
use connection::WriteGate;
use controllers::{Regions, settings::Settings};
use kube_support::client::{Cluster, Rate};
use openstack_client::{Cloud, Metrics, Options, SetupError, config::Service};

use crate::{
    about::USER_AGENT,
    config::{self, CloudConfig, Loaded},
    flags::{CloudFlags, Flags},
    settings,
};

/// What the controllers need from one version of the configuration.
#[derive(Clone)]
pub struct Session {
    pub regions: Regions,
    pub settings: Settings,
}

impl Session {
    /// Sends no request.
    pub fn new(flags: &Flags, loaded: Loaded, options: Options) -> anyhow::Result<Self> {
        let settings = settings::combine(flags, &loaded.config)?;
        let regions = connect(&loaded.config, &options)
            .map_err(|error| anyhow!("{error}"))
            .context("can't set up the OpenStack client")?;
        Ok(Self { regions, settings })
    }

    /// Fails if the catalog lacks a service that the controllers can't do without. Octavia is not
    /// one: its absence is reported on the Services, and stops nothing else. Nor does a further
    /// region's.
    pub async fn ensure_endpoints(&self) -> openstack_client::Result<()> {
        let Settings { node, lifecycle, route, service } = &self.settings;
        if node.is_some() || lifecycle.is_some() {
            self.regions.home.require(Service::Compute).await?;
            for cloud in &self.regions.further {
                if let Err(error) = cloud.require(Service::Compute).await {
                    tracing::warn!(
                        region = cloud.region(),
                        "can't use one of [Global] regions yet: {error}"
                    );
                }
            }
        }
        if node.is_some() || route.is_some() || service.as_ref().is_some_and(|it| it.accept_new) {
            self.regions.home.require(Service::Network).await?;
        }
        Ok(())
    }
}

/// Sends no request.
pub fn connect(config: &CloudConfig, options: &Options) -> Result<Regions, SetupError> {
    let further = config.further_regions.iter().map(|name| config.client.in_region(name));
    let further = further.map(|client| Cloud::new(client, options.clone()));
    let home = Cloud::new(config.client.clone(), options.clone())?;
    Ok(Regions { home, further: further.collect::<Result<_, _>>()? })
}

pub fn load(flags: &CloudFlags) -> anyhow::Result<Loaded> {
    let loaded = config::load_from(&flags.paths.over(&ThisHost), &flags.cloud_config);
    let loaded = loaded.map_err(|problems| anyhow!("{problems}"))?;
    loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(loaded)
}

/// For a report: every write is blocked.
pub fn read_only(flags: &Flags) -> anyhow::Result<(Session, kube::Client)> {
    let options = client_options(&flags.cloud, Default::default(), WriteGate::closed());
    Ok((Session::new(flags, load(&flags.cloud)?, options)?, read_only_client(flags)?))
}

/// It has the pod's own identity in either credential mode, since asking for a token is a write.
pub fn read_only_client(flags: &Flags) -> anyhow::Result<kube::Client> {
    let cluster = Cluster::new(&flags.kubernetes, USER_AGENT, Default::default())?;
    Ok(cluster.client(Rate::from(&flags.kubernetes), WriteGate::closed()))
}

pub fn client_options(flags: &CloudFlags, metrics: Metrics, write_gate: WriteGate) -> Options {
    Options { user_agent: flags.user_agent.before(USER_AGENT), metrics, write_gate }
}
