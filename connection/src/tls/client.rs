//! Which servers a client believes.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::SingleCertAndKey,
};

use super::{Identity, Purpose, Roots, provider, signature};

#[derive(Debug)]
pub enum ServerVerifier {
    Anyone,
    Roots(Roots),
    /// Read at each handshake, so that a CA can be replaced. While the file can't be read, the
    /// last roots stay.
    File {
        path: PathBuf,
        last: Mutex<Roots>,
    },
}

pub fn client_config(
    trust: ServerVerifier,
    identity: Option<&Identity>,
) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    Ok(match identity.map(Identity::certified_key) {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    })
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify =
            |roots: &Roots| roots.verify(certificate, intermediates, Purpose::Server(name), now);
        match self {
            Self::Anyone => {}
            Self::Roots(roots) => verify(roots)?,
            Self::File { path, last } => {
                let mut roots = last.lock();
                match std::fs::read(path).ok().and_then(|pem| Roots::from_pem(&pem)) {
                    Some(current) => *roots = current,
                    None => tracing::warn!("can't read {}; its last CAs stay", path.display()),
                }
                verify(&roots)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature::supported_schemes()
    }
}
