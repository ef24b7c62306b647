//! Logins, tokens and the catalog.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::{Value, json};

use crate::Service;
use crate::api::{ApiError, Call, Caller, Fields, Reply, Result};
use crate::state::State;

/// Every account's password.
pub const PASSWORD: &str = "lab-password";
pub const REGION: &str = "RegionOne";

pub struct Identity {
    /// Each is a user, and a project of the same name.
    accounts: HashMap<&'static str, Caller>,
    application_credentials: Vec<Value>,
    tokens: HashMap<String, (Caller, Instant)>,
    /// Every token ever issued.
    pub issued: Vec<String>,
}

impl Identity {
    pub fn new() -> Self {
        let account = |name, admin| (name, Caller { user: hex_id(), project: hex_id(), admin });
        let accounts = [("tenant", false), ("trustee", false), ("admin", true), ("service", true)];
        Self {
            accounts: accounts.into_iter().map(|(name, admin)| account(name, admin)).collect(),
            application_credentials: Vec::new(),
            tokens: HashMap::new(),
            issued: Vec::new(),
        }
    }

    pub fn account(&self, name: &str) -> Caller {
        self.accounts[name].clone()
    }

    pub fn set_tenant_project(&mut self, project: &str) {
        self.accounts
            .insert("tenant", Caller { project: project.into(), ..self.account("tenant") });
    }

    pub fn account_of_project(&self, project: &str) -> Option<&'static str> {
        self.accounts.iter().find(|(_, each)| each.project == project).map(|(name, _)| *name)
    }

    pub fn caller(&self, token: Option<&str>) -> Option<Caller> {
        let (caller, expiry) = self.tokens.get(token?)?;
        (Instant::now() < *expiry).then(|| caller.clone())
    }

    pub fn revoke_all(&mut self) {
        self.tokens.clear();
    }

    /// The account that `{"id": …}` or `{"name": …, "domain": …}` refers to.
    fn named(&self, reference: &Value, id_of: fn(&Caller) -> &str) -> Result<Caller> {
        let domain = &reference["domain"];
        let found = match reference.given("id") {
            Some(id) => self.accounts.values().find(|account| id_of(account) == id),
            None if domain.is_null() => {
                return Err(ApiError::bad_request("Expecting to find domain in the request."));
            }
            None if domain["id"] == "default"
                || domain.text("name").eq_ignore_ascii_case("default") =>
            {
                self.accounts.get(reference.text("name"))
            }
            None => None,
        };
        found.cloned().ok_or_else(ApiError::unauthorized)
    }

    fn authenticate(&self, auth: &Value) -> Result<Caller> {
        let identity = &auth["identity"];
        let caller = match identity["methods"][0].as_str() {
            Some("password") if identity["password"]["user"]["password"] == PASSWORD => {
                self.named(&identity["password"]["user"], |account| &account.user)?
            }
            Some("token") => {
                self.caller(identity["token"].given("id")).ok_or_else(ApiError::unauthorized)?
            }
            Some("application_credential") if auth["scope"].is_null() => {
                return self.by_application_credential(&identity["application_credential"]);
            }
            _ => return Err(ApiError::unauthorized()),
        };
        match &auth["scope"]["project"] {
            Value::Null => Ok(Caller { project: String::new(), admin: false, ..caller }),
            project if self.named(project, |account| &account.project)?.user == caller.user => {
                Ok(caller)
            }
            _ => Err(ApiError::unauthorized()),
        }
    }

    fn by_application_credential(&self, proof: &Value) -> Result<Caller> {
        let mut credentials = self.application_credentials.iter();
        let found = if proof.given("id").is_some() {
            credentials.find(|each| each["id"] == proof["id"])
        } else {
            let user = self.named(&proof["user"], |account| &account.user)?.user;
            credentials.find(|each| each["name"] == proof["name"] && each["user_id"] == user)
        };
        match found {
            None => Err(ApiError::new(404, "Could not find Application Credential.")),
            Some(found) if found["secret"] != proof["secret"] => Err(ApiError::unauthorized()),
            Some(found) => self.named(&json!({"id": found["user_id"]}), |account| &account.user),
        }
    }
}

