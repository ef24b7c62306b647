//! Builds a request to one service. It logs in again after a 401, or when an endpoint fails.

pub(crate) mod pages;

use std::fmt::Display;

use bytes::Bytes;
use osauth::{
    ApiVersion,
    services::{COMPUTE, VersionedService},
};
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::SecretString;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use url::Url;

use crate::{
    Cloud, Error, ErrorKind, Result,
    config::Service,
    error::ErrorDetails,
    identity::AccessRules,
    transport::{AccessRuleMatch, Call, reply::Reply, urls::Endpoint},
};

/// One service's API. Paths are relative to its versioned root, and `metric` is the `request`
/// label of the metrics.
#[derive(Debug, Clone)]
pub(crate) struct Api {
    cloud: Cloud,
    service: Service,
    for_nodes: bool,
}

#[must_use]
pub(crate) struct Request {
    api: Api,
    metric: &'static str,
    method: Method,
    /// `None` is the unversioned root.
    path: Option<Vec<String>>,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    body: Result<Option<Bytes>>,
    secret: Option<SecretString>,
}

impl Cloud {
    pub(crate) fn api(&self, service: Service) -> Api {
        Api { cloud: self.clone(), service, for_nodes: false }
    }
}

impl Api {
    /// Requests for nodes and routes have their own share of the limiter.
    pub fn for_nodes(&self) -> Self {
        Self { for_nodes: true, ..self.clone() }
    }

    pub fn get(&self, metric: &'static str, path: &[&str]) -> Request {
        self.request(Method::GET, metric, path)
    }

    /// Never repeated once the service may have acted on it.
    pub fn post(&self, metric: &'static str, path: &[&str]) -> Request {
        self.request(Method::POST, metric, path)
    }

    pub fn put(&self, metric: &'static str, path: &[&str]) -> Request {
        self.request(Method::PUT, metric, path)
    }

    pub fn delete(&self, metric: &'static str, path: &[&str]) -> Request {
        self.request(Method::DELETE, metric, path)
    }

    /// The document that lists the service's API versions.
    pub fn versions(&self, metric: &'static str) -> Request {
        Request { path: None, ..self.get(metric, &[]) }
    }

    fn request(&self, method: Method, metric: &'static str, path: &[&str]) -> Request {
        // A URL drops such segments, which would turn a resource into its collection.
        let body = match path.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            Some(segment) => Err(self.invalid(format!("{segment:?} is not an ID"))),
            None => Ok(None),
        };
        let prefix = (self.service == Service::LoadBalancer).then_some("lbaas");
        Request {
            api: self.clone(),
            metric,
            method,
            path: Some(prefix.iter().chain(path).map(|&segment| segment.to_owned()).collect()),
            query: Vec::new(),
            headers: HeaderMap::new(),
            body,
            secret: None,
        }
    }

    fn invalid(&self, problem: String) -> Error {
        ErrorDetails::new(ErrorKind::Invalid, self.service, format!("not sent: {problem}")).into()
    }
}

impl Request {
    /// Adds a parameter, even if it has that key already.
    pub fn query(mut self, key: &str, value: impl Display) -> Self {
        self.query.push((key.to_owned(), value.to_string()));
        self
    }

    pub fn query_all(self, key: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        values.into_iter().fold(self, |request, value| request.query(key, value))
    }

    pub fn json(mut self, body: &impl Serialize) -> Self {
        let encoded = serde_json::to_vec(body).map_err(|error| self.api.invalid(error.to_string()));
        self.body = self.body.and(encoded).map(|body| Some(body.into()));
        self
    }

    /// Names a part of the body that no error may quote.
    pub fn redacting(self, secret: SecretString) -> Self {
        Self { secret: Some(secret), ..self }
    }

    /// Makes Neutron refuse the write if the resource has changed since `revision`.
    pub fn if_revision(self, revision: Option<u64>) -> Self {
        let Some(revision) = revision else { return self };
        self.header("if-match", &format!("revision_number={revision}"))
    }

    pub fn nova_microversion(mut self, version: ApiVersion) -> Self {
        self.headers.extend([COMPUTE.get_version_header(version)]);
        self
    }

