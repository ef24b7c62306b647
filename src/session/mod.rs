//! From cloud.conf to a cloud that we are logged in to.

mod files;
mod reload;

use anyhow::{Context, anyhow};
use controllers::settings::Settings;
use openstack_client::{Cloud, Metrics, Options, WriteGate, config::Service};

pub use reload::Reloader;

use crate::{
    config::{self, Loaded},
    flags::{CloudFlags, Flags},
    settings,
};

/// What the controllers need from one version of the configuration.
#[derive(Clone)]
pub struct Session {
    pub cloud: Cloud,
    pub settings: Settings,
}

impl Session {
    /// Sends no request.
    pub fn new(flags: &Flags, loaded: Loaded, options: Options) -> anyhow::Result<Self> {
        let settings = settings::combine(flags, &loaded.config)?;
        let cloud = Cloud::new(loaded.config.client, options)
            .map_err(|error| anyhow!("{error}"))
            .context("can't set up the OpenStack client")?;
        Ok(Self { cloud, settings })
    }

    /// Fails if the catalog lacks a service that the controllers can't do without. Octavia is not
    /// one: its absence is reported on the Services, and stops nothing else.
    async fn ensure_endpoints(&self) -> openstack_client::Result<()> {
        let Settings { node, lifecycle, route, service } = &self.settings;
        if node.is_some() || lifecycle.is_some() {
            self.cloud.require(Service::Compute).await?;
        }
        if node.is_some() || route.is_some() || service.as_ref().is_some_and(|it| it.accept_new) {
            self.cloud.require(Service::Network).await?;
        }
        Ok(())
    }
}

pub fn load(flags: &CloudFlags) -> anyhow::Result<Loaded> {
    config::load(&flags.cloud_config).map_err(|problems| anyhow!("{problems}"))
}

pub fn client_options(flags: &CloudFlags, metrics: Metrics, write_gate: WriteGate) -> Options {
    let agents = flags.user_agent.iter().map(String::as_str).chain([crate::USER_AGENT]);
    Options { user_agent: agents.collect::<Vec<_>>().join(" "), metrics, write_gate }
}
