//! What a login says of its credential: whether it may write, and when it expires.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Cloud, Result, config::Service};

pub(super) struct CredentialInfo {
    pub is_read_only: bool,
    pub expiry: Expiry,
}

pub(super) enum Expiry {
    Stated(Option<String>),
    /// The token has the credential's ID. Its expiry needs another request.
    OfApplicationCredential {
        user: String,
        id: String,
    },
}

impl Cloud {
    /// Whether the credential's only role is `reader`. Any other role may be one that writes.
    pub async fn is_read_only(&self) -> Result<bool> {
        Ok(self.identity().grant(self.transport()).await?.credential.is_read_only)
    }

    /// When the password, token or application credential stops working. `None` is never, or that
    /// access rules keep the answer from us.
    pub async fn credential_expiry(&self) -> Result<Option<Timestamp>> {
        #[derive(Deserialize)]
        struct ApplicationCredential {
            expires_at: Option<String>,
        }

        let grant = self.identity().grant(self.transport()).await?;
        let text = match &grant.credential.expiry {
            Expiry::Stated(text) => text.clone(),
            Expiry::OfApplicationCredential { .. } if grant.access_rules().exist() => None,
            Expiry::OfApplicationCredential { user, id } => {
                let path = ["users", user, "application_credentials", id];
                let request = self.api(Service::Identity).get("application_credential_get", &path);
                request.fetch::<ApplicationCredential>("application_credential").await?.expires_at
            }
        };
        // Keystone's times are in UTC, and only some of them say so.
        Ok(text.and_then(|text| format!("{}Z", text.trim_end_matches('Z')).parse().ok()))
    }
}
