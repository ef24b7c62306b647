use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};
use rustls::{
    RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer, server::WebPkiClientVerifier,
};
use tokio::{io::copy_bidirectional, net::TcpStream};
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::transport::tls::client_config;

struct Party {
    params: CertificateParams,
    certificate: rcgen::Certificate,
    key: KeyPair,
}

fn named(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

impl Party {
    fn authority(mut params: CertificateParams) -> Self {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        Self { certificate: params.self_signed(&key).unwrap(), params, key }
    }

    fn sign(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let issuer = Issuer::from_params(&self.params, &self.key);
        Self { certificate: params.signed_by(&key, &issuer).unwrap(), params, key }
    }

    fn trusted(&self) -> Tls {
        Tls { trust: Trust::Only(self.certificate.pem().into()), client_certificate: None }
    }

    fn as_client(&self) -> ClientCertificate {
        let key_pem = self.key.serialize_pem().into_bytes().into();
        ClientCertificate { chain_pem: self.certificate.pem().into(), key_pem }
    }
}

/// Logs in through a TLS terminator that presents `server`.
async fn log_in(server: &Party, clients_of: Option<&Party>, tls: Tls) -> Result<ProjectId> {
    let provider = client_config(&Tls::default()).unwrap().crypto_provider().clone();
    let builder = ServerConfig::builder_with_provider(provider.clone());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let builder = match clients_of {
        None => builder.with_no_client_auth(),
        Some(authority) => {
            let mut roots = RootCertStore::empty();
            roots.add(authority.certificate.der().clone()).unwrap();
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            builder.with_client_cert_verifier(verifier.build().unwrap())
        }
    };
    let key = PrivatePkcs8KeyDer::from(server.key.serialize_der()).into();
    let server = builder.with_single_cert(vec![server.certificate.der().clone()], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(server));

    let mock = Mock::healthy().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap()).parse().unwrap();
    let terminate = async {
        // Closing a refused connection could reset it before the client has read the alert.
        let mut refused = Vec::new();
        loop {
            match acceptor.accept(listener.accept().await.unwrap().0).into_fallible().await {
                Ok(mut front) => {
                    let mut back = TcpStream::connect(mock.state.url.authority()).await.unwrap();
                    copy_bidirectional(&mut front, &mut back).await.ok();
                }
                Err((_, connection)) => refused.push(connection),
            }
        }
    };
    let cloud = cloud(Config { tls, ..config(url) });
    tokio::select! {
        project = cloud.project() => project,
        never = terminate => never,
    }
}

#[tokio::test]
async fn a_private_authority_is_believed_only_when_it_is_given() {
    let authority = Party::authority(named("authority"));
    let server = authority.sign(named("127.0.0.1"));
    log_in(&server, None, authority.trusted()).await.unwrap();
    log_in(&server, None, Tls { trust: Trust::Anyone, ..Tls::default() }).await.unwrap();

    for tls in [Tls::default(), Party::authority(named("authority")).trusted()] {
        let error = log_in(&server, None, tls).await.unwrap_err();
        assert_eq!(error.layer(), Layer::Tls);
        assert_says(&error, &["TLS", "ca-file"]);
    }
}

#[tokio::test]
async fn a_self_signed_certificate_marked_as_an_authority_is_accepted() {
    let server = Party::authority(named("127.0.0.1"));
    log_in(&server, None, server.trusted()).await.unwrap();
    let impostor = Party::authority(named("127.0.0.1"));
    assert_says(&log_in(&impostor, None, server.trusted()).await.unwrap_err(), &["ca-file"]);
}

#[tokio::test]
async fn a_trusted_certificate_must_still_be_current_and_for_the_host() {
    let misnamed = Party::authority(named("other.test"));
    assert_says(&log_in(&misnamed, None, misnamed.trusted()).await.unwrap_err(), &["another name"]);

    let mut params = named("127.0.0.1");
    params.not_after = date_time_ymd(2001, 1, 1);
    let expired = Party::authority(params);
    assert_says(&log_in(&expired, None, expired.trusted()).await.unwrap_err(), &["clock"]);
}

#[tokio::test]
async fn a_client_certificate_is_presented_and_its_absence_is_named() {
    let authority = Party::authority(named("authority"));
    let server = authority.sign(named("127.0.0.1"));
    let client_certificate = Some(authority.sign(named("client")).as_client());
    let tls = Tls { client_certificate, ..authority.trusted() };
    log_in(&server, Some(&authority), tls).await.unwrap();

    let error = log_in(&server, Some(&authority), authority.trusted()).await.unwrap_err();
    assert_says(&error, &["TLS", "cert-file"]);
}

#[test]
fn unusable_files_are_refused_at_once() {
    let refusal = |tls| {
        let config = Config { tls, ..config("https://127.0.0.1:1".parse().unwrap()) };
        Cloud::new(config, options()).unwrap_err()
    };
    let no_authority = Tls { trust: Trust::Only("not PEM".into()), ..Tls::default() };
    assert_eq!(refusal(no_authority), SetupError::NoCertificateAuthority);

    let [one, other] = ["one", "other"].map(|name| Party::authority(named(name)).as_client());
    let client_certificate = Some(ClientCertificate { key_pem: other.key_pem, ..one });
    let error = refusal(Tls { client_certificate, ..Tls::default() });
    assert!(matches!(error, SetupError::UnusableKeyPair(_)), "{error}");
}
