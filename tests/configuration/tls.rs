//! Real TLS, through a front that the test puts before Keystone or the API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use connection::tls;
use harness::{Builder, Permission, eventually_eq, json};
use rcgen::PKCS_ECDSA_P521_SHA512;

use crate::support::{Authority, Front, Identity, World, assert_has};

const HOST: &str = "127.0.0.1";

async fn keystone(world: &World, identity: &Identity) -> Front {
    Front::start(world.cloud.url("keystone"), identity).await
}

fn through(world: &World, front: &Front) -> Builder {
    world.controller().config(format!("auth-url = {}", front.url()))
}

fn trusting(controller: Builder, pem: String) -> Builder {
    controller.file("ca.pem", pem).config("ca-file = ca.pem")
}

/// Returns the log line about it.
async fn assert_tls_fails(controller: Builder, front: &Front) -> String {
    let controller = controller.start().await;
    let line = controller.await_log("TLS failed").await;
    assert_eq!((front.handshakes(), controller.requests()), (0, vec![]));
    line
}

#[tokio::test]
async fn a_private_ca_is_trusted_through_ca_file_or_ssl_cert_file() {
    let (world, authority) = (World::new().await, Authority::new());
    let front = keystone(&world, &authority.issue(HOST)).await;
    let bundle = Authority::new().certificate().pem() + &authority.certificate().pem();

    let line = assert_tls_fails(through(&world, &front), &front).await;
    assert_has(&line, &["ca-file"]);

    world.assert_works(trusting(through(&world, &front), bundle.clone())).await;
    let by_variable = through(&world, &front).file("roots.pem", bundle);
    world.assert_works(by_variable.env("SSL_CERT_FILE", "roots.pem")).await;
}

#[tokio::test]
async fn ca_file_replaces_the_systems_roots() {
    let (world, authority) = (World::new().await, Authority::new());
    let front = keystone(&world, &authority.issue(HOST)).await;
    let controller = trusting(through(&world, &front), Authority::new().certificate().pem())
        .file("roots.pem", authority.certificate().pem())
        .env("SSL_CERT_FILE", "roots.pem");

    assert_tls_fails(controller, &front).await;
}

#[tokio::test]
async fn a_self_signed_certificate_marked_as_a_ca_is_trusted_only_if_it_is_in_ca_file() {
    let (world, identity) = (World::new().await, Identity::self_signed_ca(HOST));
    let front = keystone(&world, &identity).await;
    let lookalike = Identity::self_signed_ca(HOST).certificate.pem();

    assert_tls_fails(trusting(through(&world, &front), lookalike), &front).await;
    world.assert_works(trusting(through(&world, &front), identity.certificate.pem())).await;
}

#[tokio::test]
async fn a_trusted_certificate_for_another_name_is_refused() {
    let (world, authority) = (World::new().await, Authority::new());
    let self_signed = Identity::self_signed_ca("other.test");

    for (identity, root) in [
        (&authority.issue("other.test"), authority.certificate()),
        (&self_signed, &self_signed.certificate),
    ] {
        let front = keystone(&world, identity).await;
        let line = assert_tls_fails(trusting(through(&world, &front), root.pem()), &front).await;
        assert_has(&line, &["another name", "auth-url"]);
    }
}

#[tokio::test]
async fn a_client_certificate_is_presented() {
    let (world, authority) = (World::new().await, Authority::new());
    let mut front = Front::closed(world.cloud.url("keystone"));
    front.serve(&authority.issue(HOST), Some(&authority)).await;
    let anonymous = || trusting(through(&world, &front), authority.certificate().pem());
    let client = authority.issue("controller");

    assert_has(&assert_tls_fails(anonymous(), &front).await, &["cert-file"]);

    let controller = anonymous()
        .file("client.pem", client.certificate.pem())
        .file("client.key", client.key.serialize_pem())
        .config("cert-file = client.pem\nkey-file = client.key");
    world.assert_works(controller).await;
}

#[tokio::test]
async fn only_exactly_true_makes_tls_insecure() {
    let world = World::new().await;
    let front = keystone(&world, &Authority::new().issue("other.test")).await;

    assert_tls_fails(through(&world, &front).config("tls-insecure = True"), &front).await;

    let log = world.assert_works(through(&world, &front).config("tls-insecure = true")).await;
    assert_has(&log, &["WARN", "tls-insecure: certificates are not checked"]);
}

#[tokio::test]
async fn clouds_yaml_can_name_a_ca_or_turn_checks_off_with_a_warning() {
    let (world, authority) = (World::new().await, Authority::new());
    let front = keystone(&world, &authority.issue(HOST)).await;

    let with_ca = world.with_clouds_yaml(&front.url(), &["cacert: ca.pem"]);
    let log = world.assert_works(with_ca.file("ca.pem", authority.certificate().pem())).await;
    assert!(!log.contains("not checked"), "{log}");

    let log = world.assert_works(world.with_clouds_yaml(&front.url(), &["verify: false"])).await;
    assert_has(&log, &["WARN", "clouds.yaml:8", "verify: certificates are not checked"]);
}

