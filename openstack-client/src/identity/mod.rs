//! Keystone: one login shared by every request, and renewed before it expires.

mod access_rules;
mod catalog;
mod credential;
mod grant;
mod login;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::{Instant, timeout};
use url::Url;

use self::{catalog::ImpliedRegion, grant::CATALOG_RECHECK};
use crate::{
    Error, ErrorKind, Result,
    config::{Config, Service},
    error::ErrorDetails,
    transport::Transport,
};

pub(crate) use self::{access_rules::AccessRules, grant::IssuedToken};

/// How long a request whose token still works waits for an early renewal.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Longer, because Keystone may lock an account after repeated wrong passwords.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);

pub(crate) struct Keystone {
    config: Config,
    implied_region: OnceLock<ImpliedRegion>,
    current: parking_lot::Mutex<Option<Arc<IssuedToken>>>,
    /// When a failing endpoint last led to a login.
    reread_at: parking_lot::Mutex<Option<Instant>>,
    /// The last failed login. The lock is held during a login, so concurrent requests cause only
    /// one.
    last_failure: tokio::sync::Mutex<Option<FailedLogin>>,
}

struct FailedLogin {
    error: Error,
    retry_at: Instant,
}

impl Keystone {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            implied_region: OnceLock::new(),
            current: Default::default(),
            reread_at: Default::default(),
            last_failure: Default::default(),
        }
    }

    /// The configured region, or else the one that the first login found.
    pub fn region(&self) -> Option<&str> {
        self.config.region.as_deref().or_else(|| self.implied_region.get()?.name())
    }

    /// Whether a failure of `service` under `grant` is a reason to read the catalog again. Says so
    /// once in a while, however many requests fail.
    pub fn should_reread_catalog(&self, service: Service, grant: &IssuedToken) -> bool {
        let mut reread_at = self.reread_at.lock();
        let needs_renewal = !self.config.endpoint_overrides.contains_key(&service)
            && !grant.is_recent()
            && reread_at.is_none_or(|at| at.elapsed() >= CATALOG_RECHECK);
        if needs_renewal {
            *reread_at = Some(Instant::now());
        }
        needs_renewal
    }

    /// A token that is good as far as we know.
    pub async fn grant(&self, transport: &Transport) -> Result<Arc<IssuedToken>> {
        let current = self.current.lock().clone();
        match current {
            Some(grant) if !grant.needs_renewal() => Ok(grant),
            Some(grant) if !grant.has_expired() => {
                if self.last_failure.try_lock().is_err() {
                    return Ok(grant);
                }
                let renewal = timeout(RENEWAL_TIMEOUT, self.replace(transport, Some(&grant)));
                Ok(renewal.await.ok().and_then(Result::ok).unwrap_or(grant))
            }
            expired => self.replace(transport, expired.as_ref()).await,
        }
    }

    /// Forgets a token that a service has refused, unless it has been replaced already.
    pub fn discard(&self, refused: &Arc<IssuedToken>) {
        self.current.lock().take_if(|current| Arc::ptr_eq(current, refused));
    }

    /// A token, and the endpoint of `service` if it has one.
    pub async fn token_and_endpoint(
        &self,
        transport: &Transport,
        service: Service,
    ) -> Result<(Arc<IssuedToken>, Option<Url>)> {
        let mut grant = self.grant(transport).await?;
        let mut endpoint = grant.endpoint(service).await?;
        if endpoint.is_none() && !grant.is_recent() {
            grant = self.replace(transport, Some(&grant)).await?;
            endpoint = grant.endpoint(service).await?;
        }
        Ok((grant, endpoint))
    }

    pub fn not_in_catalog(&self, service: Service) -> Error {
        let interface = catalog::interface(self.config.interface);
        let problem = match self.region() {
            Some(region) => format!("the catalog has no {interface} endpoint in region {region:?}"),
            None => format!("the catalog has no {interface} endpoint"),
        };
        ErrorDetails::new(ErrorKind::NotInCatalog, service, problem)
            .remedy("compare [Global] region and os-endpoint-type with `openstack catalog list`")
            .into()
    }

    /// Logs in, unless someone else has replaced `stale` meanwhile.
    pub async fn replace(
        &self,
        transport: &Transport,
        stale: Option<&Arc<IssuedToken>>,
    ) -> Result<Arc<IssuedToken>> {
        let mut last_failure = self.last_failure.lock().await;
        let current = self.current.lock().clone();
        if let Some(newer) = current.filter(|now| !stale.is_some_and(|old| Arc::ptr_eq(now, old))) {
            return Ok(newer);
        }
        if let Some(failure) = last_failure.as_ref().filter(|f| Instant::now() < f.retry_at) {
            return Err(failure.error.clone());
        }
        // Boxed, so that the future of every request doesn't carry room for a login.
        match Box::pin(login::log_in(transport, &self.config, &self.implied_region)).await {
            Ok(grant) => {
                *last_failure = None;
                Ok(self.current.lock().insert(Arc::new(grant)).clone())
            }
            Err(error) => {
                let refused = error.kind() == ErrorKind::Unauthorized;
                let pause = if refused { PAUSE_AFTER_REFUSAL } else { PAUSE_AFTER_FAILURE };
                let retry_at = Instant::now() + pause;
                *last_failure = Some(FailedLogin { error: error.clone(), retry_at });
                Err(error)
            }
        }
    }
}
