//! Logs in at start, and again whenever the configuration's files change.

use std::{convert::Infallible, time::Duration};

use anyhow::{anyhow, bail};
use cli_support::credential_expiry::CredentialExpiry;
use cloud_config::{
    reload::{LoginScope, SETTLE},
    report::{Problems, Warning},
    snapshot::FileVersions,
};
use kube_support::Backoff;
use openstack_client::{ErrorKind, Options};
use prometheus_client::{metrics::gauge::Gauge, registry::Registry};
use tokio::{sync::watch, time::timeout};

use crate::{
    config::{self, Loaded, OptOutKeys},
    flags::Flags,
    session::Session,
};

/// Shorter than [`SETTLE`], because nothing is served meanwhile. The time since the last write
/// counts towards it.
const SETTLE_AT_START: Duration = Duration::from_millis(500);
const RETRY_IN_OUTAGE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(15));
/// Longer, because Keystone may lock an account that keeps sending a wrong password.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));

type WatchedConfig = cloud_config::snapshot::WatchedConfig<Result<Loaded, Problems>>;

pub struct Reloader {
    flags: Flags,
    options: Options,
    /// The files as they were when last read.
    files: FileVersions,
    /// The files as they were when the warnings about them were logged.
    warned_of: Option<FileVersions>,
    in_use: Option<InUse>,
    sessions: watch::Sender<Option<Session>>,
    is_current: Gauge,
    expiry: CredentialExpiry,
}

struct InUse {
    files: FileVersions,
    login: LoginScope,
    safeguards: LoadedSafeguards,
}

/// What one version of cloud.conf does to limit exposure and deletion, or fails to do.
struct LoadedSafeguards {
    opt_out_keys: OptOutKeys,
    near_misses: Vec<Warning>,
}

impl Reloader {
    /// Fails if the configuration is invalid as it stands. Whether it works is learned in `run`.
    pub fn new(flags: &Flags, options: Options, registry: &mut Registry) -> anyhow::Result<Self> {
        let mut reloader = Self {
            flags: flags.clone(),
            options,
            files: FileVersions::default(),
            warned_of: None,
            in_use: None,
            sessions: watch::Sender::new(None),
            is_current: Gauge::default(),
            expiry: CredentialExpiry::register(registry),
        };
        reloader.prepare(read(flags))?;
        registry.register(
            "cloudprovider_openstack_config_current",
            "1 while the configuration on disk is the one in use, else 0",
            reloader.is_current.clone(),
        );
        Ok(reloader)
    }

    /// Empty until the first login.
    pub fn sessions(&self) -> watch::Receiver<Option<Session>> {
        self.sessions.subscribe()
    }

    pub async fn run(mut self) -> Infallible {
        let mut retries = 0_u32;
        loop {
            let outcome = self.reload().await;
            self.is_current.set(outcome.is_ok().into());
            let retry_in = outcome.map_or_else(
                |error| self.report(&error, retries.saturating_add(1)),
                |()| Duration::MAX,
            );
            // What was refused is tried again even if unchanged: the cloud may have been down, or
            // the Secret may have got the new password before Keystone did.
            if timeout(retry_in, self.files.changed()).await.is_ok() {
                retries = 0;
            } else {
                retries = retries.saturating_add(1);
            }
        }
    }

    /// Switches to the configuration on disk if it is valid, drops no safeguard by mistake, logs
    /// in, and names the same project and region.
    async fn reload(&mut self) -> anyhow::Result<()> {
        let reading = self.settled_reading().await;
        let (session, safeguards) = self.prepare(reading)?;
        if let Some(in_use) = &self.in_use {
            if in_use.files.has_contents_of(&self.files) {
                tracing::info!("the configuration on disk is again the one in use");
                return Ok(());
            }
            safeguards.ensure_none_lost_since(&in_use.safeguards)?;
        }
        let login = LoginScope::of(&session.regions.home).await?;
        if let Some(in_use) = &self.in_use {
            login.ensure_can_replace(&in_use.login)?;
        }
        session.ensure_endpoints().await?;
        match &self.in_use {
            Some(_) => tracing::info!("reloaded the configuration"),
            None => {
                tracing::info!(project = %login.project, region = login.configured_region, "logged in to OpenStack")
            }
        }
        if !safeguards.near_misses.is_empty() {
            tracing::error!(
                "cloud.conf has a near miss of a setting that limits exposure or deletion; what \
                 that setting might have prevented is held back until the line is corrected"
            );
        }
        self.in_use = Some(InUse { files: self.files.clone(), login, safeguards });
        let cloud = session.regions.home.clone();
        self.sessions.send_replace(Some(session));
        self.expiry.read("", &cloud).await;
        Ok(())
    }

