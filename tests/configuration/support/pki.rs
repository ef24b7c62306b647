//! Certificates made for one test.

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256, SignatureAlgorithm,
};

pub struct Identity {
    pub certificate: Certificate,
    pub key: KeyPair,
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

fn parameters(host: &str, is_ca: IsCa) -> CertificateParams {
    let mut parameters = CertificateParams::new([host.to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, harness::unique(host));
    parameters.is_ca = is_ca;
    parameters
}

impl Identity {
    /// What `openssl req -x509` makes, and many private clouds serve.
    pub fn self_signed_ca(host: &str) -> Self {
        let key = KeyPair::generate().unwrap();
        let parameters = parameters(host, IsCa::Ca(BasicConstraints::Unconstrained));
        Self { certificate: parameters.self_signed(&key).unwrap(), key }
    }
}

impl Authority {
    pub fn new() -> Self {
        Self::using(&PKCS_ECDSA_P256_SHA256)
    }

    /// The keys that it issues are of that kind too.
    pub fn using(algorithm: &'static SignatureAlgorithm) -> Self {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let parameters = parameters("authority", IsCa::Ca(BasicConstraints::Unconstrained));
        Self(CertifiedIssuer::self_signed(parameters, key).unwrap())
    }

    pub fn certificate(&self) -> &Certificate {
        self.0.as_ref()
    }

    pub fn issue(&self, host: &str) -> Identity {
        let key = KeyPair::generate_for(self.0.key().algorithm()).unwrap();
        let certificate = parameters(host, IsCa::NoCa).signed_by(&key, &self.0).unwrap();
        Identity { certificate, key }
    }
}
