//! What Barbican holds for a Service. Trouble with it is a finding, so that it doesn't keep the
//! members of a running load balancer from following the nodes.

use std::collections::{BTreeSet, HashMap};

use openstack_client::{
    Cloud, Result,
    key_manager::{Certificate, StoredSecret},
};

use crate::service::{
    desired::{Desired, Tls},
    finding::{Finding, Reason},
    observed::Tree,
    settings::{ContainerStore, LoadBalancerSettings},
};

/// Costs a request only for a Service that names a Secret, or has done so.
pub async fn stored(cloud: &Cloud, desired: &Desired) -> Result<Vec<StoredSecret>, Finding> {
    let is_needed = !desired.secrets().is_empty();
    if !is_needed && desired.claim.record.as_ref().is_none_or(|record| !record.certificates) {
        return Ok(Vec::new());
    }
    let unknown = |error| {
        Reason::CertificateUnavailable
            .because(format!("cannot list the stored certificates: {error}"))
    };
    match cloud.key_manager().await.map_err(unknown)? {
        Some(barbican) => {
            barbican.secrets_named(&desired.names.certificate_prefix()).await.map_err(unknown)
        }
        None if is_needed => Err(Reason::CertificateUnavailable
            .because("tls-secret needs Barbican, and the catalog has no key-manager endpoint")),
        None => Ok(Vec::new()),
    }
}

/// Only a certificate that no listener has yet is checked.
pub async fn bad_references(
    cloud: &Cloud,
    settings: &LoadBalancerSettings,
    desired: &Desired,
    tree: Option<&Tree>,
) -> Result<HashMap<String, Finding>> {
    let is_used = |url: &String| {
        let mut listeners = tree.iter().flat_map(|tree| &tree.listeners);
        listeners.any(|listener| listener.default_tls_container_ref.as_ref() == Some(url))
    };
    let new: BTreeSet<_> = desired
        .tls()
        .filter(|_| settings.container_store == ContainerStore::Barbican)
        .filter_map(|tls| match tls {
            Tls::Reference(url) if !is_used(url) => Some(url),
            _ => None,
        })
        .collect();
    let mut bad = HashMap::new();
    for url in new {
        let Ok(certificate) = url.parse::<Certificate>() else { continue };
        let fault = match cloud.key_manager().await? {
            None => {
                "the catalog has no Barbican; set container-store=external if it is kept elsewhere"
                    .to_owned()
            }
            Some(barbican) => match barbican.exists(&certificate).await {
                Ok(true) => continue,
                Ok(false) => {
                    "Barbican has none with that ID; correct default-tls-container-ref".to_owned()
                }
                // A takeover happens once, and must not mistake this for a setting that isn't used.
                Err(error) if error.is_transient() && desired.claim.record.is_none() => {
                    return Err(error);
                }
                Err(error) => error.to_string(),
            },
        };
        let message = format!("the TLS {certificate} can't be used: {fault}");
        bad.insert(url.clone(), Reason::InvalidConfiguration.because(message));
    }
    Ok(bad)
}
