//! The Barbican secrets that stand for a Service's TLS Secrets. A renewal is stored beside the old
//! certificate, the listeners switch to it, and only then does the old one go.

use openstack_client::key_manager::StoredSecret;

use super::{Planner, Stage};
use crate::service::{desired::Tls, step::Step, tls::fingerprint_prefix, values::SecretName};

/// What a listener is to present.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Presented {
    pub default: String,
    pub sni: Vec<String>,
}

impl<'a> Planner<'a> {
    /// Whether the record has to say that Barbican may hold something of ours.
    pub(super) fn has_certificates(&self) -> bool {
        match &self.observed.certificates.stored {
            Ok(stored) => !stored.is_empty() || !self.desired.secrets().is_empty(),
            // Nothing is stored while the list can't be read.
            Err(_) => self.desired.claim.record.as_ref().is_some_and(|record| record.certificates),
        }
    }

    /// Stores what is new. `is_used` is false where the provider can't terminate TLS.
    pub(super) fn store_certificates(&mut self, is_used: bool) {
        let (names, observed) = (&self.desired.names, self.observed);
        for (secret, pair) in observed.certificates.secrets.iter().filter(|_| is_used) {
            match pair {
                Err(problem) => self.report(problem.clone()),
                Ok(pair)
                    if observed.certificates.stored.is_ok()
                        && self.copy_of(&pair.fingerprint).is_none() =>
                {
                    let name = names.certificate(&pair.fingerprint, observed.cluster.as_ref());
                    let step =
                        Step::StoreCertificate { secret: secret.clone(), name, pair: pair.clone() };
                    self.push(Stage::Certificates, step);
                }
                Ok(_) => {}
            }
        }
    }

    /// Deletes what no listener has and none is about to get.
    pub(super) fn delete_unused_certificates(&mut self) {
        let certificates = &self.observed.certificates;
        if let Err(problem) = &certificates.stored {
            return self.report(problem.clone());
        }
        let wanted: Vec<_> =
            certificates.secrets.keys().filter_map(|it| self.stored_for(it)).collect();
        for stored in self.stored() {
            if !wanted.contains(&stored) && !self.is_presented(stored) {
                self.push(Stage::Tidy, Step::DeleteCertificate(stored.clone()));
            }
        }
    }

    /// None while that can't be known, and the listener stays as it is. `sni` is what it has now.
    pub(super) fn presented(&self, tls: &Tls, sni: &[String]) -> Option<Presented> {
        match tls {
            Tls::Reference(url) => {
                let is_foreign = |url: &&String| self.stored().all(|stored| stored.url != **url);
                let sni = sni.iter().filter(is_foreign).cloned().collect();
                Some(Presented { default: url.clone(), sni })
            }
            Tls::Secrets(names) => {
                let mut urls = names.iter().map(|name| Some(self.stored_for(name)?.url.clone()));
                Some(Presented { default: urls.next()??, sni: urls.flatten().collect() })
            }
        }
    }

    /// The copy of what a Secret holds or, while there is none, of what it held before.
    fn stored_for(&self, secret: &SecretName) -> Option<&'a StoredSecret> {
        let pair = self.observed.certificates.secrets.get(secret)?.as_ref().ok();
        pair.and_then(|pair| self.copy_of(&pair.fingerprint))
            .or_else(|| self.copy_of(&fingerprint_prefix(secret)))
    }

    /// `fingerprint` may be only the start of one.
    fn copy_of(&self, fingerprint: &str) -> Option<&'a StoredSecret> {
        let prefix = self.desired.names.certificate_prefix() + fingerprint;
        let copies = self.stored().filter(|stored| stored.name.starts_with(&prefix));
        copies.max_by_key(|stored| self.is_presented(stored))
    }

    fn stored(&self) -> impl Iterator<Item = &'a StoredSecret> + use<'a> {
        self.observed.certificates.stored.iter().flatten()
    }

    fn is_presented(&self, stored: &StoredSecret) -> bool {
        let listeners = self.observed.load_balancers.iter().flat_map(|tree| &tree.listeners);
        let mut urls = listeners
            .flat_map(|it| it.default_tls_container_ref.iter().chain(&it.sni_container_refs));
        urls.any(|url| *url == stored.url)
    }
}
