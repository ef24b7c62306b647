//! What all of Neutron's resources share: routing, visibility, quotas and revision numbers.

mod addresses;
mod floating_ip;
mod network;
mod port;
mod router;
mod schema;
mod security_group;

use serde_json::{Value, json};

pub use self::addresses::Addresses;
pub use self::port::{DISPOSABLE, remove as remove_port};
use crate::api::{ApiError, Call, Caller, Fields, Reply, Result, framework_not_found};
use crate::state::{State, now};
use crate::{Kind, RouteLimit, Service, listing};

pub fn serve(state: &mut State, call: Call) -> Result {
    match (call.method, call.segments().as_slice()) {
        ("GET", []) => {
            let href = format!("{}/v2.0/", state.origin(Service::Neutron));
            let links = json!([{"rel": "self", "href": href}]);
            Ok(Reply::ok(
                json!({"versions": [{"id": "v2.0", "status": "CURRENT", "links": links}]}),
            ))
        }
        ("GET", ["v2.0", "extensions"]) => {
            let present = schema::EXTENSIONS.iter().filter(|alias| has_extension(state, alias));
            Ok(Reply::wrapped(200, "extensions", present.map(|alias| extension(alias)).collect()))
        }
        ("GET", ["v2.0", "extensions", alias]) if has_extension(state, alias) => {
            Ok(Reply::wrapped(200, "extension", extension(alias)))
        }
        ("GET", ["v2.0", "extensions", alias]) => {
            let message = format!("Extension with alias {alias} does not exist");
            Ok(Reply::new(404, framework_not_found(&message)))
        }
        ("GET", ["v2.0", "quotas", project]) => Ok(quotas(state, project, false)),
        ("GET", ["v2.0", "quotas", project, "details" | "details.json"]) => {
            Ok(quotas(state, project, true))
        }
        (_, ["v2.0", collection, rest @ ..]) => {
            let named = |kind: &Kind| format!("{}s", kind.key().replace('_', "-")) == *collection;
            let kind = schema::KINDS.into_iter().find(named).ok_or_else(ApiError::no_route)?;
            if matches!(kind, Kind::Router | Kind::FloatingIp) && !has_extension(state, "router") {
                return Err(ApiError::no_route());
            }
            match (call.method, rest) {
                ("GET", []) => list(state, call, kind),
                ("POST", []) => post(state, call, kind),
                (_, [id, rest @ ..]) => one_resource(state, call, kind, id, rest),
                _ => Err(ApiError::no_route()),
            }
        }
        _ => Err(ApiError::no_route()),
    }
}

fn has_extension(state: &State, alias: &str) -> bool {
    schema::EXTENSIONS.contains(&alias) && !state.settings.hidden_extensions.contains(alias)
}

fn extension(alias: &str) -> Value {
    json!({"alias": alias, "name": alias, "description": "", "links": []})
}

fn quotas(state: &State, project: &str, details: bool) -> Reply {
    let show = |limit: Value, used: usize| {
        if details { json!({"limit": limit, "used": used, "reserved": 0}) } else { limit }
    };
    let entry =
        |kind: Kind| (kind.key(), show(state.quota(kind), state.store.count(kind, project)));
    let mut quotas = Value::from_iter(schema::KINDS.map(entry));
    if let Some(RouteLimit::Quota(limit)) = state.settings.route_limit {
        quotas["router_route"] = show(limit.into(), 0);
    }
    Reply::wrapped(200, "quota", quotas)
}

fn list(state: &State, call: Call, kind: Kind) -> Result {
    let filters = listing::filters(call);
    if let Some(unknown) = filters.iter().find(|filter| !schema::can_filter(kind, filter.field)) {
        let message = format!("['{}'] is invalid attribute for filtering", unknown.field);
        return Err(ApiError::bad_request(message));
    }
    if let Some(marker) = call.parameter("marker") {
        fetch(state, call.caller, kind, marker)?;
    }
    let mut found = listing::select(state, kind, &filters);
    found.retain(|resource| is_visible(state, call.caller, kind, resource));
    Ok(Reply::ok(listing::page(state, call, kind, found, |it| view(state, kind, it))))
}

