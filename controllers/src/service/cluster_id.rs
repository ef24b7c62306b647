//! The UID of the kube-system namespace, which tells clusters of one name apart.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube_support::{KubeError, unless_forbidden};
use tokio::sync::OnceCell;
use tracing::info;

/// How often we ask again while the role forbids it.
const RETRY_PERIOD: Duration = Duration::from_secs(30);

pub struct ClusterId {
    client: kube::Client,
    at_start: OnceCell<Option<String>>,
    granted_later: OnceCell<String>,
}

impl ClusterId {
    pub fn new(client: kube::Client) -> Self {
        Self { client, at_start: OnceCell::new(), granted_later: OnceCell::new() }
    }

    /// None while we may not read it, as under upstream's role.
    pub async fn get(&self) -> Result<Option<String>, KubeError> {
        let read = || async {
            let id = self.read().await?;
            if id.is_none() {
                info!(
                    "the role can't get the kube-system namespace, so load balancers are marked with the Service's UID alone"
                );
            }
            Ok(id)
        };
        let at_start = self.at_start.get_or_try_init(read).await?;
        Ok(at_start.as_ref().or(self.granted_later.get()).cloned())
    }

    /// Calls `granted` if the role comes to allow what it has forbidden.
    pub async fn watch(&self, granted: impl Fn()) -> Infallible {
        loop {
            tokio::time::sleep(RETRY_PERIOD).await;
            if self.at_start.get() == Some(&None)
                && !self.granted_later.initialized()
                && let Ok(Some(id)) = self.read().await
                && self.granted_later.set(id).is_ok()
            {
                info!("the role can now get the kube-system namespace");
                granted();
            }
        }
    }

    async fn read(&self) -> Result<Option<String>, KubeError> {
        let namespace = Api::<Namespace>::all(self.client.clone()).get("kube-system").await;
        let namespace = unless_forbidden(namespace, || "read the kube-system namespace".into())?;
        Ok(namespace.and_then(|it| it.metadata.uid))
    }
}
