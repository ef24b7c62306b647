//! The algorithms.

use std::sync::LazyLock;

use rustls::{
    SignatureScheme,
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs::default_provider},
    pki_types::{SignatureVerificationAlgorithm, alg_id},
};

use super::p521;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// aws-lc's, because ring has neither P-521 nor ECDSA with SHA-512.
pub fn provider() -> CryptoProvider {
    let mut provider = default_provider();
    provider.kx_groups.push(&p521::Group);
    provider.signature_verification_algorithms = signature_algorithms();
    provider
}

/// RSA, ECDSA and Ed25519. ML-DSA is left out, so that whatever works here works with upstream.
pub(super) fn signature_algorithms() -> WebPkiSupportedAlgorithms {
    static ALL: LazyLock<Vec<Algorithm>> = LazyLock::new(|| {
        let all = default_provider().signature_verification_algorithms.all;
        all.iter().copied().filter(is_classical).collect()
    });
    static MAPPING: LazyLock<Vec<(SignatureScheme, &[Algorithm])>> = LazyLock::new(|| {
        let mapping = default_provider().signature_verification_algorithms.mapping;
        mapping.iter().copied().filter(|(_, all)| all.iter().all(is_classical)).collect()
    });
    WebPkiSupportedAlgorithms { all: &ALL, mapping: &MAPPING }
}

fn is_classical(algorithm: &Algorithm) -> bool {
    let ml_dsa = [alg_id::ML_DSA_44, alg_id::ML_DSA_65, alg_id::ML_DSA_87];
    !ml_dsa.contains(&algorithm.public_key_alg_id())
}