pub fn serve(state: &mut State, call: Call) -> Result {
    let link = format!("{}/", state.catalog_url(Service::Keystone));
    let version =
        json!({"id": "v3.14", "status": "stable", "links": [{"rel": "self", "href": link}]});
    match (call.method, call.segments().as_slice()) {
        ("GET", []) => Ok(Reply::new(300, json!({"versions": {"values": [version]}}))),
        ("GET", ["v3"]) => Ok(Reply::ok(json!({"version": version}))),
        ("POST", ["v3", "auth", "tokens"]) => log_in(state, call.envelope("auth")?),
        _ if call.caller.user.is_empty() => Err(ApiError::unauthorized()),
        (method @ ("GET" | "DELETE"), ["v3", "auth", "tokens"]) => {
            let token = call.header("x-subject-token").unwrap_or_default();
            let unknown = || ApiError::new(404, "Failed to validate token");
            let (caller, expiry) = state.identity.tokens.get(token).ok_or_else(unknown)?;
            if method == "GET" {
                return Ok(token_reply(state, 200, token, caller, *expiry));
            }
            state.identity.tokens.remove(token);
            Ok(Reply::empty(204))
        }
        ("GET", ["v3", "auth", "catalog"]) => Ok(Reply::wrapped(200, "catalog", catalog(state))),
        ("POST", ["v3", "users", user, "application_credentials"]) => {
            let Caller { project, .. } = call.caller;
            let credential = json!({"id": hex_id(), "secret": hex_id(), "project_id": project})
                .with(json!({"user_id": user}))
                .with(call.envelope("application_credential")?.clone());
            state.identity.application_credentials.push(credential.clone());
            Ok(Reply::wrapped(201, "application_credential", credential))
        }
        ("DELETE", ["v3", "users", _, "application_credentials", id]) => {
            state.identity.application_credentials.retain(|each| each["id"] != *id);
            Ok(Reply::empty(204))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn log_in(state: &mut State, auth: &Value) -> Result {
    let caller = state.identity.authenticate(auth)?;
    let token = format!("gAAAAAB{}{}", hex_id(), hex_id());
    let expiry = Instant::now() + state.settings.token_lifetime;
    let mut reply = token_reply(state, 201, &token, &caller, expiry);
    reply.body["token"]["methods"] = auth["identity"]["methods"].clone();
    state.identity.issued.push(token.clone());
    state.identity.tokens.insert(token, (caller, expiry));
    Ok(reply)
}

fn token_reply(state: &State, status: u16, token: &str, caller: &Caller, expiry: Instant) -> Reply {
    let now = jiff::Timestamp::now();
    let expiry = now + expiry.saturating_duration_since(Instant::now());
    let name = state.identity.account_of_project(&caller.project);
    let domain = json!({"id": "default", "name": "Default"});
    let mut body = json!({
        "user": {"id": caller.user, "name": name, "domain": domain},
        "issued_at": format!("{now:.6}"),
        "expires_at": format!("{expiry:.6}"),
    });
    if !caller.project.is_empty() {
        let role = if caller.admin { "admin" } else { "member" };
        body.merge(&json!({
            "project": {"id": caller.project, "name": name, "domain": domain},
            "roles": [{"id": role, "name": role}],
            "catalog": catalog(state),
        }));
    }
    let headers = vec![("x-subject-token", token.to_owned())];
    Reply { headers, ..Reply::wrapped(status, "token", body) }
}

pub fn accept_as_region(state: &mut State, region: &str, token: &str) -> Vec<Value> {
    let (tenant, lifetime) = (state.identity.account("tenant"), state.settings.token_lifetime);
    state.identity.tokens.insert(token.to_owned(), (tenant, Instant::now() + lifetime));
    [Service::Nova, Service::Neutron].map(|service| entry(state, service, region)).into()
}

fn catalog(state: &State) -> Value {
    let hidden = &state.settings.hidden_services;
    let shown = Service::ALL.into_iter().filter(|service| !hidden.contains(service));
    shown.map(|service| entry(state, service, REGION)).collect()
}

fn entry(state: &State, service: Service, region: &str) -> Value {
    let (name, url) = (service.name(), state.catalog_url(service));
    let endpoints = ["public", "internal"].map(|interface| {
        json!({
            "id": format!("{name}-{interface}"),
            "interface": interface,
            "region": region,
            "region_id": region,
            "url": url,
        })
    });
    json!({"id": name, "name": name, "type": service.catalog_type(), "endpoints": endpoints})
}

fn hex_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
