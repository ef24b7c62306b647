//! The batch update of a pool's members.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Provisioning, check_quota, provisioning, root, rules, schema};
use crate::Kind;
use crate::api::{ApiError, Call, Fields, Reply, Result};
use crate::state::State;

pub fn replace(state: &mut State, call: Call, pool: &Value) -> Result {
    let missing = || ApiError::bad_request("Missing argument: \"members\"");
    let wanted = call.body["members"].as_array().ok_or_else(missing)?;
    let balancer = root(state, Kind::Pool, pool).clone();
    provisioning::check_mutable(&balancer)?;
    store_batch(state, &balancer, pool.text("id"), wanted, call.flag("additive_only"))?;
    if state.store.children(Kind::Member, pool.text("id")).next().is_some() {
        Provisioning::resume_members(state, pool.text("id"));
        provisioning::mark(state, Kind::Pool, pool.text("id"), "PENDING_UPDATE");
        // The pool's listeners are locked with it, so one that was in ERROR comes out ACTIVE.
        for listener in state.store.child_ids(Kind::Listener, balancer.text("id")) {
            if state.store.get(Kind::Listener, &listener)["default_pool_id"] == pool["id"] {
                provisioning::mark(state, Kind::Listener, &listener, "PENDING_UPDATE");
            }
        }
        provisioning::begin(state, balancer.text("id"), "PENDING_UPDATE");
    }
    Ok(Reply::empty(202))
}

/// Members are matched by address and port. One that stays keeps the fields that aren't given.
pub fn store_batch(
    state: &mut State,
    balancer: &Value,
    pool: &str,
    wanted: &[Value],
    keep_others: bool,
) -> Result<()> {
    let project = balancer.text("project_id");
    let key = |it: &Value| (it.text("address").to_owned(), it["protocol_port"].as_u64());
    let mut others: HashMap<_, _> =
        state.store.children(Kind::Member, pool).map(|member| (key(member), member)).collect();
    let before = others.len();
    let mut seen = HashSet::new();
    let mut members = Vec::new();
    for asked in wanted {
        if !seen.insert(key(asked)) {
            return Err(rules::duplicate_member(asked));
        }
        let member = match others.remove(&key(asked)) {
            Some(existing) => (existing.clone().with(schema::accept(state, Kind::Member, asked)?))
                .with(json!({"provisioning_status": "PENDING_UPDATE"})),
            None => schema::instantiate(state, Kind::Member, project, asked)?,
        };
        rules::check(state, balancer, Kind::Member, &member)?;
        members.push(member.with(json!({"pool_id": pool})));
    }
    let after = members.len() + if keep_others { others.len() } else { 0 };
    check_quota(state, Kind::Member, project, after.saturating_sub(before))?;

    if !keep_others {
        let leaving = json!({"provisioning_status": "PENDING_DELETE"});
        members.extend(others.into_values().map(|other| other.clone().with(leaving.clone())));
    }
    for member in members {
        state.store.insert(Kind::Member, member);
    }
    Ok(())
}
