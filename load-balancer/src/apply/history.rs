//! What is remembered of one Service's writes between passes. It paces them, and avoids what the
//! cloud has refused. A restart loses it, which costs only a few repeated requests.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use openstack_client::{Error, ErrorKind, load_balancer::NewLoadBalancer};
use tokio::time::Instant;

use super::failure::{Failure, FailureKind};
use crate::{
    feedback::{Feedback, Refusals},
    plan::{MemberUpdates, Plan},
    resources::ListenerPort,
    spec::Claim,
    step::{Action, Change, DeleteReason, ListenerPorts, Priority, Step},
};

/// Creating a load balancer is expensive for the cloud, so a failed create is retried slowly.
const CREATE_BACKOFF: ExponentialBuilder = backoff(5, 300);
/// The backoff of a write that the cloud accepts and ignores. It is a little shorter than the
/// Service's retry backoff, so that the write is due at each retry.
const REPEAT_BACKOFF: ExponentialBuilder = backoff(10, 240);
/// How long a failed step is left out while the other steps go on.
const FAILURE_MEMORY: Duration = Duration::from_secs(15);
/// How long to wait for pending listeners, pools and members. OVN leaves some pending forever.
const PENDING_PARTS_TIMEOUT: Duration = Duration::from_secs(120);
/// After this many errors in a row, a step counts as one that keeps failing.
const ATTEMPTS: u32 = 3;
/// After this many writes of members in a row, the other parts go first for once.
const MEMBER_WRITES_IN_A_ROW: u32 = 32;
const FEW_MEMBER_WRITES: usize = 2;

const fn backoff(first_seconds: u64, most_seconds: u64) -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_secs(first_seconds))
        .with_max_delay(Duration::from_secs(most_seconds))
        .with_max_times(16)
}

fn after(backoff: ExponentialBuilder, attempts: usize) -> Instant {
    Instant::now() + backoff.build().take(attempts).last().unwrap_or_default()
}

#[derive(Default)]
pub struct History {
    refusals: Refusals,
    /// The steps that have failed recently, by digest. Cleared when a pass makes no progress.
    failed: HashMap<u64, (Failure, Instant)>,
    /// How often each step has been taken and planned again, and when it may be taken next.
    repeated: HashMap<u64, (usize, Instant)>,
    /// How often in a row each step has ended in an error of the server's.
    errors: HashMap<u64, u32>,
    failed_creates: usize,
    create_not_before: Option<Instant>,
    /// Whether a create may be in flight whose reply we never got.
    pub create_may_be_in_flight: bool,
    parts_pending_since: Option<Instant>,
    member_writes_in_a_row: u32,
    member_writes: BTreeMap<ListenerPort, usize>,
    /// The pools that the next passes update without a new plan.
    pub(super) member_updates: MemberUpdates,
}

impl History {
    /// As if the cloud had refused these things already.
    pub fn with_refusals(refusals: Refusals) -> Self {
        Self { refusals, ..Self::default() }
    }

    pub fn feedback(&self) -> Feedback {
        let waited = self.parts_pending_since.map(|since| since.elapsed());
        Feedback {
            refusals: self.refusals.clone(),
            parts_are_overdue: waited >= Some(PENDING_PARTS_TIMEOUT),
            members_go_last: self.member_writes_in_a_row >= MEMBER_WRITES_IN_A_ROW,
            member_writes: self.member_writes.clone(),
            ..Feedback::default()
        }
    }

    /// How long it is until a create may be tried again. None if it may be now.
    pub fn create_delay(&self) -> Option<Duration> {
        self.create_not_before?.checked_duration_since(Instant::now())
    }

    pub fn skip_create_delay(&mut self) {
        self.create_not_before = None;
    }

    /// The spec has been edited, so whatever has failed is worth trying at once.
    pub fn forget_failures(&mut self) {
        let refusals = &mut self.refusals;
        (refusals.attach, refusals.monitor, self.create_not_before) = (None, None, None);
        refusals.narrowing.clear();
        self.failed.clear();
        self.repeated.clear();
        self.forget_backends();
    }

    /// The backends have changed, so the members that were worked out for them no longer hold.
    pub fn forget_backends(&mut self) {
        self.member_updates = MemberUpdates::new();
    }

    /// The owner is served as it asks.
    pub fn forget_problems(&mut self) {
        // Each try at a monitor rewrites the members, so a refused one waits for an edit.
        self.refusals = Refusals { monitor: self.refusals.monitor.take(), ..Refusals::default() };
        (self.failed_creates, self.create_not_before, self.member_writes_in_a_row) = (0, None, 0);
        self.member_writes.clear();
        self.errors.clear();
    }

