//! Barbican.

use std::{fmt, str::FromStr};

use serde::de::IgnoredAny;

use crate::{BarbicanId, Cloud, ErrorKind, Result, config::Service, transport::Api};

#[derive(Clone)]
pub struct Barbican(Api);

/// What the URL of a certificate points at. Only the ID is used: the URL's host is never contacted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Certificate {
    Container(BarbicanId),
    Secret(BarbicanId),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected a Barbican URL that ends in containers/<ID> or secrets/<ID>")]
pub struct InvalidCertificateUrl;

impl FromStr for Certificate {
    type Err = InvalidCertificateUrl;

    fn from_str(url: &str) -> Result<Self, InvalidCertificateUrl> {
        let mut segments = url.rsplit('/');
        match (segments.next().and_then(|id| id.parse().ok()), segments.next()) {
            (Some(id), Some("containers")) => Ok(Self::Container(id)),
            (Some(id), Some("secrets")) => Ok(Self::Secret(id)),
            _ => Err(InvalidCertificateUrl),
        }
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Container(id) => write!(f, "container {id}"),
            Self::Secret(id) => write!(f, "secret {id}"),
        }
    }
}

impl Cloud {
    /// None if the catalog has no Barbican.
    pub async fn key_manager(&self) -> Result<Option<Barbican>> {
        Ok(self
            .endpoint(Service::KeyManager)
            .await?
            .map(|_| Barbican(self.api(Service::KeyManager))))
    }
}

impl Barbican {
    /// Reads only the metadata, never the key.
    pub async fn exists(&self, certificate: &Certificate) -> Result<bool> {
        let request = match certificate {
            Certificate::Container(id) => self.0.get("container_get", &["containers", id.as_str()]),
            Certificate::Secret(id) => self.0.get("secret_get", &["secrets", id.as_str()]),
        };
        match request.read::<IgnoredAny>().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            result => result.map(|_| true),
        }
    }
}
