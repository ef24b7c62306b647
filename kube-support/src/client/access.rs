//! The connections and credentials in use, which are replaced when the kubeconfig rotates.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use http::Uri;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{
    connections,
    credentials::Credentials,
    source::{ConfigSource, KubeconfigFiles},
};

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A slow credential plug-in must not hold up a Lease's renewal. The reload goes on without it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// What one version of the kubeconfig gives.
pub struct Access {
    pub connections: Client,
    /// `None` if kube's own auth layer supplies the credentials.
    pub token_file: Option<Arc<Credentials>>,
}

impl Access {
    pub fn new(mut config: Config) -> anyhow::Result<Self> {
        // kube neither trims a token file nor rereads it after a 401.
        let token_file = config.auth_info.token_file.take().map(|path| {
            config.auth_info.token = None;
            Arc::new(Credentials::from_file(path.into()))
        });
        Ok(Self { connections: connections::open(&config)?, token_file })
    }
}

/// Requests drive the reloads, so there is no task to start or stop.
pub struct CurrentAccess {
    access: Arc<Mutex<Arc<Access>>>,
    /// Held across a reload, so that many requests cause one.
    kubeconfig: Option<Arc<tokio::sync::Mutex<LoadedKubeconfig>>>,
    checked_at: Mutex<Instant>,
}

impl CurrentAccess {
    pub fn new(access: Access, kubeconfig: Option<LoadedKubeconfig>) -> Self {
        Self {
            access: Arc::new(Mutex::new(Arc::new(access))),
            kubeconfig: kubeconfig.map(|kubeconfig| Arc::new(kubeconfig.into())),
            checked_at: Mutex::new(Instant::now()),
        }
    }

    pub async fn get(&self) -> Arc<Access> {
        if self.take_turn_to_check() {
            return self.reload().await;
        }
        self.access.lock().clone()
    }

    /// Looks at the kubeconfig now, and returns the same `Arc` as before if it hasn't changed.
    pub async fn reload(&self) -> Arc<Access> {
        if let Some(kubeconfig) = self.kubeconfig.clone() {
            let current = self.access.clone();
            let reload = async move {
                let mut kubeconfig = kubeconfig.lock_owned().await;
                let replace = move || {
                    if let Some(access) = kubeconfig.reload() {
                        *current.lock() = Arc::new(access);
                    }
                };
                tokio::task::spawn_blocking(replace).await
            };
            timeout(LONGEST_WAIT, reload).await.ok();
        }
        self.access.lock().clone()
    }

    fn take_turn_to_check(&self) -> bool {
        let mut checked_at = self.checked_at.lock();
        let is_due = checked_at.elapsed() >= CHECK_INTERVAL;
        if is_due {
            *checked_at = Instant::now();
        }
        is_due
    }
}

pub struct LoadedKubeconfig {
    source: ConfigSource,
    server: Uri,
    files: KubeconfigFiles,
    /// Why the files on disk are not in use, so that it is logged once.
    refusal: Option<String>,
}

impl LoadedKubeconfig {
    pub fn new(source: ConfigSource, server: Uri, files: KubeconfigFiles) -> Self {
        Self { source, server, files, refusal: None }
    }

    fn reload(&mut self) -> Option<Access> {
        let last_refusal = self.refusal.take();
        if !self.files.have_changed() {
            return None;
        }
        match self.load() {
            Ok((access, files)) => {
                tracing::info!("reloaded the kubeconfig");
                self.files = files;
                Some(access)
            }
            Err(error) => {
                let refusal = format!("{error:#}");
                if last_refusal.as_ref() != Some(&refusal) {
                    tracing::warn!("the previous kubeconfig stays in use: {refusal}");
                }
                self.refusal = Some(refusal);
                None
            }
        }
    }

    fn load(&self) -> anyhow::Result<(Access, KubeconfigFiles)> {
        let (config, files) = self.source.load()?;
        // In another cluster, every Service that we know would seem deleted.
        ensure!(
            config.cluster_url == self.server,
            "the new one names another server, which needs a restart"
        );
        Ok((Access::new(config)?, files))
    }
}
