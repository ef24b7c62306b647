//! The Barbican secrets that stand for a Service's TLS Secrets. A renewal is stored beside the old
//! certificate, the listeners switch to it, and only then does the old one go.

use openstack_client::key_manager::StoredSecret;

use super::changes::Changes;
use crate::{
    context::Context,
    finding::Finding,
    key_pair::KeyPair,
    naming::fingerprint_prefix,
    spec::Tls,
    step::{Action, Goal, Priority, Step},
};

/// The URLs of the certificates that a listener is to present.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListenerCertificates {
    pub default: String,
    pub sni: Vec<String>,
}

/// Whether the record has to say that Barbican may hold something of ours.
pub fn may_exist(cx: Context) -> bool {
    match &cx.cloud.certificates {
        Ok(stored) => !stored.is_empty() || !cx.spec.secrets().is_empty(),
        // Nothing is stored while the list can't be read.
        Err(_) => cx.spec.claim.record.as_ref().is_some_and(|record| record.certificates),
    }
}

pub fn store_new(cx: Context) -> Changes {
    let store = |(secret, pair): (&String, &Result<KeyPair, Finding>)| match pair {
        Err(problem) => problem.clone().into(),
        Ok(pair) if cx.cloud.certificates.is_ok() && copy_of(cx, &pair.fingerprint).is_none() => {
            let name = cx.spec.names.certificate(&pair.fingerprint);
            let store =
                Action::StoreCertificate { secret: secret.clone(), name, pair: pair.clone() };
            Step::new(Priority::Certificates, store).needing([Goal::Recorded]).into()
        }
        Ok(_) => Changes::none(),
    };
    cx.spec.certificates.key_pairs.iter().map(store).collect()
}

/// Deletes what no listener has and none is about to get.
pub fn delete_unused(cx: Context) -> Changes {
    let stored = match &cx.cloud.certificates {
        Ok(stored) => stored,
        Err(problem) => return problem.clone().into(),
    };
    let secrets = cx.spec.certificates.key_pairs.keys();
    let wanted: Vec<_> = secrets.filter_map(|secret| stored_for(cx, secret)).collect();
    let unused = stored.iter().filter(|it| !wanted.contains(it) && !is_presented(cx, it));
    unused.map(|it| Step::new(Priority::Tidy, Action::DeleteCertificate(it.clone()))).collect()
}

/// The certificates that a listener should have. None while they can't be known, so the listener
/// stays as it is. `sni` are its current SNI certificates.
pub fn presented(cx: Context, tls: &Tls, sni: &[String]) -> Option<ListenerCertificates> {
    match tls {
        Tls::Reference(url) => {
            let is_foreign = |url: &&String| stored(cx).all(|stored| stored.url != **url);
            Some(ListenerCertificates {
                default: url.clone(),
                sni: sni.iter().filter(is_foreign).cloned().collect(),
            })
        }
        Tls::Secrets(names) => {
            let mut urls = names.iter().map(|name| Some(stored_for(cx, name)?.url.clone()));
            Some(ListenerCertificates { default: urls.next()??, sni: urls.flatten().collect() })
        }
    }
}

/// The Barbican copy of a Secret's certificate or, until that is stored, of its previous one.
fn stored_for<'a>(cx: Context<'a>, secret: &str) -> Option<&'a StoredSecret> {
    let pair = cx.spec.certificates.key_pairs.get(secret)?.as_ref().ok();
    let current = pair.and_then(|pair| copy_of(cx, &pair.fingerprint));
    current.or_else(|| copy_of(cx, &fingerprint_prefix(secret)))
}

/// `fingerprint` may be only the start of one.
fn copy_of<'a>(cx: Context<'a>, fingerprint: &str) -> Option<&'a StoredSecret> {
    let prefix = cx.spec.names.certificate_prefix() + fingerprint;
    stored(cx).filter(|it| it.name.starts_with(&prefix)).max_by_key(|it| is_presented(cx, it))
}

fn stored(cx: Context<'_>) -> impl Iterator<Item = &StoredSecret> {
    cx.cloud.certificates.iter().flatten()
}

fn is_presented(cx: Context, stored: &StoredSecret) -> bool {
    let listeners = cx.cloud.load_balancers.iter().flat_map(|tree| &tree.listeners);
    listeners.flat_map(|listener| listener.certificates()).any(|url| *url == stored.url)
}