    /// Reads the files, then waits to see that they stay unchanged. Repeats until they do.
    async fn settled_reading(&self) -> WatchedConfig {
        let mut has_said_so = false;
        loop {
            let reading = read(&self.flags);
            let period = match self.in_use {
                Some(_) => SETTLE,
                None => SETTLE_AT_START.saturating_sub(reading.files.age()),
            };
            if reading.files.is_unchanged_after(period).await {
                return reading;
            }
            self.is_current.set(0);
            if !std::mem::replace(&mut has_said_so, true) {
                tracing::info!("waiting until the configuration's files stop changing");
            }
        }
    }

    fn prepare(&mut self, reading: WatchedConfig) -> anyhow::Result<(Session, LoadedSafeguards)> {
        self.files = reading.files;
        let loaded = reading.loaded.map_err(|problems| anyhow!("{problems}"))?;
        let warned_of = self.warned_of.replace(self.files.clone());
        if !warned_of.is_some_and(|files| files.has_contents_of(&self.files)) {
            for warning in &loaded.warnings {
                tracing::warn!("{warning}");
            }
        }
        let safeguards = LoadedSafeguards::of(&loaded);
        Ok((Session::new(&self.flags, loaded, self.options.clone())?, safeguards))
    }

    /// Logs a failure, and returns how long to wait before trying again.
    fn report(&self, error: &anyhow::Error, failures: u32) -> Duration {
        let from_cloud = error.downcast_ref::<openstack_client::Error>();
        let outage =
            from_cloud.is_some_and(|e| e.is_transient() && e.kind() != ErrorKind::Unauthorized);
        let wait = if outage { RETRY_IN_OUTAGE } else { RETRY }.after(failures);
        let error = from_cloud.map_or_else(|| format!("{error:#}"), ToString::to_string);
        match self.in_use {
            Some(_) => tracing::error!(
                retry_in = ?wait,
                "can't use the new configuration, so the old one stays: {error}"
            ),
            None => tracing::error!(retry_in = ?wait, "can't log in to OpenStack: {error}"),
        }
        wait
    }
}

fn read(flags: &Flags) -> WatchedConfig {
    WatchedConfig::of(|host| {
        config::load_from(&flags.cloud.paths.over(host), &flags.cloud.cloud_config)
    })
}

impl LoadedSafeguards {
    fn of(loaded: &Loaded) -> Self {
        let near_misses = loaded.warnings.iter().filter(|warning| warning.is_near_miss());
        Self {
            opt_out_keys: loaded.config.opt_out_keys.clone(),
            near_misses: near_misses.cloned().collect(),
        }
    }

    /// A near miss that was there at the start has its effect already, and must not hold up a new
    /// password.
    fn ensure_none_lost_since(&self, earlier: &Self) -> anyhow::Result<()> {
        let is_new =
            |it: &&Warning| earlier.near_misses.iter().all(|old| old.message() != it.message());
        let near_misses = self.near_misses.iter().filter(is_new).map(ToString::to_string);
        let missing = self.opt_out_keys.gone_missing_since(&earlier.opt_out_keys);
        let causes: Vec<_> = near_misses.chain(missing).collect();
        if !causes.is_empty() {
            bail!("it would drop a limit on exposure or deletion: {}", causes.join("; and "));
        }
        Ok(())
    }
}
