//! Trusted certificates, and whether a peer's leads to one.

use std::{ops::RangeInclusive, sync::Arc};

use rustls::{
    CertificateError, Error, OtherError,
    client::verify_server_name,
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, TrustAnchor, UnixTime,
        pem::PemObject,
    },
    server::ParsedCertificate,
};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeId, KeyPurposeIdIter};
use x509_parser::{certificate::X509Certificate, x509::X509Version};

use super::{
    leaf::{AgainstOriginal, Leaf, parse},
    provider::signature_algorithms,
};

/// The DER of the object identifiers of extended key usages.
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
const CLIENT_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 2];
const ANY_USAGE: &[u8] = &[0x55, 0x1d, 0x25, 0];

#[derive(Debug)]
pub struct Roots(Vec<Root>);

#[derive(Debug)]
struct Root {
    der: CertificateDer<'static>,
    /// `None` if it may not sign others, and so vouches only for itself.
    anchor: Option<TrustAnchor<'static>>,
    validity: RangeInclusive<i64>,
}

/// What a peer's certificate must be good for.
#[derive(Debug, Clone, Copy)]
pub enum Purpose<'a> {
    Server(&'a ServerName<'a>),
    Client,
}

impl Roots {
    /// Skips what can't be read.
    pub fn new(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> Self {
        Self(certificates.into_iter().filter_map(Root::new).collect())
    }

    /// `None` if it holds no certificate.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let roots = Self::new(CertificateDer::pem_slice_iter(pem).flatten());
        (!roots.0.is_empty()).then_some(roots)
    }

    /// This honours `SSL_CERT_FILE` and `SSL_CERT_DIR`. Having none is fine for plain HTTP.
    pub fn of_system() -> Self {
        Self::new(rustls_native_certs::load_native_certs().certs)
    }

    pub fn verify(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        purpose: Purpose<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let leaf = Leaf::new(certificate)?;
        let parsed = ParsedCertificate::try_from(&leaf.copy)?;
        if let Some(root) = self.0.iter().find(|root| root.der == *certificate) {
            // A certificate that is itself trusted needs no chain.
            root.check_dates(now)?;
            purpose.check(&leaf.original)?;
        } else {
            let leads_to = |root: &Root| root.check_chain(&leaf, intermediates, purpose, now);
            self.find_issuer(leads_to, now)?;
        }
        match purpose {
            Purpose::Server(name) => verify_server_name(&parsed, name),
            Purpose::Client => Ok(()),
        }
    }

    /// Of several failures, returns one that says more than "unknown issuer".
    fn find_issuer(
        &self,
        leads_to: impl Fn(&Root) -> Result<(), CertificateError>,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let mut failure = CertificateError::UnknownIssuer;
        for root in &self.0 {
            match leads_to(root).and_then(|()| root.check_dates(now)) {
                Ok(()) => return Ok(()),
                Err(CertificateError::UnknownIssuer) => {}
                Err(other) => failure = other,
            }
        }
        Err(failure)
    }
}

impl Root {
    fn new(der: CertificateDer<'static>) -> Option<Self> {
        let parsed = parse(&der).ok()?;
        let dates = parsed.validity();
        let validity = dates.not_before.timestamp()..=dates.not_after.timestamp();
        let anchor = if may_sign(&parsed) {
            webpki::anchor_from_trusted_cert(&der).ok().map(|anchor| anchor.to_owned())
        } else {
            None
        };
        Some(Self { der, anchor, validity })
    }

    /// webpki ignores a root's dates, and Go doesn't.
    fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        match i64::try_from(now.as_secs()).unwrap_or(i64::MAX) {
            now if now < *self.validity.start() => Err(CertificateError::NotValidYet),
            now if now > *self.validity.end() => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    fn check_chain(
        &self,
        leaf: &Leaf<'_>,
        intermediates: &[CertificateDer<'_>],
        purpose: Purpose<'_>,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let algorithms: Vec<_> = (signature_algorithms().all.iter())
            .map(|&algorithm| AgainstOriginal { leaf, algorithm })
            .collect();
        let algorithms: Vec<&dyn SignatureVerificationAlgorithm> =
            algorithms.iter().map(|algorithm| algorithm as _).collect();
        let anchors = self.anchor.as_slice();
        let certificate = EndEntityCert::try_from(&leaf.copy).map_err(reason)?;
        let path = certificate.verify_for_usage(
            &algorithms,
            anchors,
            intermediates,
            now,
            purpose,
            None,
            None,
        );
        path.map(drop).map_err(reason)
    }
}

/// Whether the certificate may sign others. A version 1 certificate may, since it has no extensions
/// to mark a CA.
fn may_sign(certificate: &X509Certificate<'_>) -> bool {
    let usage = certificate.key_usage().ok().flatten();
    (certificate.version() == X509Version::V1 || certificate.is_ca())
        && usage.is_none_or(|usage| usage.value.key_cert_sign())
}

fn reason(error: webpki::Error) -> CertificateError {
    match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        webpki::Error::CertExpired { time, not_after } => {
            CertificateError::ExpiredContext { time, not_after }
        }
        webpki::Error::CertNotValidYet { time, not_before } => {
            CertificateError::NotValidYetContext { time, not_before }
        }
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        other => CertificateError::Other(OtherError(Arc::new(other))),
    }
}

impl Purpose<'_> {
    fn check(self, certificate: &X509Certificate<'_>) -> Result<(), CertificateError> {
        let usages = certificate.extended_key_usage().or(Err(CertificateError::BadEncoding))?;
        let allowed = usages.is_none_or(|usages| match self {
            Self::Server(_) => usages.value.any || usages.value.server_auth,
            Self::Client => usages.value.any || usages.value.client_auth,
        });
        allowed.then_some(()).ok_or(CertificateError::InvalidPurpose)
    }
}

/// webpki's own validators don't know `anyExtendedKeyUsage`.
impl ExtendedKeyUsageValidator for Purpose<'_> {
    fn validate(&self, usages: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        let (wanted, required) = match self {
            Self::Server(_) => (SERVER_AUTH, webpki::KeyUsage::server_auth()),
            Self::Client => (CLIENT_AUTH, webpki::KeyUsage::client_auth()),
        };
        let usages: Vec<_> = usages.collect::<Result<_, _>>()?;
        let has = |usage| usages.contains(&KeyPurposeId::new(usage));
        if usages.is_empty() || has(wanted) || has(ANY_USAGE) {
            return Ok(());
        }
        let present = usages.iter().map(KeyPurposeId::to_decoded_oid).collect();
        let context = webpki::RequiredEkuNotFoundContext { required, present };
        Err(webpki::Error::RequiredEkuNotFoundContext(context))
    }
}