    /// An invalid `value` is dropped silently, so it must never be a user's text.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        let name = HeaderName::from_static(name);
        self.headers.extend(HeaderValue::try_from(value).map(|value| (name, value)));
        self
    }

    /// The resource in the answer's field `envelope`.
    pub async fn fetch<T: DeserializeOwned>(self, envelope: &str) -> Result<T> {
        self.execute(&[]).await?.field(envelope)
    }

    /// Like [`Self::fetch`], but `None` if the service itself says that there is no such thing.
    pub async fn find<T: DeserializeOwned>(self, envelope: &str) -> Result<Option<T>> {
        match self.fetch(envelope).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Like [`Self::find`], but only if the service's refusal names `id`.
    pub async fn find_by_id<T: DeserializeOwned>(
        self,
        envelope: &str,
        id: &str,
    ) -> Result<Option<T>> {
        let service = self.api.service;
        match self.fetch(envelope).await {
            Ok(resource) => Ok(Some(resource)),
            Err(error) if error.says_is_missing(id) => Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::malformed(service, &format!("a 404 that doesn't name the {envelope}")))
            }
            Err(error) => Err(error),
        }
    }

    /// The first page, or the one that the query's marker starts.
    pub async fn page<T: DeserializeOwned>(self, envelope: &str) -> Result<pages::Page<T>> {
        pages::read_one(&self.execute(&[]).await?, envelope)
    }

    /// Every item of every page, each once, or an error.
    pub async fn list<T: DeserializeOwned>(self, envelope: &str) -> Result<Vec<T>> {
        let request = &self;
        pages::read_all(|position| async move { request.execute(&position).await }, envelope).await
    }

    /// The whole body.
    pub async fn read<T: DeserializeOwned>(self) -> Result<T> {
        self.execute(&[]).await?.parse()
    }

    pub async fn send(self) -> Result<()> {
        self.execute(&[]).await.map(drop)
    }

    /// Sends `body` in the field `envelope`.
    pub async fn write(self, envelope: &str, body: impl Serialize) -> Result<()> {
        self.json(&json!({ envelope: body })).send().await
    }

    /// Like [`Self::send`], but what is gone already counts as removed.
    pub async fn remove(self) -> Result<()> {
        match self.send().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// Like [`Self::remove`], but only if the service's refusal names `id`.
    pub async fn remove_by_id(self, id: &str) -> Result<()> {
        self.send()
            .await
            .or_else(|error| if error.says_is_missing(id) { Ok(()) } else { Err(error) })
    }

    /// Sends the request with `position` added to its query.
    async fn execute(&self, position: &[(String, String)]) -> Result<Reply> {
        // Boxed, so that callers' futures stay small.
        Box::pin(async {
            match self.with_token(position, false).await {
                // A 401 comes before the service acts, so even a create can be sent again.
                Err(error)
                    if error.kind() == ErrorKind::Unauthorized
                        && error.service() == self.api.service =>
                {
                    self.with_token(position, true).await
                }
                other => other,
            }
        })
        .await
    }

    async fn with_token(&self, position: &[(String, String)], fresh_token: bool) -> Result<Reply> {
        let Api { cloud, service, for_nodes } = &self.api;
        let body = self.body.clone()?;
        let (grant, endpoint) =
            cloud.identity().token_and_endpoint(cloud.transport(), *service).await?;
        let endpoint = endpoint.ok_or_else(|| cloud.identity().not_in_catalog(*service))?;
        let endpoint =
            Endpoint { url: &endpoint, service: *service, project: Some(grant.project()) };
        let (mut url, access) = self.url(endpoint, grant.access_rules());
        for (key, value) in self.query.iter().chain(position) {
            url.query_pairs_mut().append_pair(key, value);
        }
        let call = Call {
            session: Some(grant.session().clone()),
            token: Some(grant.token().clone()),
            headers: self.headers.clone(),
            body,
            fresh_token,
            access,
            secret: self.secret.clone(),
            for_nodes: *for_nodes,
            region: cloud.region_in_use().unwrap_or_default().to_owned(),
            ..Call::new(*service, self.metric, self.method.clone(), url)
        };
        let error = match cloud.transport().perform(&call).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        match error.kind() {
            // The access rules deny the request, so this is a missing permission. An old token is
            // replaced first, in case the service allows more than we read from the rules.
            ErrorKind::Unauthorized
                if access == AccessRuleMatch::Denied && (fresh_token || grant.is_recent()) =>
            {
                return Err(ErrorDetails { kind: ErrorKind::Forbidden, ..error.details() }.into());
            }
            ErrorKind::Unauthorized if !fresh_token => cloud.identity().discard(&grant),
            _ if may_have_moved(&error) => cloud.reread_catalog(*service, grant),
            _ => {}
        }
        Err(error)
    }

    /// The usual URL, unless the access rules allow only another with the same meaning.
    fn url(&self, endpoint: Endpoint, rules: &AccessRules) -> (Url, AccessRuleMatch) {
        let (service, root) = (endpoint.service, endpoint.root());
        // The list of versions is public.
        let Some(path) = &self.path else { return (root, AccessRuleMatch::Unrestricted) };
        let usual = endpoint.versioned(path);
        if !rules.exist() {
            return (usual, AccessRuleMatch::Unrestricted);
        }
        let mut urls = [usual.clone()].into_iter().chain(endpoint.alias(path));
        match urls.find(|url| rules.allow(service, &self.method, &root, url)) {
            Some(allowed) => (allowed, AccessRuleMatch::Allowed),
            None => (usual, AccessRuleMatch::Denied),
        }
    }
}

/// Whether the error suggests that the service has moved to another endpoint.
fn may_have_moved(error: &Error) -> bool {
    use ErrorKind::*;
    match error.kind() {
        Server | Overloaded | Unreachable | Timeout | Malformed => true,
        // A gateway's refusal has no message in the service's format.
        Forbidden => error.cloud_message().is_none(),
        _ => false,
    }
}
