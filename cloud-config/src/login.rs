//! Chooses the way to log in from the keys of `[Global]`.

use openstack_client::config::{ApplicationCredential, Domain, Login, Named, Scope};
use secrecy::SecretString;

use crate::{keys, schema::Key, table::Table};

#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error(
        "there are no credentials; in [Global], set application-credential-id and \
         application-credential-secret, or username, password and tenant-id, or use-clouds"
    )]
    Credentials,
    #[error("application-credential-secret is missing or empty")]
    CredentialSecret,
    #[error("application-credential-secret needs application-credential-id")]
    Credential,
    #[error("application-credential-name needs username or user-id")]
    CredentialUser,
    #[error("password is missing or empty")]
    Password,
    #[error("the password needs username or user-id")]
    User,
}

/// In the order in which they are preferred.
const SECRETS: [&Key<SecretString>; 4] =
    [&keys::CREDENTIAL_SECRET, &keys::TOKEN, &keys::TRUSTEE_PASSWORD, &keys::PASSWORD];

pub fn has_secret(global: &Table) -> bool {
    SECRETS.iter().any(|key| global.has(&key.0))
}

pub fn read(global: &Table) -> Result<Login, Missing> {
    let trust = global.get(&keys::TRUST_ID);
    let trustee = trust.as_ref().and_then(|_| global.get(&keys::TRUSTEE_ID));
    let trustee_password = trust.as_ref().and_then(|_| global.get(&keys::TRUSTEE_PASSWORD));
    let user = trustee.map(Named::Id).or_else(|| user(global));
    let scope = trust.map(Scope::Trust).or_else(|| project(global).map(Scope::Project));
    let scope = scope.unwrap_or(Scope::Default);

    if let Some(secret) = global.get(&keys::CREDENTIAL_SECRET) {
        warn_of_unused(global, &keys::CREDENTIAL_SECRET);
        return Ok(Login::ApplicationCredential { credential: credential(global, user)?, secret });
    }
    if let Some(token) = global.get(&keys::TOKEN) {
        warn_of_unused(global, &keys::TOKEN);
        return Ok(Login::Token { token, scope });
    }
    match (user, trustee_password.or_else(|| global.get(&keys::PASSWORD))) {
        (Some(user), Some(password)) => Ok(Login::Password { user, password, scope }),
        (None, Some(_)) => Err(Missing::User),
        _ if global.has(&keys::CREDENTIAL_ID.0) || global.has(&keys::CREDENTIAL_NAME.0) => {
            Err(Missing::CredentialSecret)
        }
        (Some(_), None) => Err(Missing::Password),
        (None, None) => Err(Missing::Credentials),
    }
}

fn warn_of_unused(global: &Table, used: &Key<SecretString>) {
    for unused in SECRETS.iter().filter(|key| key.0.name != used.0.name && global.has(&key.0)) {
        global.warn(unused, format_args!("ignored, since {} is set", used.0.name));
    }
}

fn credential(global: &Table, user: Option<Named>) -> Result<ApplicationCredential, Missing> {
    if let Some(id) = global.get(&keys::CREDENTIAL_ID) {
        return Ok(ApplicationCredential::Id(id));
    }
    let name = global.get(&keys::CREDENTIAL_NAME).ok_or(Missing::Credential)?;
    Ok(ApplicationCredential::Name { name, user: user.ok_or(Missing::CredentialUser)? })
}

fn user(global: &Table) -> Option<Named> {
    let domain = domain(global, &keys::USER_DOMAIN_ID, &keys::USER_DOMAIN_NAME);
    named(global, &keys::USER_ID, &keys::USERNAME, domain)
}

fn project(global: &Table) -> Option<Named> {
    let domain = domain(global, &keys::TENANT_DOMAIN_ID, &keys::TENANT_DOMAIN_NAME);
    named(global, &keys::TENANT_ID, &keys::TENANT_NAME, domain)
}

fn named(global: &Table, id: &Key<String>, name: &Key<String>, domain: Domain) -> Option<Named> {
    global.get(id).map(Named::Id).or_else(|| Some(Named::Name { name: global.get(name)?, domain }))
}

fn domain(global: &Table, id: &Key<String>, name: &Key<String>) -> Domain {
    let own = global.get(id).map(Domain::Id).or_else(|| global.get(name).map(Domain::Name));
    own.or_else(|| global.get(&keys::DOMAIN_ID).map(Domain::Id))
        .unwrap_or_else(|| Domain::Name(global.value(&keys::DOMAIN_NAME)))
}
