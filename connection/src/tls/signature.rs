//! A peer's proof that it holds its certificate's key.
//!
//! rustls's own functions refuse an X.509 version 1 certificate, though only its key matters here.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, PeerMisbehaved, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::verify_tls13_signature_with_raw_key,
    pki_types::{CertificateDer, SubjectPublicKeyInfoDer},
};
use webpki::RawPublicKeyEntity;

use super::{leaf::parse, provider::signature_algorithms};

pub fn supported_schemes() -> Vec<SignatureScheme> {
    signature_algorithms().supported_schemes()
}

pub fn verify_tls12_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let key = public_key(certificate)?;
    let key = RawPublicKeyEntity::try_from(&key).or(Err(CertificateError::BadEncoding))?;
    // Before TLS 1.3 a scheme doesn't name the curve, so it stands for several algorithms.
    let (_, algorithms) = (signature_algorithms().mapping.iter())
        .find(|(scheme, _)| *scheme == signed.scheme)
        .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    if algorithms.iter().any(|it| key.verify_signature(*it, message, signed.signature()).is_ok()) {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(CertificateError::BadSignature.into())
    }
}

pub fn verify_tls13_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let key = public_key(certificate)?;
    verify_tls13_signature_with_raw_key(message, &key, signed, &signature_algorithms())
}

pub(super) fn public_key(
    certificate: &[u8],
) -> Result<SubjectPublicKeyInfoDer<'_>, CertificateError> {
    Ok(parse(certificate)?.tbs_certificate.subject_pki.raw.into())
}
