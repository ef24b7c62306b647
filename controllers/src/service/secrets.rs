//! Reads the TLS Secrets that a Service names.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube_support::KubeError;
use load_balancer::{
    finding::{Finding, Reason},
    key_pair::KeyPair,
};

use super::desired::Desired;

const TLS_TYPE: &str = "kubernetes.io/tls";

/// What each Secret that a Service names holds, or why it can't be used.
pub type KeyPairs = BTreeMap<String, Result<KeyPair, Finding>>;

/// Asks the API server in every pass, so that no key stays in memory between them.
pub async fn read(client: &kube::Client, desired: &Desired) -> Result<KeyPairs, KubeError> {
    let namespace = desired.service.namespace();
    let read_one = async |name: &str| {
        let key = format!("{namespace}/{name}");
        let reply = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await;
        let pair = match reply.map_err(|error| KubeError::new(format!("read Secret {key}"), error))
        {
            Ok(Some(secret)) => parse(name, &secret),
            Ok(None) => Err("it doesn't exist".to_owned()),
            Err(error) if error.code() == Some(403) => {
                Err("the controller may not read it; grant it get, list and watch on this Secret"
                    .to_owned())
            }
            Err(error) => return Err(error),
        };
        let unusable = |fault| {
            Reason::CertificateUnavailable.because(format!(
                "Secret {key} can't be used for TLS, so its certificate stays as it is: {fault}"
            ))
        };
        Ok((name.to_owned(), pair.map_err(unusable)))
    };
    let reads: Vec<_> = desired.spec.secrets().into_iter().map(read_one).collect();
    Ok(try_join_all(reads).await?.into_iter().collect())
}

fn parse(name: &str, secret: &Secret) -> Result<KeyPair, String> {
    if secret.type_.as_deref() != Some(TLS_TYPE) {
        return Err(format!("its type isn't {TLS_TYPE}"));
    }
    let field =
        |key| secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |it| &it.0);
    KeyPair::from_pem(name, field("tls.crt"), field("tls.key")).map_err(|fault| fault.to_string())
}
