//! TLS Secrets, and certificates to put in them.

use std::{fs, process::Command};

use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;

use super::Cluster;
use crate::Lab;

/// A self-signed certificate and its key, in the PEM forms that cert-manager writes by default.
#[derive(Clone)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

impl KeyPair {
    /// With a PKCS#1 key.
    pub fn rsa(host: &str) -> Self {
        Self::issue(host, "genrsa -traditional -out key 2048")
    }

    /// With a SEC 1 key.
    pub fn ecdsa(host: &str) -> Self {
        Self::issue(host, "ecparam -genkey -noout -name prime256v1 -out key")
    }

    fn issue(host: &str, generate: &str) -> Self {
        let directory = tempfile::tempdir().expect("a directory");
        for arguments in
            [generate, &format!("req -x509 -key key -subj /CN={host} -out certificate")]
        {
            let mut openssl = Command::new(Lab::get().program("openssl"));
            let output = openssl.args(arguments.split(' ')).current_dir(&directory).output();
            let output = output.expect("running openssl");
            assert!(output.status.success(), "{output:?}");
        }
        let read =
            |name| fs::read_to_string(directory.path().join(name)).expect("openssl's output");
        Self { certificate: read("certificate"), key: read("key") }
    }
}

impl Cluster {
    /// Creates or renews a Secret in the default namespace.
    pub async fn put_tls_secret(&self, name: &str, pair: &KeyPair) {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": pair.certificate, "tls.key": pair.key},
        });
        let secrets = Api::<Secret>::namespaced(self.client(), "default");
        let params = PatchParams::apply("test").force();
        secrets.patch(name, &params, &Patch::Apply(secret)).await.expect("writing a Secret");
    }
}
