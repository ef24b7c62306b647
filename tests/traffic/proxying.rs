//! What only an amphora does: headers, and TLS.

use std::fs;
use std::net::SocketAddr;

use harness::packets::{Client, Exposed, HTTP, LiveCluster, Provider, Setup};
use harness::{KeyPair, Lab, Output, eventually, json, unique};

#[tokio::test]
async fn proxy_protocol_and_x_forwarded_for_carry_the_clients_address() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let annotations = json!({"x-forwarded-for.80": "true", "proxy-protocol.82": "true"});
    let spec = json!({"ports": [Exposed::port(HTTP), Exposed::port(82)]});
    let web = live.expose(Provider::Amphora, annotations, spec).await;

    for (port, line) in [(HTTP, "x-forwarded-for: 192.0.2.100"), (82, "proxy tcp4 192.0.2.100 ")] {
        for answer in Client::outside().is_served(web.socket(port)).await {
            assert!(answer.head.to_lowercase().contains(line), "{answer:?}");
        }
    }
    web.delete().await;
}

#[tokio::test]
async fn a_port_is_closed_while_its_secret_is_misspelt_or_missing_and_then_follows_each_renewal() {
    let live = LiveCluster::share(Setup::Defaults).await;
    let secret = unique("web");
    for grant in [
        format!(
            "create role {secret} --verb=get,list,watch --resource=secrets --resource-name={secret}"
        ),
        format!(
            "create rolebinding {secret} --role={secret} --serviceaccount=kube-system:cloud-controller-manager"
        ),
    ] {
        live.kubectl(&grant.split(' ').collect::<Vec<_>>()).await;
    }
    let web = live.expose(Provider::Amphora, json!({}), json!({})).await;
    let target = web.socket(HTTP);
    Client::outside().is_served(target).await;

    web.annotate(json!({"tls-secrets": secret})).await;
    Client::outside().comes_to_get_nothing(target).await;
    web.annotate(json!({"tls-secrets": null, "tls-secret": secret})).await;
    web.await_problem("CertificateUnavailable").await;
    Client::outside().gets_nothing(target).await;

    let pairs = [KeyPair::rsa("web.example.com"), KeyPair::ecdsa("web.example.com")];
    for (current, other) in [(&pairs[0], &pairs[1]), (&pairs[1], &pairs[0])] {
        live.cluster.put_tls_secret(&secret, current).await;
        let output = eventually("a handshake with the Secret's certificate", async || {
            let output = curl(target, current).await;
            if output.code == 0 { Ok(output) } else { Err(output.stderr) }
        })
        .await;
        assert!(output.stdout.contains("GET / HTTP/1"), "{output}");
        assert_eq!(curl(target, other).await.code, UNTRUSTED);
    }
    Client::outside().gets_nothing(target).await;
    web.delete().await;
}

/// curl's exit status for a certificate that it can't verify.
const UNTRUSTED: i32 = 60;

async fn curl(target: SocketAddr, trusted: &KeyPair) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &trusted.certificate).unwrap();
    let command = format!(
        "exec outside curl -fsS --max-time 15 --noproxy * --cacert {} \
         --connect-to ::{target} https://web.example.com/",
        file.path().display()
    );
    Lab::get().try_run(&command.split(' ').collect::<Vec<_>>()).await
}
