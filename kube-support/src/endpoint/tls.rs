//! The endpoint's TLS settings.

use std::sync::Arc;

use connection::tls::{
    provider, supported_schemes, verify_tls12_signature, verify_tls13_signature,
};
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    SupportedCipherSuite,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
    server::{
        NoServerSessionStorage,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    version::{TLS12, TLS13},
};
use tokio_rustls::TlsAcceptor;

use super::certificate;
use crate::flags::{EndpointFlags, TlsVersion};

pub fn acceptor(flags: &EndpointFlags) -> anyhow::Result<TlsAcceptor> {
    let mut provider = provider();
    provider.cipher_suites.retain(|suite| is_allowed(suite, &flags.tls_cipher_suites));
    let has_tls12 = provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
    let versions: &[_] = match flags.tls_min_version {
        TlsVersion::Tls12 if has_tls12 => &[&TLS13, &TLS12],
        _ => &[&TLS13],
    };
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(Arc::new(ProofOfKey))
        .with_cert_resolver(certificate::resolver(flags)?);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// As in Go, the list doesn't apply to TLS 1.3, and ChaCha20's names may leave out the hash.
fn is_allowed(suite: &SupportedCipherSuite, names: &[String]) -> bool {
    let ours = suite.suite().as_str().unwrap_or_default();
    let named = |name: &String| ours == name || ours.strip_suffix("_SHA256") == Some(name);
    suite.tls13().is_some() || names.is_empty() || names.iter().any(named)
}

/// Asks for a certificate and checks only that the caller holds its key. Whether it is trusted is
/// decided per request, in [`super::access`], so that a probe never depends on the client CA.
#[derive(Debug)]
struct ProofOfKey;

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cipher_suites_go_by_the_names_that_go_uses() {
        let names = [
            "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
            "TLS_RSA_WITH_AES_128_CBC_SHA",
        ];
        let offered: Vec<_> = provider()
            .cipher_suites
            .iter()
            .filter(|suite| is_allowed(suite, &names.map(String::from)))
            .filter_map(|suite| suite.suite().as_str())
            .collect();
        assert_eq!(
            offered,
            [
                "TLS13_AES_256_GCM_SHA384",
                "TLS13_AES_128_GCM_SHA256",
                "TLS13_CHACHA20_POLY1305_SHA256",
                "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
                "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
            ]
        );
    }
}
