//! Who may call the endpoint. The cluster decides, as it does for its own components.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use connection::{
    WriteGate,
    tls::{Purpose, Roots},
};
use http::{header::AUTHORIZATION, request::Parts};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::ConfigMap,
};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};
use tokio::sync::Semaphore;

use crate::{
    client::{Cluster, Rate},
    error::explain,
    flags::EndpointFlags,
};

/// Anyone can make us ask the API server, so both how often and how many at once are capped.
const REVIEW_RATE: Rate = Rate { per_second: 20.0, burst: 40 };
const MAX_REVIEWS: usize = 16;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("this path needs a valid bearer token or client certificate")]
    Unidentified,
    #[error("{user} may not get {path}; it needs a ClusterRole with that nonResourceURL")]
    Forbidden { user: String, path: String },
    #[error("too many requests are waiting for authentication")]
    Busy,
    #[error("the cluster could not be asked about this request; see the controller's log")]
    Undecided,
}

pub struct Authorizer {
    open_paths: Vec<String>,
    client_ca_file: Option<PathBuf>,
    authentication: kube::Client,
    authorization: kube::Client,
    reviews: Semaphore,
    complained_at: Mutex<Option<Instant>>,
}

impl Authorizer {
    pub fn new(flags: &EndpointFlags, cluster: &Cluster) -> anyhow::Result<Self> {
        // Reviews are POSTs that change nothing, and a standby needs them too.
        let client = |kubeconfig: &Option<PathBuf>| {
            let cluster = cluster.with_kubeconfig(kubeconfig.as_deref())?;
            anyhow::Ok(cluster.client(REVIEW_RATE, WriteGate::open()))
        };
        if let Some(path) = &flags.client_ca_file {
            roots_from_file(path)?;
        }
        Ok(Self {
            open_paths: flags.authorization_always_allow_paths.clone(),
            client_ca_file: flags.client_ca_file.clone(),
            authentication: client(&flags.authentication_kubeconfig)?,
            authorization: client(&flags.authorization_kubeconfig)?,
            reviews: Semaphore::new(MAX_REVIEWS),
            complained_at: Mutex::default(),
        })
    }

