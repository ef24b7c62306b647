//! A certificate chain and its key: from PEM, checked, to the PKCS#12 bundle that Octavia reads.

use std::{fmt, sync::Arc};

use connection::tls::{Identity, IdentityError};
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::SecretSlice;

use crate::naming::{fingerprint_prefix, short_digest};

/// Far above any real chain. Barbican's own limit is usually lower, and it says so.
const MAX_PEM_BYTES: usize = 64 * 1024;

/// A parser's own message could quote the key, so none is passed on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyPairError {
    #[error("tls.crt or tls.key is larger than 64 KiB")]
    TooLarge,
    #[error("tls.crt isn't a chain of X.509 certificates in PEM")]
    Chain,
    #[error(
        "tls.key isn't an unencrypted PEM key of RSA (2048 to 8192 bits), P-256, P-384, P-521 or \
         Ed25519"
    )]
    Key,
    #[error("tls.key doesn't belong to the first certificate in tls.crt")]
    Mismatch,
}

#[derive(Clone)]
pub struct KeyPair {
    /// A hash of the Secret's name and the certificate chain, never of the key. It goes into the
    /// Barbican secret's name.
    pub fingerprint: String,
    pub bundle: Arc<SecretSlice<u8>>,
}

impl KeyPair {
    pub fn from_pem(name: &str, chain: &[u8], key: &[u8]) -> Result<Self, KeyPairError> {
        if chain.len().max(key.len()) > MAX_PEM_BYTES {
            return Err(KeyPairError::TooLarge);
        }
        let identity = Identity::from_pem(chain, key).map_err(|error| match error {
            IdentityError::NoChain => KeyPairError::Chain,
            IdentityError::NoKey | IdentityError::UnsupportedKey => KeyPairError::Key,
            IdentityError::Mismatch => KeyPairError::Mismatch,
        })?;
        let chain = identity.chain();
        let algorithm =
            chain.first().and_then(|leaf| key_algorithm(leaf)).ok_or(KeyPairError::Chain)?;
        let digest = short_digest::<5>(chain.iter().map(AsRef::as_ref));
        Ok(Self {
            fingerprint: fingerprint_prefix(name) + &digest,
            bundle: Arc::new(bundle(chain, &pkcs8(identity.key(), &algorithm))?.into()),
        })
    }
}

/// The DER of the AlgorithmIdentifier of a certificate's public key.
fn key_algorithm(certificate: &[u8]) -> Option<Vec<u8>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let fields = yasna::parse_der(parsed.public_key().raw, |reader| {
        reader.read_sequence(|fields| Ok((fields.next().read_der()?, fields.next().read_der()?)))
    });
    fields.ok().map(|(algorithm, _key)| algorithm)
}

/// A bundle takes only PKCS#8, and cert-manager writes the older forms by default.
fn pkcs8(key: &PrivateKeyDer, algorithm: &[u8]) -> Vec<u8> {
    if matches!(key, PrivateKeyDer::Pkcs8(_)) {
        return key.secret_der().to_vec();
    }
    yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            fields.next().write_u8(0);
            fields.next().write_der(algorithm);
            fields.next().write_bytes(key.secret_der());
        });
    })
}

fn bundle(chain: &[CertificateDer], pkcs8: &[u8]) -> Result<Vec<u8>, KeyPairError> {
    let chain = chain.iter().map(|der| Certificate::from_der(der));
    let chain: Vec<_> = chain.collect::<Result<_, _>>().or(Err(KeyPairError::Chain))?;
    let key = PrivateKey::from_der(pkcs8).or(Err(KeyPairError::Key))?;
    let mut store = KeyStore::new();
    store.add_entry("tls", KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new("tls", key, chain)));
    // Octavia reads only bundles without a password, so stretching one would protect nothing.
    store.writer("").encryption_iterations(1).mac_iterations(1).write().or(Err(KeyPairError::Chain))
}

impl PartialEq for KeyPair {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyPair({})", self.fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use p12_keystore::Pkcs12ImportPolicy;
    use rustls::pki_types::pem::PemObject;
    use secrecy::ExposeSecret;

    use super::*;

    fn pems() -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["web.example".to_owned()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    }

    fn read(secret: &str, chain: &str, key: &str) -> Result<KeyPair, KeyPairError> {
        KeyPair::from_pem(secret, chain.as_bytes(), key.as_bytes())
    }

    #[test]
    fn the_bundle_has_the_key_and_the_whole_chain() {
        let ((leaf, key), (issuer, _)) = (pems(), pems());
        let pair = read("web", &format!("{leaf}{issuer}"), &key).unwrap();
        let archive = p12_keystore::Pkcs12Archive::from_pkcs12(pair.bundle.expose_secret(), "");
        assert_eq!(archive.unwrap().certs.len(), 2);
        let store =
            KeyStore::from_pkcs12(pair.bundle.expose_secret(), "", Pkcs12ImportPolicy::Strict);
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        assert_eq!(store.unwrap().private_key_chain().unwrap().1.key().as_der(), key.secret_der());
    }

    #[test]
    fn a_key_may_be_on_any_curve_that_go_takes() {
        use rcgen::{PKCS_ECDSA_P384_SHA384, PKCS_ECDSA_P521_SHA512, PKCS_ED25519};
        for algorithm in [&PKCS_ECDSA_P384_SHA384, &PKCS_ECDSA_P521_SHA512, &PKCS_ED25519] {
            let key = rcgen::KeyPair::generate_for(algorithm).unwrap();
            let chain = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
            let pair = read("web", &chain, &key.serialize_pem()).unwrap();
            let store =
                KeyStore::from_pkcs12(pair.bundle.expose_secret(), "", Pkcs12ImportPolicy::Strict);
            assert_eq!(
                store.unwrap().private_key_chain().unwrap().1.key().as_der(),
                key.serialize_der()
            );
        }
    }

    #[test]
    fn the_fingerprint_tells_secrets_and_their_issues_apart() {
        let ((chain, key), (renewed, new_key)) = (pems(), pems());
        let first = read("web", &chain, &key).unwrap();
        assert_eq!(read("web", &format!("# again\n{chain}"), &key), Ok(first.clone()));
        assert_ne!(read("shop", &chain, &key), Ok(first.clone()));
        let second = read("web", &renewed, &new_key).unwrap();
        assert_ne!(second, first);
        // Stored names depend on this.
        assert!([first, second].iter().all(|it| it.fingerprint.starts_with("4b5e57")));
    }

    #[test]
    fn each_fault_is_named() {
        let ((chain, key), (_, other_key)) = (pems(), pems());
        assert_eq!(read("web", &chain, &other_key), Err(KeyPairError::Mismatch));
        assert_eq!(read("web", "", &key), Err(KeyPairError::Chain));
        assert_eq!(
            read("web", &key.replace("PRIVATE KEY", "CERTIFICATE"), &key),
            Err(KeyPairError::Chain)
        );
        assert_eq!(read("web", &chain, &chain), Err(KeyPairError::Key));
        assert_eq!(read("web", &chain.repeat(500), &key), Err(KeyPairError::TooLarge));
    }
}
