//! Bearer tokens that change while we run.

use std::{path::PathBuf, time::Duration};

use http::HeaderValue;
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, Client, api::PostParams};
use tokio::{sync::Mutex, time::Instant};

use crate::error::explain;

const ACCOUNT_NAMESPACE: &str = "kube-system";
const TOKEN_LIFETIME_SECONDS: i64 = 3600;
/// Under the ten minutes that are the least an API server may cut a token's life to.
const ACCOUNT_REFRESH: Duration = Duration::from_secs(8 * 60);
const FILE_REFRESH: Duration = Duration::from_secs(60);
const REFRESH_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read the token file {}: {cause}", .path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("can't get a token for the service account {ACCOUNT_NAMESPACE}/{name}: {cause}")]
    Account { name: &'static str, cause: String },
    #[error("the Kubernetes token is empty or is not text")]
    Malformed,
}

pub struct Credentials {
    source: TokenSource,
    /// Held across a refresh, so that many requests cause one.
    current: Mutex<Option<Token>>,
}

enum TokenSource {
    File(PathBuf),
    Account { accounts: Box<Api<ServiceAccount>>, name: &'static str },
}

struct Token {
    header: HeaderValue,
    refresh_at: Instant,
}

impl Credentials {
    pub fn from_file(path: PathBuf) -> Self {
        Self { source: TokenSource::File(path), current: Mutex::default() }
    }

    /// Tokens that `issuer` asks for. It creates the account if need be.
    pub fn of_service_account(issuer: Client, name: &'static str) -> Self {
        let accounts = Box::new(Api::namespaced(issuer, ACCOUNT_NAMESPACE));
        Self { source: TokenSource::Account { accounts, name }, current: Mutex::default() }
    }

    /// The value of the `Authorization` header.
    pub async fn header(&self) -> Result<HeaderValue, Error> {
        let mut current = self.current.lock().await;
        if let Some(token) = current.as_ref().filter(|token| Instant::now() < token.refresh_at) {
            return Ok(token.header.clone());
        }
        let token = match (self.source.fetch().await, current.take()) {
            (Ok(token), _) => token,
            (Err(error), None) => return Err(error),
            (Err(error), Some(old)) => {
                tracing::warn!("{error}; the previous token stays in use");
                Token { refresh_at: Instant::now() + REFRESH_RETRY, ..old }
            }
        };
        Ok(current.insert(token).header.clone())
    }

    /// Forgets a token that got a 401, unless another request has already replaced it.
    pub async fn rejected(&self, header: &HeaderValue) {
        self.current.lock().await.take_if(|token| token.header == header);
    }
}

impl TokenSource {
    async fn fetch(&self) -> Result<Token, Error> {
        let (token, refresh) = match self {
            Self::File(path) => {
                let token = tokio::fs::read_to_string(path).await;
                (token.map_err(|cause| Error::File { path: path.clone(), cause })?, FILE_REFRESH)
            }
            Self::Account { accounts, name } => {
                let token = issue(accounts, name).await;
                (token.map_err(|e| Error::Account { name, cause: explain(&e) })?, ACCOUNT_REFRESH)
            }
        };
        let token = Some(token.trim()).filter(|token| !token.is_empty()).ok_or(Error::Malformed)?;
        let mut header =
            HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Error::Malformed)?;
        header.set_sensitive(true);
        Ok(Token { header, refresh_at: Instant::now() + refresh })
    }
}

async fn issue(accounts: &Api<ServiceAccount>, name: &str) -> kube::Result<String> {
    match request_token(accounts, name).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => {}
        outcome => return outcome,
    }
    let mut account = ServiceAccount::default();
    account.metadata.name = Some(name.to_owned());
    match accounts.create(&PostParams::default(), &account).await {
        Ok(_) => tracing::info!("created the service account {ACCOUNT_NAMESPACE}/{name}"),
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        Err(error) => return Err(error),
    }
    request_token(accounts, name).await
}

async fn request_token(accounts: &Api<ServiceAccount>, name: &str) -> kube::Result<String> {
    let spec =
        TokenRequestSpec { expiration_seconds: Some(TOKEN_LIFETIME_SECONDS), ..Default::default() };
    let request = TokenRequest { spec, ..Default::default() };
    let issued: TokenRequest =
        accounts.create_subresource("token", name, &PostParams::default(), &request).await?;
    Ok(issued.status.map(|status| status.token).unwrap_or_default())
}
