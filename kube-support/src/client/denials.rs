//! Turns a 403 into a log line that says which permission to grant.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// A permission that stays missing is reported again after this long.
const REMINDER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Denials {
    reported: Mutex<HashMap<Denial, Instant>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Denial {
    identity: String,
    verb: String,
    resource: String,
}

impl Denials {
    /// Takes the body of a 403. One that is not about a permission, as from a namespace that is
    /// being deleted, is left to the caller.
    pub fn report(&self, body: &[u8]) {
        let Ok(status) = serde_json::from_slice::<kube::core::Status>(body) else { return };
        let Some(denial) = Denial::parse(&status.message) else { return };
        let Denial { identity, verb, resource } = &denial;
        if denial.is_expected() {
            tracing::debug!(identity, verb, resource, "an optional permission is missing");
        } else if self.should_log(&denial) {
            tracing::error!(
                identity,
                verb,
                resource,
                "a Kubernetes permission is missing; grant it in a role bound to this identity"
            );
        }
    }

    fn should_log(&self, denial: &Denial) -> bool {
        let mut reported = self.reported.lock();
        reported.retain(|_, at| at.elapsed() < REMINDER);
        let news = !reported.contains_key(denial);
        if news {
            reported.insert(denial.clone(), Instant::now());
        }
        news
    }
}

impl Denial {
    /// Only the API server knows who it took us for, and it says so only in its message.
    fn parse(message: &str) -> Option<Self> {
        let (_, rest) = message.split_once("User \"")?;
        let (identity, rest) = rest.split_once("\" cannot ")?;
        let (verb, rest) = rest.split_once(" resource \"")?;
        let (resource, rest) = rest.split_once("\" in API group \"")?;
        let resource = match rest.split_once('"')? {
            ("", _) => resource.to_owned(),
            (group, _) => format!("{resource}.{group}"),
        };
        Some(Self { identity: identity.to_owned(), verb: verb.to_owned(), resource })
    }

    /// Upstream's role can't read the cluster's ID or EndpointSlices, and we do without them.
    fn is_expected(&self) -> bool {
        matches!(
            self.resource.as_str(),
            "namespaces" | "endpointslices.discovery.k8s.io" | "endpoints"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_news_once() {
        let message = r#"leases.coordination.k8s.io "a" is forbidden: User "system:me" cannot get resource "leases" in API group "coordination.k8s.io" in the namespace "b""#;
        let denial = Denial::parse(message).unwrap();
        assert_eq!(
            [&denial.identity, &denial.verb, &denial.resource],
            ["system:me", "get", "leases.coordination.k8s.io"]
        );
        let denials = Denials::default();
        assert!(denials.should_log(&denial));
        assert!(!denials.should_log(&denial));
    }

    #[test]
    fn a_terminating_namespace_is_no_missing_permission() {
        let message = r#"events "e" is forbidden: unable to create new content in namespace web because it is being terminated"#;
        assert_eq!(Denial::parse(message), None);
    }
}
