//! PENDING states and their ends. Nothing runs in the background: whoever looks at the cloud first
//! finishes the work that has come due.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use serde_json::{Value, json};

use super::monitor_ports;
use crate::api::{ApiError, Fields, Result};
use crate::state::{State, now};
use crate::{Kind, neutron};

#[derive(Default)]
pub struct Provisioning {
    /// By load balancer.
    jobs: BTreeMap<String, Job>,
    held: HashSet<String>,
    /// Members that stay pending until their pool's next batch update.
    stuck: HashSet<String>,
}

struct Job {
    due: Instant,
    failure: Option<Failure>,
    /// The subnets that lacked a port for monitors when the job began.
    monitor_ports: BTreeSet<String>,
}

/// What ends in ERROR.
#[derive(Clone, Copy, PartialEq)]
enum Failure {
    Everything,
    Parts,
}

impl Provisioning {
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn hold(state: &mut State, balancer: &str) {
        if !state.provisioning.jobs.contains_key(balancer) {
            begin(state, balancer, "PENDING_UPDATE");
        }
        state.provisioning.held.insert(balancer.to_owned());
    }

    pub fn release(state: &mut State, balancer: &str) {
        state.provisioning.held.remove(balancer);
    }

    pub fn strand_member(state: &mut State, member: &str, status: &str) {
        mark(state, Kind::Member, member, status);
        state.provisioning.stuck.insert(member.to_owned());
    }

    pub fn resume_members(state: &mut State, pool: &str) {
        for member in state.store.child_ids(Kind::Member, pool) {
            state.provisioning.stuck.remove(&member);
        }
    }

    pub fn fail(state: &mut State, balancer: &str) {
        state.provisioning.jobs.remove(balancer);
        settle(state, Kind::LoadBalancer, balancer, "ERROR");
        mark(state, Kind::LoadBalancer, balancer, "ERROR");
    }
}

/// For a change to a part of the load balancer.
pub fn check_mutable(balancer: &Value) -> Result<()> {
    check_status(balancer, &["ACTIVE"]).map_err(|_| {
        let id = balancer.text("id");
        ApiError::new(409, format!("Load Balancer {id} is immutable and cannot be updated."))
    })
}

/// For a change to the load balancer itself.
pub fn check_status(balancer: &Value, allowed: &[&str]) -> Result<()> {
    let (id, status) = (balancer.text("id"), balancer.text("provisioning_status"));
    if allowed.contains(&status) {
        return Ok(());
    }
    Err(ApiError::new(409, format!("Invalid state {status} of loadbalancer resource {id}")))
}

pub fn mark(state: &mut State, kind: Kind, id: &str, status: &str) {
    state.store.update(kind, id, |resource| resource["provisioning_status"] = status.into());
}

pub fn begin(state: &mut State, balancer: &str, status: &str) {
    mark(state, Kind::LoadBalancer, balancer, status);
    let settings = &mut state.settings;
    let creating = status == "PENDING_CREATE";
    let count_down = |left: &mut usize| left.checked_sub(1).map(|fewer| *left = fewer);
    let failure = match status {
        "PENDING_CREATE" => {
            count_down(&mut settings.failing_creates).and(Some(Failure::Everything))
        }
        "PENDING_UPDATE" => count_down(&mut settings.failing_updates).and(Some(Failure::Parts)),
        _ => None,
    };
    let time = if creating { settings.provisioning_time } else { settings.update_time };
    let monitor_ports = monitor_ports::missing(state, balancer);
    let job = Job { due: Instant::now() + time, failure, monitor_ports };
    state.provisioning.jobs.insert(balancer.to_owned(), job);
}

pub fn advance(state: &mut State) {
    if state.settings.provisioning_paused {
        return;
    }
    let Provisioning { jobs, held, .. } = &mut state.provisioning;
    let now = Instant::now();
    let due: Vec<_> = jobs.extract_if(.., |id, job| job.due <= now && !held.contains(id)).collect();
    for (balancer, job) in due {
        if job.failure == Some(Failure::Parts) {
            mark(state, Kind::LoadBalancer, &balancer, "ACTIVE");
        }
        let outcome = if job.failure.is_some() { "ERROR" } else { "ACTIVE" };
        let is_ovn = state.store.get(Kind::LoadBalancer, &balancer)["provider"] == "ovn";
        monitor_ports::create(state, &balancer, &job.monitor_ports);
        settle(state, Kind::LoadBalancer, &balancer, outcome);
        if is_ovn {
            monitor_ports::remove_unused(state);
        }
    }
}

fn parts(state: &State, kind: Kind, id: &str) -> Vec<(Kind, String)> {
    let kinds: &[Kind] = match kind {
        Kind::LoadBalancer => &[Kind::Listener, Kind::Pool],
        Kind::Pool => &[Kind::Member, Kind::Monitor],
        _ => &[],
    };
    let ids = |&kind: &Kind| state.store.child_ids(kind, id).into_iter().map(move |id| (kind, id));
    kinds.iter().flat_map(ids).collect()
}

fn settle(state: &mut State, kind: Kind, id: &str, outcome: &str) {
    if state.provisioning.stuck.contains(id) {
        return;
    }
    match state.store.get(kind, id).text("provisioning_status") {
        "PENDING_DELETE" if outcome == "ACTIVE" => return remove(state, kind, id),
        status if status.starts_with("PENDING_") => {
            let settled = json!({
                "provisioning_status": outcome,
                "operating_status": if outcome == "ACTIVE" { "ONLINE" } else { "OFFLINE" },
                "updated_at": now(),
            });
            state.store.update(kind, id, |resource| resource.merge(&settled));
        }
        _ => {}
    }
    for (kind, id) in parts(state, kind, id) {
        settle(state, kind, &id, outcome);
    }
}

/// Removes a resource and its parts at once. A listener's pool is not part of the listener.
pub fn remove(state: &mut State, kind: Kind, id: &str) {
    for (kind, id) in parts(state, kind, id) {
        remove(state, kind, &id);
    }
    let Some(removed) = state.store.remove(kind, id) else { return };
    let vip_port = removed.text("vip_port_id");
    if state.store.get(Kind::Port, vip_port)[neutron::DISPOSABLE] == true {
        neutron::remove_port(state, vip_port);
    }
    if kind == Kind::Pool {
        for listener in state.store.child_ids(Kind::Listener, removed.text("loadbalancer_id")) {
            state.store.update(Kind::Listener, &listener, |listener| {
                if listener["default_pool_id"] == id {
                    listener["default_pool_id"] = Value::Null;
                }
            });
        }
    }
}