/// Creates one resource, or a list of them of which either all or none are made.
fn post(state: &mut State, call: Call, kind: Kind) -> Result {
    let plural = format!("{}s", kind.key());
    let Some(batch) = call.body[&plural].as_array() else {
        let id = create(state, call.caller, kind, call.envelope(kind.key())?)?;
        return Ok(Reply::wrapped(201, kind.key(), show(state, kind, &id)));
    };
    let mut made = Vec::new();
    for fields in batch {
        match create(state, call.caller, kind, fields) {
            Ok(id) => made.push(id),
            Err(error) => {
                made.iter().try_for_each(|id| delete(state, kind, id))?;
                return Err(error);
            }
        }
    }
    Ok(Reply::wrapped(201, &plural, made.iter().map(|id| show(state, kind, id)).collect()))
}

fn one_resource(state: &mut State, call: Call, kind: Kind, id: &str, path: &[&str]) -> Result {
    let current = fetch(state, call.caller, kind, id)?.clone();
    if call.method != "GET" {
        if !call.caller.owns(&current) {
            return Err(forbidden(&format!("rule:update_{}", kind.key())));
        }
        check_revision(call, &current)?;
    }
    match (call.method, kind, path) {
        ("GET", _, []) => {}
        ("PUT", _, []) => {
            let asked = call.envelope(kind.key())?;
            schema::check_update(kind, asked)?;
            let changes = match kind {
                Kind::Port => port::update(state, call.caller, &current, asked)?,
                Kind::Router => router::update(state, call.caller, &current, asked)?,
                Kind::FloatingIp => floating_ip::update(state, call.caller, &current, asked)?,
                _ => asked.clone(),
            };
            revise(state, kind, id, &changes);
        }
        ("DELETE", _, []) => return delete(state, kind, id).map(|()| Reply::empty(204)),
        (_, _, ["tags", tag @ ..]) => return tags(state, call, kind, &current, tag),
        ("PUT", Kind::Router, [action]) => return router::act(state, call, &current, action),
        ("PUT", Kind::Trunk, [action]) => return port::change_subports(state, call, id, action),
        _ => return Err(ApiError::no_route()),
    }
    Ok(Reply::wrapped(200, kind.key(), listing::only_fields(call, kind, show(state, kind, id))))
}

fn check_revision(call: Call, current: &Value) -> Result<()> {
    let expected = call.header("if-match").and_then(|it| it.strip_prefix("revision_number="));
    let actual = &current["revision_number"];
    match expected {
        Some(expected) if expected.parse().ok() != actual.as_u64() => {
            let message = format!("Constrained to {expected}, but current revision is {actual}");
            Err(ApiError::named(412, "RevisionNumberConstraintFailed", message))
        }
        _ => Ok(()),
    }
}

fn tags(state: &mut State, call: Call, kind: Kind, current: &Value, path: &[&str]) -> Result {
    let without = |tag: &str| -> Vec<_> {
        current.items("tags").iter().filter(|each| *each != tag).cloned().collect()
    };
    let (tags, reply) = match (call.method, path) {
        ("GET", []) => return Ok(Reply::wrapped(200, "tags", current["tags"].clone())),
        ("PUT", []) => (call.body.items("tags").to_vec(), Reply::ok(call.body.clone())),
        ("PUT", [tag]) => ([without(tag), vec![json!(tag)]].concat(), Reply::empty(201)),
        ("DELETE", [tag]) => (without(tag), Reply::empty(204)),
        _ => return Err(ApiError::no_route()),
    };
    revise(state, kind, current.text("id"), &json!({"tags": tags}));
    Ok(reply)
}

