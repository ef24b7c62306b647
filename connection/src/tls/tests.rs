//! Certificates and keys as OpenSSL makes them.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use rustls::{
    CertificateError, ClientConnection, Error,
    client::danger::ServerCertVerifier,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tempfile::TempDir;

use super::*;

const P256: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-384";
const P521: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-521";
const RSA: &str = "-algorithm RSA -pkeyopt rsa_keygen_bits:2048";
const ED25519: &str = "-algorithm ED25519";

const CA: &str = "basicConstraints=critical,CA:TRUE\n";
const NAMED: &str = "subjectAltName=DNS:server.test\n";
const DAY: Duration = Duration::from_secs(24 * 3600);

/// A key, and a certificate for it.
struct Party(TempDir);

impl Party {
    fn with_key(key: &str, extensions: &str) -> Self {
        let party = Self(TempDir::new().unwrap());
        let name = party.0.path().file_name().unwrap().to_str().unwrap();
        fs::write(party.0.path().join("extensions"), extensions).unwrap();
        party.openssl(&format!("genpkey {key} -out key"));
        party.openssl(&format!("req -new -key key -subj /CN={name} -out request"));
        party
    }

    /// Valid for two days.
    fn self_signed(key: &str, extensions: &str) -> Self {
        let party = Self::with_key(key, extensions);
        party.openssl("x509 -req -in request -key key -days 2 -extfile extensions -out cert");
        party
    }

    /// Valid for nine days. Without extensions it is of version 1.
    fn issue(&self, key: &str, options: &str, extensions: &str) -> Self {
        let (party, issuer) = (Self::with_key(key, extensions), self.0.path().display());
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        party.openssl(&format!(
            "x509 -req -in request -CA {issuer}/cert -CAkey {issuer}/key -days 9 -out cert \
             {options} {extensions}"
        ));
        party
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    fn openssl(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().expect("openssl is installed");
        assert!(output.status.success(), "{arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.path().join(file)).unwrap()
    }

    fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(&self.read("cert")).unwrap()
    }

    fn roots(&self) -> Roots {
        Roots::from_pem(&self.read("cert")).unwrap()
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.read("cert"), &self.read("key")).unwrap()
    }

    fn vouches_for(&self, server: &Self) -> Result<(), Error> {
        self.roots().verify(&server.der(), &[], Purpose::Server(&name()), UnixTime::now())
    }

    /// One handshake with OpenSSL's server, which presents this party.
    fn serve(
        &self,
        options: &str,
        trust: ServerVerifier,
        client: Option<&Identity>,
    ) -> std::io::Result<()> {
        let arguments = "s_server -accept 127.0.0.1:0 -naccept 1 -www -cert cert -key key";
        let mut server = self.command(&format!("{arguments} {options}"));
        let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let address = lines.find_map(|line| Some(line.ok()?.strip_prefix("ACCEPT ")?.to_owned()));
        let config = Arc::new(client_config(trust, client).unwrap());
        let mut connection = ClientConnection::new(config, name()).unwrap();
        let outcome = connection.complete_io(&mut TcpStream::connect(address.unwrap()).unwrap());
        server.kill().unwrap();
        server.wait().unwrap();
        outcome.map(drop)
    }
}

fn name() -> ServerName<'static> {
    "server.test".try_into().unwrap()
}

fn refused(reason: CertificateError) -> Result<(), Error> {
    Err(reason.into())
}

#[test]
fn a_ca_may_sign_with_any_key_and_hash_that_go_takes() {
    for key in [P256, P384, P521, RSA] {
        let ca = Party::self_signed(key, CA);
        for hash in ["-sha256", "-sha384", "-sha512"] {
            assert_eq!(ca.vouches_for(&ca.issue(P256, hash, NAMED)), Ok(()), "{key} {hash}");
            if key == RSA {
                let pss = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
                let server = ca.issue(P256, &format!("{hash} {pss}"), NAMED);
                assert_eq!(ca.vouches_for(&server), Ok(()), "PSS {hash}");
            }
        }
        for hash in ["-sha1", "-sha224"] {
            assert!(ca.vouches_for(&ca.issue(P256, hash, NAMED)).is_err(), "{key} {hash}");
        }
    }
    let ca = Party::self_signed(ED25519, CA);
    assert_eq!(ca.vouches_for(&ca.issue(P256, "", NAMED)), Ok(()));
}

#[test]
fn a_server_may_have_any_key_that_go_takes() {
    let ca = Party::self_signed(P521, CA);
    for key in [P256, P384, P521, RSA, ED25519] {
        let server = ca.issue(key, "-sha512", NAMED);
        for options in ["-tls1_2", "-tls1_3", "-tls1_3 -groups P-521"] {
            let outcome = server.serve(options, ServerVerifier::Roots(ca.roots()), None);
            assert!(outcome.is_ok(), "{key} {options}: {outcome:?}");
        }
    }
}

#[test]
fn a_client_may_have_any_key_that_go_takes_and_a_certificate_of_version_1() {
    let ca = Party::self_signed(P256, CA);
    let server = ca.issue(P256, "", NAMED);
    // Before TLS 1.3 the server judges the client within the handshake.
    let options = format!("-tls1_2 -Verify 1 -CAfile {}/cert", ca.0.path().display());
    let connect = |client| server.serve(&options, ServerVerifier::Roots(ca.roots()), client);
    assert!(connect(None).is_err());

    let clients = [P256, P384, P521, RSA, ED25519].map(|key| ca.issue(key, "", "").identity());
    for client in &clients {
        connect(Some(client)).unwrap();
        let verify =
            |roots: Roots| roots.verify(&client.chain()[0], &[], Purpose::Client, UnixTime::now());
        assert_eq!(verify(ca.roots()), Ok(()));
        assert_eq!(verify(server.roots()), refused(CertificateError::UnknownIssuer));
    }
}