    pub(super) fn note_plan(&mut self, plan: &Plan) {
        let Some(has_pending_parts) = plan.has_pending_parts else { return };
        let since = self.parts_pending_since.unwrap_or_else(Instant::now);
        self.parts_pending_since = has_pending_parts.then_some(since);
        if self.member_writes_in_a_row >= MEMBER_WRITES_IN_A_ROW {
            self.member_writes_in_a_row = 0;
        }
        if !self.repeated.is_empty() {
            let planned: HashSet<_> = plan.steps.iter().map(|step| digest(&step.action)).collect();
            self.repeated.retain(|digest, _| planned.contains(digest));
        }
    }

    /// Keeps the plan's other member changes for the short path, if nothing is more urgent.
    pub(super) fn note_member_write(&mut self, plan: &Plan, taken: &Step) {
        let is_of_same_pool = |step: &&Step| step.sets_members() == taken.sets_members();
        let members = plan.steps.iter().filter(|step| step.action.changes_members()).count();
        let is_pool_done = plan.steps.iter().filter(is_of_same_pool).count() == 1;
        // With few to go, a new plan costs little, and saves keeping every backend in memory.
        if !plan.is_partial && members > FEW_MEMBER_WRITES && taken.narrows().is_none() {
            self.member_updates.clone_from(&plan.member_updates);
        }
        if is_pool_done {
            self.member_updates.retain(|pool| taken.sets_members() != Some(pool.port));
        }
    }

    /// Called when a pass ends with nothing under way, so that the next one retries every failed
    /// step.
    pub(super) fn forget_failed_steps(&mut self) {
        self.failed.clear();
    }

    /// Counts a failure, and returns its kind in the light of the earlier ones.
    pub(super) fn count_failure(&mut self, step: &Step, kind: FailureKind) -> FailureKind {
        if kind != FailureKind::Failed {
            return kind;
        }
        let errors = self.errors.entry(digest(&step.action)).or_default();
        *errors = errors.saturating_add(1);
        if *errors >= ATTEMPTS { FailureKind::KeepsFailing } else { kind }
    }

    pub(super) fn recent_failure(&self, step: &Step) -> Option<&Failure> {
        if self.failed.is_empty() {
            return None;
        }
        let (failure, at) = self.failed.get(&digest(&step.action))?;
        (at.elapsed() < FAILURE_MEMORY).then_some(failure)
    }

    /// Whether the step has been taken too often, to no effect, to be taken again now.
    pub(super) fn is_backing_off(&self, step: &Step) -> bool {
        !self.repeated.is_empty()
            && self
                .repeated
                .get(&digest(&step.action))
                .is_some_and(|(_, due)| Instant::now() < *due)
    }

    pub(super) fn note_success(&mut self, step: &Step) {
        match step.action.change() {
            _ if !step.action.is_in_cloud() => return,
            Some(Change::Delete { why: DeleteReason::LacksVip, .. }) => {
                self.refusals.second_vip = true
            }
            Some(Change::Delete {
                why: DeleteReason::Failed | DeleteReason::Abandoned, ..
            }) => self.note_failed_create(),
            Some(_) if step.action.changes_members() => self.member_writes_in_a_row += 1,
            Some(_) => self.member_writes_in_a_row = 0,
            None => {}
        }
        if let Some(port) = step.sets_members() {
            let latest = self.member_writes.values().max().copied().unwrap_or(0);
            self.member_writes.insert(port, latest.saturating_add(1));
        }
        if step.action.is_removal() {
            self.failed.retain(|_, (failure, _)| failure.kind != FailureKind::OverQuota);
        }
        let digest = digest(&step.action);
        self.errors.remove(&digest);
        if let Some(Change::Delete { .. }) = step.action.change() {
            // The next create is no repeat of the one that made this load balancer.
            self.repeated.retain(|other, _| *other == digest);
        }
        // The first repeat isn't delayed, since a list can lag behind a write. A resend counts as
        // that repeat.
        let earlier =
            self.repeated.get(&digest).map_or(usize::from(step.is_resend), |(times, _)| *times);
        self.repeated.insert(digest, (earlier + 1, after(REPEAT_BACKOFF, earlier)));
    }

    /// Records a failed step. Returns true if a new plan could avoid the failure.
    pub(super) fn note_failure(&mut self, claim: &Claim, step: &Step, failure: &Failure) -> bool {
        if let (Action::Create(new), Some(cause)) = (&step.action, &failure.cause) {
            return self.note_create_failure(new, cause);
        }
        self.failed.insert(digest(&step.action), (failure.clone(), Instant::now()));
        // If closing fails too, the whole service is in trouble. Once it is back, narrowing may
        // well work, and must get its chance before any client is shut out.
        if step.priority == Priority::Close && !failure.is_refusal() {
            self.refusals.narrowing.clear();
            self.errors.clear();
            self.failed.retain(|_, (failure, _)| failure.kind != FailureKind::KeepsFailing);
        }
        match &step.action {
            _ if !failure.is_refusal() => false,
            // The old floating IP is already detached, so a new plan must attach it again.
            Action::AttachAddress { ip, .. }
                if claim.address.is_some_and(|it| it != ip.address) =>
            {
                self.refusals.attach = Some((ip.address, failure.cause_text()));
                true
            }
            Action::Octavia(_, Change::CreateMonitor(..)) => {
                self.refusals.monitor.replace(failure.cause_text()).is_none()
            }
            _ => false,
        }
    }