/// Returns the new resource's ID.
pub fn create(state: &mut State, caller: &Caller, kind: Kind, asked: &Value) -> Result<String> {
    schema::check_create(kind, asked)?;
    let project = asked.given("project_id").or(asked.given("tenant_id")).unwrap_or(&caller.project);
    if state.exceeds_quota(kind, project, 1) {
        return Err(over_quota(kind.key()));
    }
    let mut new = schema::defaults(kind).with(asked.clone()).with(json!({
        "id": state.store.new_id(),
        "project_id": project,
        "tenant_id": project,
        "created_at": now() + "Z",
        "updated_at": now() + "Z",
    }));
    match kind {
        Kind::Subnet => network::prepare_subnet(state, caller, &mut new)?,
        Kind::Port => port::prepare(state, caller, &mut new)?,
        Kind::Trunk => port::prepare_trunk(state, caller, &new)?,
        Kind::Router => new.merge(&router::update(state, caller, &Value::Null, asked)?),
        Kind::FloatingIp => floating_ip::prepare(state, caller, &mut new)?,
        Kind::SecurityGroup => security_group::add_default_rules(state, &new),
        Kind::SecurityGroupRule => security_group::prepare_rule(state, caller, &mut new)?,
        _ => {}
    }
    Ok(state.store.insert(kind, new))
}

fn delete(state: &mut State, kind: Kind, id: &str) -> Result<()> {
    match kind {
        Kind::Network => network::release(state, id)?,
        Kind::Subnet => network::check_subnet_unused(state, id)?,
        Kind::Port => port::delete(state, id)?,
        Kind::Router => router::check_unused(state, id)?,
        Kind::FloatingIp => floating_ip::release(state, id),
        Kind::SecurityGroup => security_group::release(state, id)?,
        _ => {}
    }
    state.store.remove(kind, id);
    Ok(())
}

/// Applies `changes`, and moves to the next revision if they change anything.
pub fn revise(state: &mut State, kind: Kind, id: &str, changes: &Value) {
    state.store.update(kind, id, |resource| {
        if changes.keys().any(|key| resource[key] != changes[key]) {
            let revision = resource["revision_number"].as_u64().unwrap_or_default() + 1;
            resource.merge(changes);
            resource.merge(&json!({"revision_number": revision, "updated_at": now() + "Z"}));
        }
    });
}

pub fn fetch<'a>(state: &'a State, caller: &Caller, kind: Kind, id: &str) -> Result<&'a Value> {
    let found = state.store.find(kind, id).filter(|found| is_visible(state, caller, kind, found));
    found.ok_or_else(|| schema::not_found(kind, id))
}

fn is_visible(state: &State, caller: &Caller, kind: Kind, resource: &Value) -> bool {
    let network = match kind {
        Kind::Network => resource,
        Kind::Subnet => state.store.get(Kind::Network, resource.text("network_id")),
        _ => &Value::Null,
    };
    caller.owns(resource) || network["router:external"] == true || network["shared"] == true
}

fn show(state: &State, kind: Kind, id: &str) -> Value {
    view(state, kind, state.store.get(kind, id))
}

pub fn view(state: &State, kind: Kind, resource: &Value) -> Value {
    let id = resource.text("id");
    match kind {
        Kind::Port => port::view(state, resource),
        Kind::Network => {
            resource.clone().with(json!({"subnets": state.store.child_ids(Kind::Subnet, id)}))
        }
        Kind::SecurityGroup => {
            let rules: Vec<_> = state.store.children(Kind::SecurityGroupRule, id).collect();
            resource.clone().with(json!({"security_group_rules": rules}))
        }
        _ => resource.clone(),
    }
}

fn over_quota(resource: &str) -> ApiError {
    ApiError::named(409, "OverQuota", format!("Quota exceeded for resources: ['{resource}']."))
}

fn forbidden(rule: &str) -> ApiError {
    ApiError::named(403, "PolicyNotAuthorized", format!("{rule} is disallowed by policy"))
}
