//! Stored resources as Octavia shows them.

use serde_json::{Value, json};

use super::schema;
use crate::Kind;
use crate::api::Fields;
use crate::state::State;

pub fn view(state: &State, kind: Kind, resource: &Value) -> Value {
    let id = resource.text("id");
    let children = |kind| references(state.store.children(kind, id));
    let parent = json!([{"id": resource[kind.parent_field()]}]);
    let relatives = match kind {
        Kind::LoadBalancer => {
            json!({"listeners": children(Kind::Listener), "pools": children(Kind::Pool)})
        }
        Kind::Listener => json!({"loadbalancers": parent}),
        Kind::Pool => {
            let listeners = state.store.children(Kind::Listener, resource.text("loadbalancer_id"));
            json!({
                "loadbalancers": parent,
                "listeners": references(listeners.filter(|it| it["default_pool_id"] == id)),
                "members": children(Kind::Member),
                "healthmonitor_id": children(Kind::Monitor)[0]["id"],
            })
        }
        Kind::Monitor => json!({"pools": parent}),
        _ => json!({}),
    };
    let mut hidden = vec!["loadbalancer_id", "pool_id"];
    hidden.extend(resource.keys().filter(|field| !schema::has_field(state, field)));
    let mut shown =
        resource.clone().without(&hidden).with(relatives).with(health(state, kind, resource));
    shown["tenant_id"] = resource["project_id"].clone();
    shown
}

/// What failing probes change in the way that a pool or a member is shown.
fn health(state: &State, kind: Kind, resource: &Value) -> Value {
    let pool = resource.text(if kind == Kind::Member { "pool_id" } else { "id" });
    let is_probed = state.store.children(Kind::Monitor, pool).next().is_some();
    if state.settings.failing_probes && is_probed {
        json!({"operating_status": "ERROR"})
    } else {
        json!({})
    }
}

fn references<'a>(resources: impl Iterator<Item = &'a Value>) -> Value {
    resources.map(|resource| json!({"id": resource["id"]})).collect()
}

/// The answer to a creation, which has the parts in full.
pub fn populated(state: &State, balancer: &Value) -> Value {
    let views = |kind, parent: &Value| -> Vec<Value> {
        let parts = state.store.children(kind, parent.text("id"));
        parts.map(|part| view(state, kind, part).without(&["loadbalancers", "pools"])).collect()
    };
    let pools = views(Kind::Pool, balancer).into_iter().map(|pool| {
        let (members, monitor) = (views(Kind::Member, &pool), views(Kind::Monitor, &pool).pop());
        pool.without(&["healthmonitor_id"])
            .with(json!({"members": members, "healthmonitor": monitor}))
    });
    let parts =
        json!({"listeners": views(Kind::Listener, balancer), "pools": Value::from_iter(pools)});
    view(state, Kind::LoadBalancer, balancer).with(parts)
}

/// Pools that no listener uses are not in the tree.
pub fn status_tree(state: &State, balancer: &Value) -> Value {
    let pool_status = |pool: &Value| {
        let parts = |kind| state.store.children(kind, pool.text("id"));
        let members = parts(Kind::Member).map(|it| {
            status(it, &["address", "protocol_port"]).with(health(state, Kind::Member, it))
        });
        let mut shown = status(pool, &[]).with(health(state, Kind::Pool, pool));
        shown["members"] = members.collect();
        if let Some(monitor) = parts(Kind::Monitor).next() {
            shown["health_monitor"] = status(monitor, &["type"]);
        }
        shown
    };
    let listeners = state.store.children(Kind::Listener, balancer.text("id")).map(|listener| {
        let pool = state.store.find(Kind::Pool, listener.text("default_pool_id"));
        status(listener, &[]).with(json!({"pools": Value::from_iter(pool.map(pool_status))}))
    });
    status(balancer, &[]).with(json!({"listeners": Value::from_iter(listeners)}))
}

fn status(resource: &Value, more: &[&str]) -> Value {
    let fields = ["id", "name", "provisioning_status", "operating_status"].iter().chain(more);
    fields.map(|field| (*field, resource[field].clone())).collect()
}
