//! Which servers we believe, and how we identify ourselves to them.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use secrecy::ExposeSecret;

use crate::config::{Tls, Trust};

/// Settings that no connection can be made with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    #[error("[Global] ca-file holds no usable PEM certificate")]
    NoCertificateAuthority,
    #[error("[Global] cert-file holds no PEM certificate")]
    NoClientCertificate,
    #[error("[Global] key-file holds no unencrypted PEM private key")]
    NoClientKey,
    #[error("[Global] cert-file and key-file are not a usable pair: {0}")]
    UnusableKeyPair(String),
    #[error("can't set up the HTTP client: {0}; check --user-agent and the proxy variables")]
    Client(String),
}

#[derive(Debug)]
struct Verifier {
    /// `None` believes anyone.
    trusted: Option<Trusted>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Trusted {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

pub(super) fn client_config(tls: &Tls) -> Result<ClientConfig, SetupError> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube links")]
    let provider = Arc::new(crypto::ring::default_provider());
    let trusted = match &tls.trust {
        Trust::Anyone => None,
        // This honours SSL_CERT_FILE and SSL_CERT_DIR. Having none is fine for plain HTTP.
        Trust::SystemRoots => Some(Trusted::new(rustls_native_certs::load_native_certs().certs)),
        Trust::Only(pem) => match Trusted::new(certificates(pem)) {
            trusted if trusted.roots.is_empty() => return Err(SetupError::NoCertificateAuthority),
            trusted => Some(trusted),
        },
    };
    let verifier = Verifier { trusted, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| SetupError::Client(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let Some(client) = &tls.client_certificate else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(&client.chain_pem);
    if chain.is_empty() {
        return Err(SetupError::NoClientCertificate);
    }
    // The parser's own error may quote the key.
    let key = PrivateKeyDer::from_pem_slice(client.key_pem.expose_secret())
        .map_err(|_| SetupError::NoClientKey)?;
    builder
        .with_client_auth_cert(chain, key)
        .map_err(|error| SetupError::UnusableKeyPair(error.to_string()))
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

impl Trusted {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self { roots, certificates }
    }
}

fn check_dates(certificate: &CertificateDer<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|_| CertificateError::BadEncoding)?;
    match i64::try_from(now.as_secs()).unwrap_or(i64::MAX) {
        now if now < parsed.validity().not_before.timestamp() => Err(CertificateError::NotValidYet),
        now if now > parsed.validity().not_after.timestamp() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        if trusted.certificates.iter().any(|known| known == certificate) {
            // A certificate that is itself trusted needs no chain. Building one would fail for
            // the self-signed ones that `openssl req -x509` makes, which are marked as CAs.
            check_dates(certificate, now)?;
        } else {
            let (roots, algorithms) = (&trusted.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
