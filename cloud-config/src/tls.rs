//! Reads and checks the certificates that `[Global]` names.

use std::path::PathBuf;

use connection::tls::{Identity, IdentityError};
use openstack_client::config::{ClientCertificate, Tls, Trust};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::{files::Files, keys, schema::Key, table::Table};

pub fn read(global: &Table, files: &mut Files) -> Tls {
    let roots = certificates(global, &keys::CA_FILE, files).map(Trust::Only);
    let trust = if is_insecure(global) { Trust::Anyone } else { roots.unwrap_or_default() };
    Tls { trust, client_certificate: client_certificate(global, files) }
}

/// Only exactly `true` counts, as upstream has it. Accepting `True` would turn certificate checks
/// off for a cluster that migrates from upstream.
fn is_insecure(global: &Table) -> bool {
    let key = &keys::TLS_INSECURE;
    let text = global.value(key);
    if text == "true" {
        global.warn(key, "certificates are not checked, so anyone on the path can read the login");
    } else if !text.eq_ignore_ascii_case("false") {
        global.warn(key, "certificates are still checked; only exactly true turns that off");
    }
    text == "true"
}

fn certificates(global: &Table, key: &Key<PathBuf>, files: &mut Files) -> Option<Vec<u8>> {
    let path = global.get(key)?;
    let pem = files.pem(&path, global.origin(key))?;
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if !chain.is_empty() => return Some(pem),
        Ok(_) => global.error(key, format_args!("{path:?} holds no PEM certificate")),
        Err(_) => global.error(key, format_args!("{path:?} holds a damaged PEM block")),
    }
    None
}

fn client_certificate(global: &Table, files: &mut Files) -> Option<ClientCertificate> {
    let separate = global.has(&keys::KEY_FILE.0);
    if separate && !global.has(&keys::CERT_FILE.0) {
        global.warn(&keys::KEY_FILE, "ignored without cert-file");
        return None;
    }
    let certificates = certificates(global, &keys::CERT_FILE, files);
    let source = if separate { &keys::KEY_FILE } else { &keys::CERT_FILE };
    let path = global.get(source)?;
    let key_pem = files.pem(&path, global.origin(source))?;
    if PrivateKeyDer::from_pem_slice(&key_pem).is_err() {
        if separate {
            global.error(source, format_args!("{path:?} holds no unencrypted PEM private key"));
        } else {
            global.warn(source, "ignored without key-file");
        }
        return None;
    }
    let chain_pem = certificates?;
    match Identity::from_pem(&chain_pem, &key_pem) {
        Ok(_) => return Some(ClientCertificate { chain_pem, key_pem: key_pem.into() }),
        Err(IdentityError::Mismatch) => {
            global.error(source, "the key does not belong to the first certificate of cert-file");
        }
        Err(error) => global.error(source, format_args!("the key pair can't be used: {error}")),
    }
    None
}
