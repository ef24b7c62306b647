//! A certificate chain and its key.

use std::sync::Arc;

use rustls::{
    SignatureAlgorithm,
    crypto::aws_lc_rs::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::signature::public_key;

/// The key is known to belong to the chain's first certificate.
#[derive(Debug)]
pub struct Identity {
    certified: Arc<CertifiedKey>,
    key: PrivateKeyDer<'static>,
}

/// A parser's own message could quote the key, so none is passed on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum IdentityError {
    #[error("no chain of PEM certificates was found")]
    NoChain,
    #[error("no unencrypted PEM private key was found")]
    NoKey,
    #[error("the key is not RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")]
    UnsupportedKey,
    #[error("the key does not belong to the first certificate")]
    Mismatch,
}

impl Identity {
    /// Blocks of other kinds are skipped, so both may be the same file.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, IdentityError> {
        use IdentityError::*;
        use SignatureAlgorithm::{ECDSA, ED25519, RSA};

        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().or(Err(NoChain))?;
        let certified_key = public_key(chain.first().ok_or(NoChain)?).or(Err(NoChain))?;
        let labelled = PrivateKeyDer::from_pem_slice(key).or(Err(NoKey))?;
        // Go tells a key's encoding by its content, so files with the wrong label are in use.
        let key = PrivateKeyDer::try_from(labelled.secret_der()).or(Err(NoKey))?.clone_key();
        let signer = any_supported_type(&key).or(Err(UnsupportedKey))?;
        if !matches!(signer.algorithm(), RSA | ECDSA | ED25519) {
            return Err(UnsupportedKey);
        }
        // rustls's own comparison refuses X.509 version 1, which `openssl x509 -req` makes.
        if signer.public_key() != Some(certified_key) {
            return Err(Mismatch);
        }
        Ok(Self { certified: Arc::new(CertifiedKey::new(chain, signer)), key })
    }

    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.certified.cert
    }

    pub fn key(&self) -> &PrivateKeyDer<'static> {
        &self.key
    }

    pub fn certified_key(&self) -> Arc<CertifiedKey> {
        self.certified.clone()
    }
}
