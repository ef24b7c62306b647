//! Just enough of Barbican to store, list and delete certificates. Payloads are not kept.

use serde_json::{Value, json};

use crate::api::{ApiError, Call, Fields, Reply, Result};
use crate::state::State;
use crate::{Kind, Service};

pub fn serve(state: &mut State, call: Call) -> Result {
    match (call.method, call.segments().as_slice()) {
        ("GET", []) => {
            let version = json!({"id": "v1", "status": "stable"});
            Ok(Reply::new(300, json!({"versions": {"values": [version]}})))
        }
        ("POST", ["v1", "secrets"]) => {
            let id = state.store.new_id();
            let reference = format!("{}/v1/secrets/{id}", state.origin(Service::Barbican));
            let secret = json!({
                "id": id,
                "name": call.body["name"],
                "project_id": call.caller.project,
                "secret_ref": reference,
                "status": "ACTIVE",
            });
            state.store.insert(Kind::Secret, secret);
            Ok(Reply::new(201, json!({"secret_ref": reference})))
        }
        ("GET", ["v1", "secrets"]) => Ok(Reply::ok(list(state, call))),
        (method @ ("GET" | "DELETE"), ["v1", "secrets", id]) => {
            let missing = || ApiError::new(404, "Secret not found.");
            let secret = state.store.find(Kind::Secret, id).ok_or_else(missing)?;
            if !call.caller.owns(secret) {
                return Err(ApiError::new(403, "Secret retrieval attempt not allowed"));
            }
            if method == "GET" {
                return Ok(Reply::ok(secret.clone()));
            }
            state.store.remove(Kind::Secret, id);
            Ok(Reply::empty(204))
        }
        ("GET", ["v1", "containers", _]) => Err(ApiError::new(404, "Secrets container not found.")),
        _ => Err(ApiError::no_route()),
    }
}

/// Of the name filter's wildcards, only a final `%` is understood.
fn list(state: &State, call: Call) -> Value {
    let pattern = call.parameter("name").unwrap_or("%");
    let fits =
        |name: &str| pattern.strip_suffix('%').map_or(name == pattern, |it| name.starts_with(it));
    let found =
        state.store.all(Kind::Secret).filter(|it| call.caller.owns(it) && fits(it.text("name")));
    let found: Vec<_> = found.collect();
    let number = |name| call.parameter(name).and_then(|text| text.parse::<usize>().ok());
    let offset = number("offset").unwrap_or(0);
    let limit = number("limit").unwrap_or(10).clamp(1, state.settings.page_size);
    let page: Vec<_> = found.iter().skip(offset).take(limit).collect();
    let mut body = json!({"secrets": page, "total": found.len()});
    if offset + limit < found.len() {
        let origin = state.origin(Service::Barbican);
        body["next"] =
            format!("{origin}/v1/secrets?limit={limit}&offset={}", offset + limit).into();
    }
    body
}