#[tokio::test]
async fn p521_with_sha512_works_for_keystone_the_api_server_and_their_clients() {
    let (world, authority) = (World::new().await, Authority::using(&PKCS_ECDSA_P521_SHA512));
    let mut fronts = [world.cloud.url("keystone"), world.cluster.url()].map(Front::closed);
    for front in &mut fronts {
        front.serve(&authority.issue(HOST), Some(&authority)).await;
    }
    let [keystone, api_server] = &fronts;
    let client = authority.issue("controller");
    let key = client.key.serialize_pem();

    let controller = world
        .reaching_the_cluster_by(
            json!({"server": api_server.url(), "certificate-authority": "ca.pem"}),
            json!({
                "client-certificate": "client.pem",
                "client-key-data": BASE64_STANDARD.encode(key.trim_end()),
            }),
        )
        .config(format!("auth-url = {}", keystone.url()))
        .config("cert-file = client.pem\nkey-file = client.key")
        .file("client.pem", client.certificate.pem())
        .file("client.key", key);

    world.assert_works(trusting(controller, authority.certificate().pem())).await;
}

#[tokio::test]
async fn an_api_server_may_present_the_ca_that_the_kubeconfig_names() {
    let (world, identity) = (World::new().await, Identity::self_signed_ca("api.test"));
    let front = Front::start(world.cluster.url(), &identity).await;
    let trusting = |ca: &Identity| {
        let cluster = json!({
            "server": front.url(), "certificate-authority": "ca.pem", "tls-server-name": "api.test",
        });
        world.reaching_the_cluster_by(cluster, json!({})).file("ca.pem", ca.certificate.pem())
    };

    let run = trusting(&Identity::self_signed_ca("api.test")).run(&["check"]).await;
    assert_has(&run.stdout, &["FAIL", "Kubernetes", "UnknownIssuer"]);

    world.assert_works(trusting(&identity)).await;
}

#[tokio::test]
async fn a_credential_plugin_may_supply_the_client_certificate() {
    let (world, authority) = (World::new().await, Authority::new());
    let mut front = Front::closed(world.cluster.url());
    front.serve(&authority.issue(HOST), Some(&authority)).await;
    let (client, version) = (authority.issue("controller"), "client.authentication.k8s.io/v1");
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": {
        "clientCertificateData": client.certificate.pem(),
        "clientKeyData": client.key.serialize_pem(),
    }});
    let plugin = json!({
        "apiVersion": version, "command": "/bin/cat", "args": ["answer"], "interactiveMode": "Never",
    });
    let cluster = json!({"server": front.url(), "insecure-skip-tls-verify": true});
    let setup = world.reaching_the_cluster_by(cluster, json!({"exec": plugin}));

    setup.file("answer", answer.to_string()).run(&["check"]).await;

    assert!(front.handshakes() > 0);
}

#[tokio::test]
async fn the_output_of_a_credential_plugin_that_fails_is_never_shown() {
    let world = World::new().await;
    let cluster = json!({"server": world.cluster.url(), "insecure-skip-tls-verify": true});
    for script in ["echo hunter$((1 + 1)); exit 1", "echo \"{token: hunter$((1 + 1))\""] {
        let plugin = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "/bin/sh", "args": ["-c", script],
        });
        let setup = world.reaching_the_cluster_by(cluster.clone(), json!({"exec": plugin}));

        let shown = setup.run(&["check"]).await.to_string();

        assert!(shown.contains("credential plug-in") && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn our_own_endpoint_takes_p521_keys_and_client_cas() {
    let (world, authority) = (World::new().await, Authority::using(&PKCS_ECDSA_P521_SHA512));
    let (own, ca) = (authority.issue(HOST), authority.certificate().pem());
    let controller = world
        .controller()
        .serving()
        .allow(Permission::DELEGATE_AUTH)
        .file("tls.crt", own.certificate.pem())
        .file("tls.key", own.key.serialize_pem())
        .file("ca.pem", &ca)
        .flags(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
        .flag("--client-ca-file=ca.pem")
        .start()
        .await;
    let status = async |issuer: &Authority| {
        let Identity { certificate, key } = issuer.issue("guest");
        let (chain, key) = (certificate.pem(), key.serialize_pem());
        let guest = tls::Identity::from_pem(chain.as_bytes(), key.as_bytes()).unwrap();
        let trust = tls::ServerVerifier::Roots(tls::Roots::from_pem(ca.as_bytes()).unwrap());
        let tls = tls::client_config(trust, Some(&guest)).unwrap();
        let http =
            reqwest::Client::builder().no_proxy().use_preconfigured_tls(tls).build().unwrap();
        let reply = http.get(format!("https://{HOST}:{}/metrics", controller.port())).send().await;
        reply.ok().map(|reply| reply.status().as_u16())
    };

    eventually_eq("a known caller without a role", Some(403), async || status(&authority).await)
        .await;
    assert_eq!(status(&Authority::using(&PKCS_ECDSA_P521_SHA512)).await, Some(401));
}