    /// Notes that access to these ports can't be narrowed. Says whether they are to be closed now.
    pub(super) fn note_not_narrowed(&mut self, ports: ListenerPorts, failure: &Failure) -> bool {
        let is_lasting = failure.is_refusal() || failure.kind == FailureKind::KeepsFailing;
        let is_new = is_lasting && !self.refusals.narrowing.contains_key(&ports);
        if is_new {
            self.refusals.narrowing.insert(ports, failure.cause_text());
        }
        is_new
    }

    fn note_create_failure(&mut self, new: &NewLoadBalancer, cause: &Error) -> bool {
        if cause.is_transient() && cause.kind() != ErrorKind::Conflict {
            self.create_may_be_in_flight = true;
            return false;
        }
        let refusals = &mut self.refusals;
        let is_unexplained = cause.is_unexplained_vip_conflict();
        let asked = Vec::from_iter(requested_vips(new));
        // Only a create without the addresses can show whether they are the cause.
        if is_unexplained && asked.iter().any(|vip| !refusals.vips.contains(vip)) {
            refusals.vips.extend(asked);
            return true;
        }
        if cause.is_out_of_addresses() || (is_unexplained && new.vip_address.is_none()) {
            if refusals.full_subnets.insert(new.vip_subnet_id.clone()) {
                return true;
            }
            // All have been tried, and any may be the first to have room again.
            refusals.full_subnets.clear();
        }
        if is_unexplained {
            // Nothing has helped, so the addresses may well be free, and the next round asks again.
            refusals.vips.clear();
        }
        refusals.create = true;
        refusals.vips.extend(taken_vips(new, cause));
        refusals.second_vip |= cause.is_additional_vip_unsupported();
        self.note_failed_create();
        false
    }

    fn note_failed_create(&mut self) {
        self.failed_creates += 1;
        self.create_not_before = Some(after(CREATE_BACKOFF, self.failed_creates));
    }
}

/// A hash that identifies an action across passes. It leaves out revision numbers, since even a
/// write without effect changes them.
fn digest(action: &Action) -> u64 {
    let mut hasher = DefaultHasher::new();
    std::mem::discriminant(action).hash(&mut hasher);
    match action {
        Action::Service(change) => change.hash(&mut hasher),
        Action::Create(new) => new.listeners.hash(&mut hasher),
        Action::Octavia(id, change) => (id, change).hash(&mut hasher),
        Action::AllocateAddress(new) => (&new.network, new.address).hash(&mut hasher),
        Action::AttachAddress { ip, .. }
        | Action::DetachAddress { ip, .. }
        | Action::DisownAddress(ip)
        | Action::ReleaseAddress(ip) => ip.id.hash(&mut hasher),
        Action::MoveAddress { ip, to, .. } => (&ip.id, to).hash(&mut hasher),
        Action::AddRules(group, rules) => (group, rules).hash(&mut hasher),
        Action::DeleteRule(id) => id.hash(&mut hasher),
        Action::JoinGroup(group, ports) | Action::LeaveGroup(group, ports) => {
            (group, Vec::from_iter(ports.iter().map(|port| &port.id))).hash(&mut hasher);
        }
        Action::DeleteGroup(id) => id.hash(&mut hasher),
        Action::CreateGroup { name, .. } | Action::StoreCertificate { name, .. } => {
            name.hash(&mut hasher)
        }
        Action::DeleteCertificate(stored) => stored.id.hash(&mut hasher),
    }
    hasher.finish()
}

fn requested_vips(new: &NewLoadBalancer) -> impl Iterator<Item = IpAddr> {
    let additional = new.additional_vips.iter().filter_map(|vip| vip.ip_address);
    new.vip_address.into_iter().chain(additional)
}

/// The requested VIPs that are in use: those that the error names, or else all of them.
fn taken_vips(new: &NewLoadBalancer, refusal: &Error) -> Vec<IpAddr> {
    if !refusal.is_address_taken() {
        return Vec::new();
    }
    let message = refusal.cloud_message().unwrap_or_default();
    let (named, others): (Vec<_>, Vec<_>) =
        requested_vips(new).partition(|vip| message.contains(&vip.to_string()));
    if named.is_empty() { others } else { named }
}
