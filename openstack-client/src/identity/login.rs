//! The request that turns a credential into a token.

use std::{sync::OnceLock, time::Duration};

use jiff::Timestamp;
use reqwest::{
    Method,
    header::{HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    AccessRules,
    catalog::{Catalog, ImpliedRegion},
    credential::{CredentialInfo, Expiry},
    grant::{IssuedToken, TokenAuth},
};
use crate::{
    Error, ErrorKind, ProjectId, Result,
    config::{ApplicationCredential, Config, Domain, Login, Named, Scope, Service},
    error::ErrorDetails,
    transport::{AUTH_TOKEN, Call, Effect, Transport, urls::Endpoint},
};

const SUBJECT_TOKEN: HeaderName = HeaderName::from_static("x-subject-token");
/// Keystone's default, for a token whose times can't be read.
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Token {
    issued_at: Option<String>,
    expires_at: Option<String>,
    project: Option<Project>,
    #[serde(default)]
    catalog: Catalog,
    #[serde(default)]
    application_credential: Restrictions,
    #[serde(default)]
    roles: Vec<Role>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Role {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
struct User {
    id: Option<String>,
    password_expires_at: Option<String>,
}

#[derive(Default, Deserialize)]
struct Restrictions {
    id: Option<String>,
    #[serde(default)]
    access_rules: AccessRules,
}

#[derive(Deserialize)]
struct Project {
    id: ProjectId,
}

pub(super) async fn log_in(
    transport: &Transport,
    config: &Config,
    implied_region: &OnceLock<ImpliedRegion>,
) -> Result<IssuedToken> {
    let keystone = Endpoint { url: &config.auth_url, service: Service::Identity, project: None };
    let url = keystone.versioned(&["auth", "tokens"]);
    let mut call = Call::new(Service::Identity, "token_create", Method::POST, url);
    call.effect = Effect::Read;
    call.region = config.region.clone().unwrap_or_default();
    call.secret = Some(secret(&config.login).clone());
    let mut given = None;
    if let Login::Token { token, scope: Scope::Default } = &config.login {
        // Exchanging the token would lose its scope, so it is only looked up.
        let token = given.insert(sensitive(token.expose_secret().as_bytes())?);
        call.method = Method::GET;
        call.headers.extend([(AUTH_TOKEN, token.clone()), (SUBJECT_TOKEN, token.clone())]);
    } else {
        call.body = Some(request_body(&config.login).to_string().into());
    }

    let reply = transport.perform(&call).await.map_err(|error| explain(error, &config.login))?;
    let token = match (given, reply.headers.get(SUBJECT_TOKEN)) {
        (Some(token), _) => token,
        (None, Some(token)) => sensitive(token.as_bytes())?,
        (None, None) => return Err(reply.malformed("it has no token")),
    };
    let described: Token = reply.field("token")?;
    let lifetime = described.lifetime().unwrap_or(USUAL_LIFETIME);
    let credential = described.credential(&config.login);
    let project = described.project.ok_or_else(|| {
        ErrorDetails::new(ErrorKind::Unauthorized, Service::Identity, "the login is for no project")
            .remedy("set [Global] tenant-id or tenant-name")
    })?;
    let mut catalog = described.catalog;
    if config.region.is_none() {
        keep_to_one_region(&mut catalog, config, implied_region)?;
    }
    let (issued, rules) =
        (TokenAuth { token, catalog }, described.application_credential.access_rules);
    IssuedToken::new(
        transport.http().clone(),
        config,
        issued,
        project.id,
        rules,
        lifetime,
        credential,
    )
    .await
}

fn keep_to_one_region(
    catalog: &mut Catalog,
    config: &Config,
    implied: &OnceLock<ImpliedRegion>,
) -> Result<()> {
    let region = match (ImpliedRegion::of(catalog, config), implied.get()) {
        (Ok(region), _) => implied.get_or_init(|| region),
        (Err(ambiguous), None) => return Err(ambiguous),
        (Err(ambiguous), Some(first)) => {
            tracing::warn!(
                region = first.name(),
                "the region in use stays, but the next start will fail: {ambiguous}"
            );
            first
        }
    };
    region.narrow(catalog);
    Ok(())
}

impl Token {
    fn credential(&self, login: &Login) -> CredentialInfo {
        let user = self.user.as_ref();
        let expiry = match login {
            Login::Password { .. } => {
                Expiry::Stated(user.and_then(|it| it.password_expires_at.clone()))
            }
            Login::Token { .. } => Expiry::Stated(self.expires_at.clone()),
            Login::ApplicationCredential { .. } => {
                let ids =
                    user.and_then(|it| it.id.clone()).zip(self.application_credential.id.clone());
                ids.map_or(Expiry::Stated(None), |(user, id)| Expiry::OfApplicationCredential {
                    user,
                    id,
                })
            }
        };
        let is_read_only =
            !self.roles.is_empty() && self.roles.iter().all(|role| role.name == "reader");
        CredentialInfo { is_read_only, expiry }
    }

    /// Both times are Keystone's, so a wrong clock on this machine doesn't matter.
    fn lifetime(&self) -> Option<Duration> {
        let time = |text: &Option<String>| text.as_ref()?.parse::<Timestamp>().ok();
        time(&self.expires_at)?.duration_since(time(&self.issued_at)?).try_into().ok()
    }
}

fn sensitive(token: &[u8]) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_bytes(token).map_err(|_| {
        ErrorDetails::new(
            ErrorKind::Unauthorized,
            Service::Identity,
            "the token has control characters",
        )
        .remedy("check [Global] token")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn secret(login: &Login) -> &SecretString {
    match login {
        Login::Password { password: secret, .. }
        | Login::Token { token: secret, .. }
        | Login::ApplicationCredential { secret, .. } => secret,
    }
}

fn request_body(login: &Login) -> Value {
    let secret = secret(login).expose_secret();
    let (method, proof, scope) = match login {
        Login::Password { user, scope, .. } => {
            let mut user = named(user);
            user["password"] = secret.into();
            ("password", json!({ "user": user }), scope)
        }
        Login::Token { scope, .. } => ("token", json!({ "id": secret }), scope),
        Login::ApplicationCredential { credential, .. } => {
            let proof = match credential {
                ApplicationCredential::Id(id) => json!({ "id": id, "secret": secret }),
                ApplicationCredential::Name { name, user } => {
                    json!({ "name": name, "user": named(user), "secret": secret })
                }
            };
            ("application_credential", proof, &Scope::Default)
        }
    };
    let mut auth = json!({ "identity": { "methods": [method], method: proof } });
    match scope {
        Scope::Default => {}
        Scope::Project(project) => auth["scope"] = json!({ "project": named(project) }),
        Scope::Trust(id) => auth["scope"] = json!({ "OS-TRUST:trust": { "id": id } }),
    }
    json!({ "auth": auth })
}

fn named(named: &Named) -> Value {
    match named {
        Named::Id(id) => json!({ "id": id }),
        Named::Name { name, domain: Domain::Id(id) } => {
            json!({ "name": name, "domain": { "id": id } })
        }
        Named::Name { name, domain: Domain::Name(domain) } => {
            json!({ "name": name, "domain": { "name": domain } })
        }
    }
}

/// Gives every refused login one kind, so that no caller can take Keystone's "trust not found"
/// for the absence of the resource that it asked for.
fn explain(error: Error, login: &Login) -> Error {
    use ErrorKind::{Forbidden, Invalid, NotFound, Unauthorized};
    if !matches!(error.kind(), Unauthorized | NotFound | Forbidden | Invalid) {
        return error;
    }
    let remedy = match login {
        Login::Password { scope: Scope::Trust(_), .. } => {
            "check [Global] trust-id, and the trustee's ID and password"
        }
        Login::Password { .. } => "check the user, password, project and domains in [Global]",
        Login::Token { .. } => "check [Global] token, which may have expired",
        Login::ApplicationCredential { .. } => {
            "check [Global] application-credential-id and -secret; the credential may have expired"
        }
    };
    ErrorDetails { kind: Unauthorized, ..error.details() }.remedy(remedy).into()
}
