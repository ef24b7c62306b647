//! Whether RBAC allows what the chosen controllers do.

use cli_support::check::{Check, CheckResult, check};
use connection::WriteGate;
use controllers::settings::Settings;
use futures::future::try_join_all;
use kube::Client;
use kube_support::{
    client::{Cluster, Rate},
    explain,
};
use serde_json::{Value, json};

use crate::flags::Flags;

const ACCOUNT_NAMESPACE: &str = "kube-system";
const ACCESS_REVIEWS: &str = "subjectaccessreviews.authorization.k8s.io";
const TOKEN_REVIEWS: &str = "tokenreviews.authentication.k8s.io";

/// Who does something, when each controller has an account of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Pod,
    Account(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Permission<'a> {
    actor: Actor,
    /// As `kubectl auth can-i` writes it: `resource[.group][/subresource]`.
    resource: &'static str,
    verb: &'static str,
    /// Empty for all.
    namespace: &'a str,
    /// Empty for all.
    name: &'a str,
}

impl Permission<'_> {
    fn create(resource: &'static str) -> Self {
        Self { actor: Actor::Pod, resource, verb: "create", namespace: "", name: "" }
    }
}

pub async fn check_all(cluster: &Cluster, flags: &Flags, settings: &Settings) -> Vec<CheckResult> {
    // A review is a POST, which a closed gate would stop, but the API server stores nothing of it.
    let reviewer = Reviewer(cluster.client(Rate::from(&flags.kubernetes), WriteGate::open()));
    let mut results = Vec::new();
    let may_ask_about_others =
        reviewer.allows(&Permission::create(ACCESS_REVIEWS)).await.unwrap_or(false);
    for needs in needs(flags, settings).chunk_by(|one, other| one.actor == other.actor) {
        let Some(Permission { actor, .. }) = needs.first() else { continue };
        let user = match actor {
            Actor::Pod => reviewer.own_name().await,
            Actor::Account(account) => account_user(account),
        };
        let check = check(format_args!("permissions of {user}"));
        if *actor != Actor::Pod && !may_ask_about_others {
            results.push(check.skip("asking about it needs the system:auth-delegator role"));
            continue;
        }
        results.push(match reviewer.denied(needs).await {
            Ok(denied) if denied.is_empty() => check.ok("all that it needs"),
            Ok(denied) => check.fail(
                format_args!("it may not {}", list(&denied)),
                "grant that in a role bound to it, as the project's manifests do",
            ),
            Err(error) => check.fail(explain(&error), "check the credentials in --kubeconfig"),
        });
    }
    if flags.endpoint.secure_port != 0 && flags.endpoint.authorization_kubeconfig.is_none() {
        results.push(metrics(check("permissions for /metrics"), &reviewer).await);
    }
    results
}

async fn metrics(check: Check, reviewer: &Reviewer) -> CheckResult {
    let needs = [TOKEN_REVIEWS, ACCESS_REVIEWS].map(Permission::create);
    match reviewer.denied(&needs).await {
        Ok(denied) if denied.is_empty() => check.ok("callers can be checked"),
        Ok(denied) => check.warn(
            format_args!("it may not {}, so scrapes are refused", list(&denied)),
            "bind the system:auth-delegator role to it",
        ),
        Err(error) => check.skip(explain(&error)),
    }
}

