//! The certificate that the endpoint serves.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use connection::tls::Identity;
use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::flags::EndpointFlags;

const REREAD_AFTER: Duration = Duration::from_secs(2);

pub fn resolver(flags: &EndpointFlags) -> anyhow::Result<Arc<dyn ResolvesServerCert>> {
    if let Some((chain, key)) = flags.tls_cert_file.clone().zip(flags.tls_private_key_file.clone())
    {
        return Ok(Arc::new(Rotating::new(KeyPairPaths { chain, key })?));
    }
    let kept = flags.cert_dir.as_deref().map(KeyPairPaths::in_directory);
    if let Some(files) = kept.clone().filter(|files| files.chain.exists() && files.key.exists()) {
        return Ok(Arc::new(Rotating::new(files)?));
    }
    let made =
        rcgen::generate_simple_self_signed(["localhost", "127.0.0.1", "::1"].map(From::from))
            .context("can't make a self-signed certificate")?;
    let (chain, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    if let Some(Err(error)) = kept.map(|files| files.write(&chain, &key)) {
        tracing::warn!("can't write to --cert-dir, so the certificate stays in memory: {error}");
    }
    Ok(Arc::new(SingleCertAndKey::from(parse(chain.as_bytes(), key.as_bytes())?)))
}

#[derive(Debug, Clone)]
struct KeyPairPaths {
    chain: PathBuf,
    key: PathBuf,
}

impl KeyPairPaths {
    /// Under upstream's names.
    fn in_directory(directory: &Path) -> Self {
        let file = |extension| directory.join("cloud-controller-manager").with_extension(extension);
        Self { chain: file("crt"), key: file("key") }
    }

    fn read(&self) -> anyhow::Result<Arc<CertifiedKey>> {
        let read = || parse(&fs::read(&self.chain)?, &fs::read(&self.key)?);
        read().with_context(|| {
            format!("can't serve {} with the key {}", self.chain.display(), self.key.display())
        })
    }

    fn write(&self, chain: &str, key: &str) -> std::io::Result<()> {
        self.key.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut private = fs::File::options();
        private.write(true).create(true).truncate(true).mode(0o600);
        private.open(&self.key)?.write_all(key.as_bytes())?;
        fs::write(&self.chain, chain)
    }
}

fn parse(chain: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    Ok(Identity::from_pem(chain, key)?.certified_key())
}

/// Follows its files, and keeps the last good pair while they are broken or half replaced.
#[derive(Debug)]
struct Rotating {
    files: KeyPairPaths,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    pair: Arc<CertifiedKey>,
    read_at: Instant,
    broken: bool,
}

impl Rotating {
    fn new(files: KeyPairPaths) -> anyhow::Result<Self> {
        let state = State { pair: files.read()?, read_at: Instant::now(), broken: false };
        Ok(Self { files, state: Mutex::new(state) })
    }
}

impl ResolvesServerCert for Rotating {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut state = self.state.lock();
        if state.read_at.elapsed() >= REREAD_AFTER {
            state.read_at = Instant::now();
            match self.files.read() {
                Ok(pair) => (state.pair, state.broken) = (pair, false),
                Err(_) if state.broken => {}
                Err(error) => {
                    state.broken = true;
                    tracing::warn!("{error:#}; the previous certificate stays in use");
                }
            }
        }
        Some(state.pair.clone())
    }
}
