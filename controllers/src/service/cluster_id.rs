//! The UID of the kube-system namespace, which tells clusters of one name apart.

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use tokio::sync::OnceCell;
use tracing::info;

use crate::{cluster::Uid, runtime::KubeError};

pub struct ClusterId {
    client: kube::Client,
    known: OnceCell<Option<Uid>>,
}

impl ClusterId {
    pub fn new(client: kube::Client) -> Self {
        Self { client, known: OnceCell::new() }
    }

    /// None if we may not read it, as under upstream's role.
    pub async fn get(&self) -> Result<Option<Uid>, KubeError> {
        let read = || async {
            let namespace = Api::<Namespace>::all(self.client.clone()).get("kube-system").await;
            match namespace.map_err(|error| KubeError::new("read the kube-system namespace", error))
            {
                Ok(namespace) => Ok(namespace.metadata.uid.as_deref().map(Uid::from)),
                Err(error) if error.code() == Some(403) => {
                    info!(
                        "the role can't get the kube-system namespace, so load balancers are marked with the Service's UID alone"
                    );
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        };
        self.known.get_or_try_init(read).await.cloned()
    }
}