    pub async fn admit(
        &self,
        request: &Parts,
        certificates: &[CertificateDer<'static>],
    ) -> Result<(), AccessError> {
        let path = request.uri.path();
        if self.open_paths.iter().any(|pattern| covers(pattern, path)) {
            return Ok(());
        }
        let _slot = self.reviews.try_acquire().map_err(|_| AccessError::Busy)?;
        let user = self.identify(request, certificates).await.map_err(|e| self.undecided(&e))?;
        let user = user.ok_or(AccessError::Unidentified)?;
        let name = user.username.clone().unwrap_or_default();
        if self.may_get(user, path).await.map_err(|e| self.undecided(&e))? {
            Ok(())
        } else {
            Err(AccessError::Forbidden { user: name, path: path.to_owned() })
        }
    }

    /// Prometheus may send both a certificate and a token, and either is enough.
    async fn identify(
        &self,
        request: &Parts,
        certificates: &[CertificateDer<'static>],
    ) -> anyhow::Result<Option<UserInfo>> {
        match (self.certificate_user(certificates).await, bearer_token(request)) {
            (Ok(None) | Err(_), Some(token)) => self.token_user(token).await,
            (outcome, _) => outcome,
        }
    }

    async fn certificate_user(
        &self,
        certificates: &[CertificateDer<'static>],
    ) -> anyhow::Result<Option<UserInfo>> {
        let Some((leaf, intermediates)) = certificates.split_first() else { return Ok(None) };
        // Read each time, so that a replaced CA counts at once.
        let roots = match &self.client_ca_file {
            Some(path) => roots_from_file(path)?,
            None => self.cluster_roots().await?,
        };
        let verified = roots.verify(leaf, intermediates, Purpose::Client, UnixTime::now());
        Ok(verified.ok().and_then(|()| subject(leaf)))
    }

    /// The API server publishes the CA that it trusts for clients.
    async fn cluster_roots(&self) -> anyhow::Result<Roots> {
        let maps = Api::<ConfigMap>::namespaced(self.authentication.clone(), "kube-system");
        let map = maps.get("extension-apiserver-authentication").await;
        let map = map.map_err(|error| anyhow!(explain(&error)));
        map.and_then(|map| {
            let pem = map.data.unwrap_or_default().remove("client-ca-file").unwrap_or_default();
            roots(pem.as_bytes())
        })
        .context("can't learn the cluster's client CA; pass --client-ca-file")
    }

    async fn token_user(&self, token: &str) -> anyhow::Result<Option<UserInfo>> {
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
        let review = TokenReview { spec, ..Default::default() };
        let reviews = Api::all(self.authentication.clone());
        let review =
            reviews.create(&PostParams::default(), &review).await.map_err(failed_review)?;
        Ok(review.status.filter(|status| status.authenticated == Some(true)).and_then(|s| s.user))
    }

    async fn may_get(&self, user: UserInfo, path: &str) -> anyhow::Result<bool> {
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(path.to_owned()),
                verb: Some("get".to_owned()),
            }),
            resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let reviews = Api::all(self.authorization.clone());
        let review =
            reviews.create(&PostParams::default(), &review).await.map_err(failed_review)?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// The cause goes to the log and not to a stranger, who must not be able to flood it either.
    fn undecided(&self, error: &anyhow::Error) -> AccessError {
        let mut complained_at = self.complained_at.lock();
        if complained_at.is_none_or(|at| at.elapsed() >= COMPLAINT_INTERVAL) {
            *complained_at = Some(Instant::now());
            tracing::warn!("can't authenticate a caller of the endpoint: {error:#}");
        }
        AccessError::Undecided
    }
}

fn failed_review(error: kube::Error) -> anyhow::Error {
    match &error {
        kube::Error::Api(status) if status.is_forbidden() => {
            anyhow!("{}; bind the ClusterRole system:auth-delegator", status.message)
        }
        _ => anyhow!(explain(&error)),
    }
}

/// A pattern is a path, or a prefix and `*`. Its leading slash is optional.
fn covers(pattern: &str, path: &str) -> bool {
    let [pattern, path] = [pattern, path].map(|text| text.trim().trim_start_matches('/'));
    pattern.strip_suffix('*').map_or(pattern == path, |prefix| path.starts_with(prefix))
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

/// As in Kubernetes, the common name is the user and the organizations are the groups.
fn subject(certificate: &CertificateDer<'_>) -> Option<UserInfo> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let subject = certificate.subject();
    let name = subject.iter_common_name().last()?.as_str().ok().filter(|name| !name.is_empty())?;
    let groups = subject.iter_organization().filter_map(|group| group.as_str().ok());
    let groups = groups.chain(["system:authenticated"]).map(str::to_owned).collect();
    Some(UserInfo { username: Some(name.to_owned()), groups: Some(groups), ..Default::default() })
}

fn roots_from_file(path: &Path) -> anyhow::Result<Roots> {
    let pem = std::fs::read(path).map_err(anyhow::Error::from);
    pem.and_then(|pem| roots(&pem))
        .with_context(|| format!("can't use --client-ca-file {}", path.display()))
}

fn roots(pem: &[u8]) -> anyhow::Result<Roots> {
    Roots::from_pem(pem).context("it holds no PEM certificate")
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn an_open_path_is_exact_unless_it_ends_in_a_star() {
        assert!(covers("/healthz", "/healthz"));
        assert!(covers("metrics", "/metrics"));
        assert!(covers("/metr*", "/metrics"));
        assert!(!covers("/metr", "/metrics"));
        assert!(!covers("/", "/metrics"));
        assert!(!covers("", "/metrics"));
    }
}