#[test]
fn without_checks_a_server_of_version_1_is_accepted() {
    let ca = Party::self_signed(P256, CA);
    let server = ca.issue(P256, "", "");
    for version in ["-tls1_2", "-tls1_3"] {
        server.serve(version, ServerVerifier::Anyone, None).unwrap();
        assert!(
            server.serve(version, ServerVerifier::Roots(ca.roots()), None).is_err(),
            "it has no name"
        );
    }
}

#[test]
fn a_server_marked_as_a_ca_is_accepted_if_it_or_its_issuer_is_trusted() {
    let ca = Party::self_signed(P256, CA);
    let extensions = format!("{CA}{NAMED}");
    let (issued, alone) = (ca.issue(P256, "", &extensions), Party::self_signed(P256, &extensions));
    assert_eq!(ca.vouches_for(&issued), Ok(()));
    assert_eq!(alone.vouches_for(&alone), Ok(()));
    assert_eq!(ca.vouches_for(&alone), refused(CertificateError::UnknownIssuer));
}

#[test]
fn a_certificate_with_any_byte_changed_is_refused() {
    let ca = Party::self_signed(P256, CA);
    let roots = ca.roots();
    for extensions in [CA, ""] {
        let der = ca.issue(P256, "", extensions).der();
        let verify = |der: &[u8]| roots.verify(&der.into(), &[], Purpose::Client, UnixTime::now());
        assert_eq!(verify(&der), Ok(()));
        for at in 0..der.len() {
            let mut changed = der.to_vec();
            changed[at] ^= 0xff;
            assert!(verify(&changed).is_err(), "byte {at}");
        }
    }
}

#[test]
fn an_intermediate_must_be_a_ca() {
    let ca = Party::self_signed(P256, CA);
    for (extensions, accepted) in [(CA, true), (NAMED, false), ("", false)] {
        let intermediate = ca.issue(P521, "", extensions);
        let (server, chain) = (intermediate.issue(P256, "", NAMED).der(), [intermediate.der()]);
        let outcome = ca.roots().verify(&server, &chain, Purpose::Server(&name()), UnixTime::now());
        assert_eq!(outcome.is_ok(), accepted, "{extensions}: {outcome:?}");
    }
}

#[test]
fn a_root_must_be_current_and_allowed_to_sign() {
    for extensions in [NAMED, &format!("{CA}keyUsage=digitalSignature")] {
        let root = Party::self_signed(P256, extensions);
        let outcome = root.vouches_for(&root.issue(P256, "", NAMED));
        assert_eq!(outcome, refused(CertificateError::UnknownIssuer), "{extensions}");
    }

    let ca = Party::self_signed(P256, CA);
    let server = ca.issue(P256, "", NAMED).der();
    let later =
        UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs()) + 5 * DAY);
    let outcome = ca.roots().verify(&server, &[], Purpose::Server(&name()), later);
    assert_eq!(outcome, refused(CertificateError::Expired));
}

#[test]
fn a_certificate_must_be_meant_for_a_server_even_if_it_is_trusted_itself() {
    let ca = Party::self_signed(P256, CA);
    for (usage, expected) in [
        ("serverAuth", Ok(())),
        ("anyExtendedKeyUsage", Ok(())),
        ("clientAuth", refused(CertificateError::InvalidPurpose)),
    ] {
        let server = ca.issue(P256, "", &format!("{NAMED}extendedKeyUsage={usage}"));
        assert_eq!(ca.vouches_for(&server), expected, "{usage}");
        assert_eq!(server.vouches_for(&server), expected, "{usage}");
    }
}

#[test]
fn a_key_is_read_in_any_encoding_whatever_its_label_says() {
    for (key, label) in [(P256, "EC PRIVATE"), (P521, "EC PRIVATE"), (RSA, "RSA PRIVATE")] {
        let party = Party::self_signed(key, NAMED);
        let (pkcs8, older) =
            (party.openssl("pkey -in key"), party.openssl("pkey -in key -traditional"));
        assert!(older.contains(label));
        let read = |key: &str| Identity::from_pem(&party.read("cert"), key.as_bytes()).map(drop);
        for key in [
            pkcs8.replace("PRIVATE", label),
            older.replace(label, "PRIVATE"),
            party.openssl("ecparam -name secp521r1") + &older,
            party.openssl("pkey -in key -pubout") + pkcs8.trim_end(),
        ] {
            assert_eq!(read(&key), Ok(()), "{label}");
        }
        let encrypted = party.openssl("pkey -in key -aes128 -passout pass:word");
        assert_eq!(read(&encrypted), Err(IdentityError::NoKey));
        assert_eq!(read(&party.openssl(&format!("genpkey {key}"))), Err(IdentityError::Mismatch));
        let unsupported = party.openssl("genpkey -algorithm ED448");
        assert_eq!(read(&unsupported), Err(IdentityError::UnsupportedKey));
    }
}

#[test]
fn a_replaced_ca_file_counts_at_once_and_a_missing_one_changes_nothing() {
    let [old, new] = [(); 2].map(|()| Party::self_signed(P256, NAMED));
    let path = old.0.path().join("roots");
    let trust = ServerVerifier::File { path: path.clone(), last: old.roots().into() };
    let believes = |server: &Party| {
        trust.verify_server_cert(&server.der(), &[], &name(), &[], UnixTime::now()).is_ok()
    };
    assert!(believes(&old) && !believes(&new));
    fs::write(&path, new.read("cert")).unwrap();
    assert!(believes(&new) && !believes(&old));
    fs::remove_file(&path).unwrap();
    assert!(believes(&new) && !believes(&old));
}