/// Sorted by actor.
fn needs<'a>(flags: &'a Flags, settings: &Settings) -> Vec<Permission<'a>> {
    let separate = flags.kubernetes.use_service_account_credentials;
    let account = |name| if separate { Actor::Account(name) } else { Actor::Pod };
    let mut needs = Vec::new();
    let mut need = |actor, resource, verbs: &[&'static str], (namespace, name)| {
        needs.extend(verbs.iter().map(|verb| Permission {
            actor,
            resource,
            verb,
            namespace,
            name,
        }));
    };
    let anywhere = ("", "");

    need(Actor::Pod, "nodes", &["list", "watch"], anywhere);
    if flags.election.enabled {
        let (namespace, name) = (flags.election.namespace.as_str(), flags.election.name.as_str());
        need(Actor::Pod, "leases.coordination.k8s.io", &["get", "update"], (namespace, name));
        need(Actor::Pod, "leases.coordination.k8s.io", &["create"], (namespace, ""));
    }
    let mut writers = Vec::new();
    if settings.node.is_some() || settings.lifecycle.is_some() {
        let node = *writers.push_mut(account("node-controller"));
        need(node, "nodes", &["list", "patch"], anywhere);
        if settings.node.is_some() {
            need(node, "nodes/status", &["patch"], anywhere);
        }
        if settings.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.delete_missing) {
            need(node, "nodes", &["delete"], anywhere);
        }
    }
    if settings.route.is_some() {
        need(*writers.push_mut(account("route-controller")), "nodes/status", &["patch"], anywhere);
    }
    if settings.service.is_some() {
        let service = *writers.push_mut(account("service-controller"));
        need(Actor::Pod, "services", &["list", "watch"], anywhere);
        need(service, "services/status", &["patch"], anywhere);
        need(account("cloud-controller-manager"), "services", &["list", "patch"], anywhere);
    }
    for writer in writers {
        need(writer, "events", &["create", "patch"], anywhere);
    }
    let token = |need: &Permission| match need.actor {
        Actor::Pod => None,
        Actor::Account(name) => Some(Permission {
            namespace: ACCOUNT_NAMESPACE,
            name,
            ..Permission::create("serviceaccounts/token")
        }),
    };
    needs.extend(Vec::from_iter(needs.iter().filter_map(token)));
    needs.sort();
    needs.dedup();
    needs
}

fn account_user(account: &str) -> String {
    format!("system:serviceaccount:{ACCOUNT_NAMESPACE}:{account}")
}

fn list(needs: &[&Permission]) -> String {
    let mut items: Vec<_> = needs.iter().map(|n| format!("{} {}", n.verb, n.resource)).collect();
    items.dedup();
    items.join(", ")
}

/// Asks the API server about identities and permissions, and nothing else.
struct Reviewer(Client);

impl Reviewer {
    async fn own_name(&self) -> String {
        let review = self.review("authentication.k8s.io", "selfsubjectreviews", json!({})).await;
        let name = review.as_ref().ok().and_then(|status| status["userInfo"]["username"].as_str());
        name.unwrap_or("this identity").to_owned()
    }

    async fn denied<'a>(
        &self,
        needs: &'a [Permission<'a>],
    ) -> kube::Result<Vec<&'a Permission<'a>>> {
        let verdicts = try_join_all(needs.iter().map(|need| self.allows(need))).await?;
        Ok(needs
            .iter()
            .zip(verdicts)
            .filter(|(_, allowed)| !allowed)
            .map(|(need, _)| need)
            .collect())
    }

    async fn allows(&self, need: &Permission<'_>) -> kube::Result<bool> {
        let (resource, subresource) = need.resource.split_once('/').unwrap_or((need.resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let attributes = json!({
            "group": group, "resource": resource, "subresource": subresource,
            "verb": need.verb, "namespace": need.namespace, "name": need.name,
        });
        let (plural, spec) = match need.actor {
            Actor::Pod => ("selfsubjectaccessreviews", json!({"resourceAttributes": attributes})),
            Actor::Account(account) => {
                let accounts = "system:serviceaccounts";
                let in_namespace = format!("{accounts}:{ACCOUNT_NAMESPACE}");
                let groups = ["system:authenticated", accounts, &in_namespace];
                let user = account_user(account);
                let spec =
                    json!({"resourceAttributes": attributes, "user": user, "groups": groups});
                ("subjectaccessreviews", spec)
            }
        };
        let status = self.review("authorization.k8s.io", plural, json!({"spec": spec})).await?;
        Ok(status["allowed"] == true)
    }

    /// Returns the review's status.
    async fn review(&self, group: &str, plural: &str, body: Value) -> kube::Result<Value> {
        let collection = kube::core::Request::new(format!("/apis/{group}/v1/{plural}"));
        let request = collection.create(&Default::default(), body.to_string().into_bytes());
        let reply: Value = self.0.request(request.map_err(kube::Error::BuildRequest)?).await?;
        Ok(reply["status"].clone())
    }
}
