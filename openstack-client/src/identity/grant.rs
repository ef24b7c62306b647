//! What one login gives: a token, its project and a catalog, behind an `openstack` session.

use std::time::Duration;

use async_trait::async_trait;
use openstack::{
    EndpointFilters,
    auth::AuthType,
    session::{ServiceType, Session},
};
use reqwest::{Client, RequestBuilder, header::HeaderValue};
use tokio::time::Instant;
use url::Url;

use super::{
    AccessRules,
    catalog::{Catalog, interface},
    credential::CredentialInfo,
};
use crate::{
    Error, ProjectId, Result,
    config::{Config, Service},
};

/// A catalog that lacks a service, or whose endpoint fails, is believed for this long.
pub(super) const CATALOG_RECHECK: Duration = Duration::from_secs(15);
/// The least time that a token is used, so that one with a fixed, near expiry doesn't cause a login
/// for every request.
const SHORTEST_USE: Duration = Duration::from_secs(1);

pub(crate) struct IssuedToken {
    session: Session,
    token: HeaderValue,
    project: ProjectId,
    access_rules: AccessRules,
    obtained: Instant,
    lifetime: Duration,
    pub(super) credential: CredentialInfo,
}

/// Our `AuthType`: one token and the catalog that came with it.
#[derive(Debug)]
pub(super) struct TokenAuth {
    /// Marked as sensitive, which hides it from `Debug`.
    pub token: HeaderValue,
    pub catalog: Catalog,
}

/// A service as the `openstack` crate looks it up in the catalog.
struct CatalogService(Service);

impl IssuedToken {
    pub(super) async fn new(
        http: Client,
        config: &Config,
        issued: TokenAuth,
        project: ProjectId,
        access_rules: AccessRules,
        lifetime: Duration,
        credential: CredentialInfo,
    ) -> Result<Self> {
        let token = issued.token.clone();
        let mut session = Session::new_with_client(http, issued)
            .await
            .map_err(|error| Error::malformed(Service::Identity, &error.to_string()))?;
        session.set_endpoint_interface(interface(config.interface));
        session.endpoint_filters_mut().region.clone_from(&config.region);
        session.set_endpoint_override(CatalogService(Service::Identity), config.auth_url.clone());
        for (service, url) in &config.endpoint_overrides {
            session.set_endpoint_override(CatalogService(*service), url.clone());
        }
        let lifetime = lifetime.max(SHORTEST_USE);
        Ok(Self {
            session,
            token,
            project,
            access_rules,
            obtained: Instant::now(),
            lifetime,
            credential,
        })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn token(&self) -> &HeaderValue {
        &self.token
    }

    pub fn project(&self) -> &ProjectId {
        &self.project
    }

    pub fn access_rules(&self) -> &AccessRules {
        &self.access_rules
    }

    /// Whether the catalog is too new to be worth reading again.
    pub fn is_recent(&self) -> bool {
        self.age() < CATALOG_RECHECK
    }

    pub(super) async fn endpoint(&self, service: Service) -> Result<Option<Url>> {
        match self.session.get_endpoint(CatalogService(service), [""; 0]).await {
            Ok(url) => Ok(Some(url)),
            Err(error) if error.kind() == openstack::ErrorKind::EndpointNotFound => Ok(None),
            Err(error) => Err(Error::malformed(Service::Identity, &error.to_string())),
        }
    }

    fn age(&self) -> Duration {
        self.obtained.elapsed()
    }

    /// Whether the last quarter of the token's life has begun.
    pub(super) fn needs_renewal(&self) -> bool {
        self.age() >= self.lifetime / 4 * 3
    }

    pub(super) fn has_expired(&self) -> bool {
        self.age() >= self.lifetime
    }
}

impl ServiceType for CatalogService {
    fn catalog_type(&self) -> &'static str {
        self.0.catalog_type()
    }

    /// Discovery would replace the catalog's URL with the service's link to itself, which behind
    /// a proxy is often one that we can't reach.
    fn version_discovery_supported(&self) -> bool {
        false
    }
}

#[async_trait]
impl AuthType for TokenAuth {
    async fn authenticate(
        &self,
        _: &Client,
        request: RequestBuilder,
    ) -> openstack::Result<RequestBuilder> {
        Ok(request.header(crate::transport::AUTH_TOKEN, &self.token))
    }

    async fn get_endpoint(
        &self,
        _: &Client,
        service_type: &str,
        filters: &EndpointFilters,
    ) -> openstack::Result<Url> {
        use openstack::{Error, ErrorKind};
        let region = &filters.region;
        let endpoint = (self.catalog.endpoints(service_type))
            .filter(|endpoint| filters.interfaces.iter().any(|one| *one == endpoint.interface))
            .find(|endpoint| region.as_ref().is_none_or(|region| endpoint.is_in(region)))
            .ok_or_else(|| Error::new(ErrorKind::EndpointNotFound, service_type))?;
        Url::parse(endpoint.url.trim()).map_err(|error| {
            let problem = format!("the catalog's URL for {service_type} is invalid: {error}");
            Error::new(ErrorKind::InvalidResponse, problem)
        })
    }

    /// A session lasts as long as its token; the next login makes a new one.
    async fn refresh(&self, _: &Client) -> openstack::Result<()> {
        Ok(())
    }
}
