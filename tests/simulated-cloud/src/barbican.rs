//! Just enough of Barbican for a TLS reference to exist or not. Payloads are not kept.

use serde_json::json;

use crate::api::{ApiError, Call, Reply, Result};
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
