//! What the client needs to reach a cloud. Files are already read, and fallbacks applied.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use derive_more::Display;
use secrecy::{SecretSlice, SecretString};
use url::Url;

#[derive(Debug, Clone)]
pub struct Config {
    /// Keystone, with or without `/v3`.
    pub auth_url: Url,
    pub login: Login,
    /// With none, the catalog must leave no choice at the first login.
    pub region: Option<String>,
    pub interface: Interface,
    /// Used in place of the catalog's endpoints.
    pub endpoint_overrides: BTreeMap<Service, Url>,
    pub tls: Tls,
    /// The deadline of each request.
    pub request_timeout: Duration,
    /// Services that are left out get [`Limit::default`].
    pub limits: BTreeMap<Service, Limit>,
}

impl Config {
    /// The same login, for the endpoints that the catalog has in `region`.
    #[must_use]
    pub fn in_region(&self, region: &str) -> Self {
        let mut config = Self { region: Some(region.to_owned()), ..self.clone() };
        // An override would have one region's Nova answer for another's servers.
        config.endpoint_overrides.retain(|service, _| *service == Service::Identity);
        config
    }
}

#[derive(Debug, Clone)]
pub enum Login {
    Password { user: Named, password: SecretString, scope: Scope },
    Token { token: SecretString, scope: Scope },
    ApplicationCredential { credential: ApplicationCredential, secret: SecretString },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ApplicationCredential {
    Id(String),
    Name { name: String, user: Named },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    /// The user's default project, or the scope that a token already has.
    Default,
    Project(Named),
    Trust(String),
}

/// A user or a project. Names are unique only within a domain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Named {
    Id(String),
    Name { name: String, domain: Domain },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Domain {
    Id(String),
    Name(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Interface {
    #[default]
    Public,
    Internal,
    Admin,
}

#[derive(Debug, Clone, Default)]
pub struct Tls {
    pub trust: Trust,
    pub client_certificate: Option<ClientCertificate>,
}

/// Which servers to believe.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Trust {
    #[default]
    SystemRoots,
    /// PEM certificates, in place of the system's roots.
    Only(Vec<u8>),
    Anyone,
}

#[derive(Debug, Clone)]
pub struct ClientCertificate {
    pub chain_pem: Vec<u8>,
    pub key_pem: SecretSlice<u8>,
}

/// The most that we ask of one service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    pub concurrency: NonZeroU32,
    pub requests_per_second: NonZeroU32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub enum Service {
    #[display("Keystone")]
    Identity,
    #[display("Nova")]
    Compute,
    #[display("Neutron")]
    Network,
    #[display("Octavia")]
    LoadBalancer,
    #[display("Barbican")]
    KeyManager,
    #[display("Cinder")]
    BlockStorage,
}

impl Service {
    pub const ALL: [Self; 6] = {
        use Service::*;
        [Identity, Compute, Network, LoadBalancer, KeyManager, BlockStorage]
    };

    /// Its name in the catalog and in access rules.
    pub fn catalog_type(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Compute => "compute",
            Self::Network => "network",
            Self::LoadBalancer => "load-balancer",
            Self::KeyManager => "key-manager",
            Self::BlockStorage => "block-storage",
        }
    }

    /// Whether `name` is its name in a catalog, or one that older clouds use.
    pub(crate) fn is_catalog_type(self, name: &str) -> bool {
        name == self.catalog_type()
            || (self == Self::BlockStorage && matches!(name, "volumev3" | "block-store" | "volume"))
    }
}

impl Default for Limit {
    fn default() -> Self {
        const CONCURRENCY: NonZeroU32 = NonZeroU32::new(10).unwrap();
        const REQUESTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(100).unwrap();
        Self { concurrency: CONCURRENCY, requests_per_second: REQUESTS_PER_SECOND }
    }
}
