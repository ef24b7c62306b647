//! Logs in to a cloud at start, and again whenever the configuration's files change.
//!
//! Each cloud has a reloader of its own, so that one's outage doesn't hold up another's password.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::anyhow;
use cli_support::credential_expiry::CredentialExpiry;
use cloud_config::{
    reload::{LoginScope, SETTLE},
    snapshot::{FileVersions, WatchedConfig},
};
use kube_support::Backoff;
use openstack_client::{Cloud, Options};
use tokio::{sync::watch, time::timeout};

use crate::{config, controller::Session};

/// Slow in the end, because Keystone may lock an account that keeps sending a wrong password.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

pub struct Reloader {
    source: Source,
    /// The files as they were when last read.
    files: FileVersions,
    /// A session that waits for its first login, after which it takes over.
    candidate: Option<Arc<Session>>,
    sessions: watch::Sender<Arc<Session>>,
    /// Unknown until a login has succeeded.
    login: Option<LoginScope>,
}

struct Source {
    paths: Vec<PathBuf>,
    name: String,
    options: Options,
}

impl Reloader {
    /// Fails if the configuration is invalid as it stands. It sends no request.
    pub fn new(paths: Vec<PathBuf>, name: String, options: Options) -> anyhow::Result<Self> {
        let source = Source { paths, name, options };
        let WatchedConfig { loaded, files } = source.read();
        let session = loaded?;
        let sessions = watch::Sender::new(session.clone());
        Ok(Self { source, files, candidate: Some(session), sessions, login: None })
    }

    pub fn sessions(&self) -> watch::Receiver<Arc<Session>> {
        self.sessions.subscribe()
    }

    pub async fn run(mut self, expiry: CredentialExpiry) -> Infallible {
        let mut failures = 0_u32;
        loop {
            let mut patience = Duration::MAX;
            if let Err(error) = self.take_candidate(&expiry).await {
                failures = failures.saturating_add(1);
                patience = RETRY.after(failures);
                let what = match self.login {
                    Some(_) => "can't use the new configuration, so the old one stays",
                    None => "can't log in to OpenStack",
                };
                tracing::error!(cloud = self.source.name, retry_in = ?patience, "{what}: {error}");
            }
            if timeout(patience, self.files.changed()).await.is_ok() {
                failures = 0;
                self.read_when_settled().await;
            }
        }
    }

    async fn take_candidate(&mut self, expiry: &CredentialExpiry) -> anyhow::Result<()> {
        let Some(session) = self.candidate.clone() else { return Ok(()) };
        let login = LoginScope::of(&session.cloud).await?;
        match &self.login {
            Some(old) => {
                login.ensure_can_replace(old)?;
                tracing::info!(cloud = self.source.name, "reloaded the configuration");
            }
            None => {
                let project = &login.project;
                tracing::info!(cloud = self.source.name, %project, "logged in to OpenStack");
            }
        }
        (self.candidate, self.login) = (None, Some(login));
        self.sessions.send_replace(session.clone());
        expiry.read(&self.source.name, &session.cloud).await;
        Ok(())
    }

    async fn read_when_settled(&mut self) {
        let WatchedConfig { loaded, files } = loop {
            let reading = self.source.read();
            if reading.files.is_unchanged_after(SETTLE).await {
                break reading;
            }
        };
        self.files = files;
        let complain = |error: &anyhow::Error| {
            tracing::error!("can't use the new configuration, so the old one stays: {error}");
        };
        self.candidate = loaded.inspect_err(complain).ok();
    }
}

impl Source {
    fn read(&self) -> WatchedConfig<anyhow::Result<Arc<Session>>> {
        WatchedConfig::of(|host| {
            let loaded = config::load_cloud(host, &self.paths, &self.name)?;
            loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            let cloud = Cloud::new(loaded.config.client.clone(), self.options.clone())
                .map_err(|error| anyhow!("can't set up the OpenStack client: {error}"))?;
            Ok(Arc::new(Session::new(cloud, &loaded.config)))
        })
    }
}
