//! The entry point: one project in one region.

use std::{collections::BTreeSet, fmt, sync::Arc};

use tokio::sync::OnceCell;
use url::Url;

use crate::{
    Options, ProjectId, Result,
    config::{Config, Service},
    identity::{IssuedToken, Keystone},
    transport::{SetupError, Transport},
    version::ApiVersion,
};

/// A connection to OpenStack. Clones share the token, the connections and the limits.
#[derive(Clone)]
pub struct Cloud(Arc<Shared>);

struct Shared {
    transport: Transport,
    identity: Keystone,
    region: Option<String>,
    features: CachedFeatures,
}

/// What only an upgrade of the cloud changes, and is therefore asked once.
#[derive(Default)]
pub(crate) struct CachedFeatures {
    pub neutron_extensions: OnceCell<BTreeSet<String>>,
    pub octavia_version: OnceCell<ApiVersion>,
    pub octavia_providers: OnceCell<Vec<String>>,
}

impl Cloud {
    /// Sends nothing: the first request logs in.
    pub fn new(config: Config, options: Options) -> Result<Self, SetupError> {
        let transport = Transport::new(&config, options)?;
        let region = config.region.clone();
        Ok(Self(Arc::new(Shared {
            transport,
            region,
            identity: Keystone::new(config),
            features: CachedFeatures::default(),
        })))
    }

    /// The project that the credential is for.
    pub async fn project(&self) -> Result<ProjectId> {
        Ok(self.identity().grant(self.transport()).await?.project().clone())
    }

    /// The configured region.
    pub fn region(&self) -> Option<&str> {
        self.0.region.as_deref()
    }

    /// The configured region, or once logged in, the catalog's only one.
    pub fn region_in_use(&self) -> Option<&str> {
        self.identity().region()
    }

    /// Where `service` is, or `None` if a recent catalog doesn't list it.
    pub async fn endpoint(&self, service: Service) -> Result<Option<Url>> {
        Ok(self.identity().token_and_endpoint(self.transport(), service).await?.1)
    }

    /// Fails if a recent catalog doesn't list `service`.
    pub async fn require(&self, service: Service) -> Result<()> {
        let endpoint = self.endpoint(service).await?;
        endpoint.map(drop).ok_or_else(|| self.identity().not_in_catalog(service))
    }

    /// Logs in again, at a bounded rate, in case the catalog has a new address for a failing
    /// service. No request waits for that, and `grant` stays in use if it fails.
    pub(crate) fn reread_catalog(&self, failing: Service, grant: Arc<IssuedToken>) {
        if !self.identity().should_reread_catalog(failing, &grant) {
            return;
        }
        let cloud = self.clone();
        tokio::spawn(async move {
            if let Err(error) = cloud.identity().replace(cloud.transport(), Some(&grant)).await {
                tracing::debug!("can't look up whether {failing} has moved: {error}");
            }
        });
    }

    pub(crate) fn features(&self) -> &CachedFeatures {
        &self.0.features
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.0.transport
    }

    pub(crate) fn identity(&self) -> &Keystone {
        &self.0.identity
    }
}

impl fmt::Debug for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cloud").field("region", &self.0.region).finish_non_exhaustive()
    }
}
