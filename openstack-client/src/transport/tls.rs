//! Which servers we believe, and how we identify ourselves to them.

use connection::tls::{self, Identity, IdentityError, Roots};
use rustls::ClientConfig;
use secrecy::ExposeSecret;

use crate::config::{Tls, Trust};

/// Settings that no connection can be made with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    #[error("[Global] ca-file holds no usable PEM certificate")]
    NoCertificateAuthority,
    #[error("[Global] cert-file and key-file are not a usable pair: {0}")]
    UnusableKeyPair(IdentityError),
    #[error("can't set up the HTTP client: {0}; check --user-agent and the proxy variables")]
    Client(String),
}

pub(super) fn client_config(settings: &Tls) -> Result<ClientConfig, SetupError> {
    let trust = match &settings.trust {
        Trust::Anyone => tls::ServerVerifier::Anyone,
        Trust::SystemRoots => tls::ServerVerifier::Roots(Roots::of_system()),
        Trust::Only(pem) => tls::ServerVerifier::Roots(
            Roots::from_pem(pem).ok_or(SetupError::NoCertificateAuthority)?,
        ),
    };
    let identity = (settings.client_certificate.as_ref())
        .map(|client| Identity::from_pem(&client.chain_pem, client.key_pem.expose_secret()))
        .transpose()
        .map_err(SetupError::UnusableKeyPair)?;
    tls::client_config(trust, identity.as_ref())
        .map_err(|error| SetupError::Client(error.to_string()))
}
