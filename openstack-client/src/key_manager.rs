//! Barbican.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use derive_more::Display;
use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{BarbicanId, Cloud, ErrorKind, Result, config::Service, request::Api};

/// Barbican's default is ten.
const PAGE_SIZE: usize = 100;

#[derive(Clone)]
pub struct Barbican(Api);

/// A secret's metadata.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredSecret {
    pub id: BarbicanId,
    pub name: String,
    /// What a listener refers to it by.
    pub url: String,
}

/// What the URL of a certificate points at. Only the ID is used: the URL's host is never contacted.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Certificate {
    #[display("container {_0}")]
    Container(BarbicanId),
    #[display("secret {_0}")]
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

impl Cloud {
    /// None if the catalog has no Barbican.
    pub async fn barbican_if_listed(&self) -> Result<Option<Barbican>> {
        Ok(self.endpoint(Service::KeyManager).await?.map(|_| self.barbican()))
    }

    /// Its requests fail if the catalog has no Barbican.
    pub fn barbican(&self) -> Barbican {
        Barbican(self.api(Service::KeyManager))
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

    /// Those of the project whose names start with `prefix`, oldest first.
    pub async fn secrets_named(&self, prefix: &str) -> Result<Vec<StoredSecret>> {
        #[derive(Deserialize)]
        struct Listed {
            name: Option<String>,
            secret_ref: String,
        }

        // Barbican matches with SQL's LIKE, in which `_` is a wildcard too.
        let request = self.0.get("secret_list", &["secrets"]).query("name", format!("{prefix}%"));
        let listed: Vec<Listed> = request.query("limit", PAGE_SIZE).list("secrets").await?;
        let stored = listed.into_iter().filter_map(|Listed { name, secret_ref: url }| {
            let Ok(Certificate::Secret(id)) = url.parse() else { return None };
            Some(StoredSecret { id, name: name.filter(|name| name.starts_with(prefix))?, url })
        });
        Ok(stored.collect())
    }

    pub async fn store(&self, name: &str, payload: &SecretSlice<u8>) -> Result<()> {
        let payload = BASE64_STANDARD.encode(payload.expose_secret());
        let secret = json!({
            "name": name,
            "secret_type": "opaque",
            "payload": payload,
            "payload_content_type": "application/octet-stream",
            "payload_content_encoding": "base64",
        });
        self.0
            .post("secret_create", &["secrets"])
            .json(&secret)
            .redacting(payload.into())
            .send()
            .await
    }

    pub async fn delete_secret(&self, id: &BarbicanId) -> Result<()> {
        self.0.delete("secret_delete", &["secrets", id.as_str()]).remove().await
    }
}
