//! A peer's own certificate, in a form that webpki takes.
//!
//! Go accepts two kinds that webpki refuses before it looks at any signature: one that is marked as
//! a CA, and one of X.509 version 1. OpenSSL makes both by default. So webpki judges a copy without
//! that trait, and the issuer's signature is checked against the original.

use rustls::{
    CertificateError,
    pki_types::{
        AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
    },
};
use x509_parser::{
    certificate::X509Certificate, oid_registry::OID_X509_EXT_BASIC_CONSTRAINTS, x509::X509Version,
};

/// The DER of the field `[0] INTEGER 2`.
const VERSION_3: &[u8] = &[0xa0, 3, 2, 1, 2];
/// The DER of `BOOLEAN TRUE`. Basic constraints that start with it mark a CA.
const TRUE: &[u8] = &[1, 1, 0xff];
/// The tag and the length of a short DER sequence.
const HEADER_LENGTH: usize = 2;

#[derive(Debug)]
pub(super) struct Leaf<'a> {
    pub original: X509Certificate<'a>,
    pub copy: CertificateDer<'static>,
    /// The part of the copy that a signature would cover.
    copied_body: Vec<u8>,
}

/// Checks the leaf's signature against its original, and any other as usual.
#[derive(Debug)]
pub(super) struct AgainstOriginal<'a> {
    pub leaf: &'a Leaf<'a>,
    pub algorithm: &'a dyn SignatureVerificationAlgorithm,
}

pub(super) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    match x509_parser::parse_x509_certificate(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding),
    }
}

impl<'a> Leaf<'a> {
    pub fn new(der: &'a [u8]) -> Result<Self, CertificateError> {
        let original = parse(der)?;
        let copied_body = match original.version() {
            X509Version::V1 if original.extensions().is_empty() => {
                as_version_3(original.tbs_certificate.as_ref())?
            }
            _ => without_ca_mark(&original),
        };
        let signature = fields(der)?.into_iter().skip(1);
        let copy = sequence([copied_body.clone()].into_iter().chain(signature)).into();
        Ok(Self { original, copy, copied_body })
    }
}

fn as_version_3(body: &[u8]) -> Result<Vec<u8>, CertificateError> {
    Ok(sequence([VERSION_3.to_vec()].into_iter().chain(fields(body)?)))
}

fn without_ca_mark(certificate: &X509Certificate<'_>) -> Vec<u8> {
    let body = certificate.tbs_certificate.as_ref();
    let mark = (certificate.extensions().iter())
        .find(|extension| extension.oid == OID_X509_EXT_BASIC_CONSTRAINTS)
        .and_then(|constraints| constraints.value.get(HEADER_LENGTH..HEADER_LENGTH + TRUE.len()))
        .filter(|first_field| *first_field == TRUE)
        .and_then(<[u8]>::last);
    let is_mark = |byte| mark.is_some_and(|mark| std::ptr::eq(mark, byte));
    body.iter().map(|byte| if is_mark(byte) { 0 } else { *byte }).collect()
}

fn fields(sequence: &[u8]) -> Result<Vec<Vec<u8>>, CertificateError> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|field| field.read_der()))
        .or(Err(CertificateError::BadEncoding))
}

fn sequence(fields: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer
            .write_sequence(|sequence| fields.for_each(|field| sequence.next().write_der(&field)));
    })
}

impl SignatureVerificationAlgorithm for AgainstOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let Leaf { original, copied_body, .. } = self.leaf;
        let signed =
            if message == copied_body { original.tbs_certificate.as_ref() } else { message };
        self.algorithm.verify_signature(public_key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
