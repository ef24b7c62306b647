//! Decides when each Service gets a pass.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use openstack_client::{Cloud, LoadBalancerId};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Instrument, info_span, warn};

use super::{
    adoption::Turns,
    annotations::ID,
    apply::Failure,
    cluster_id::ClusterId,
    desired::Desired,
    edits::Edits,
    inventory::Inventory,
    locks::Locks,
    memory::{Cause, Memory},
    pass::Outcome,
    pending::Pending,
    port_groups::PortGroups,
    read::read,
    roster::Roster,
    settings::ServiceSettings,
    status::{Subject, Writers, is_ready},
    tls::Watches,
};
use crate::{
    Clients, Telemetry,
    cluster::{Key, Node, Service},
    runtime::{Backoff, Context, Event, Informer, KubeError, Recorder, WorkQueue, Writer},
};

/// Why a new Service is not served while `accept_new` is false.
pub fn not_configured(settings: &ServiceSettings) -> String {
    let cause = match settings.load_balancer.misspellings.first() {
        Some(misspelling) => format!("of a mistake in cloud.conf: {}", misspelling.message),
        None => "cloud.conf has no [LoadBalancer] section; add one, even empty, to turn them on"
            .to_owned(),
    };
    format!("load balancers are off, because {cause}")
}

pub struct Controller {
    pub(super) cloud: Cloud,
    pub(super) reader: kube::Client,
    pub(super) settings: ServiceSettings,
    pub(super) telemetry: Telemetry,
    pub(super) events: Recorder,
    pub(super) cluster_id: ClusterId,
    pub(super) inventory: Inventory,
    pub(super) port_groups: PortGroups,
    pub(super) pending: Pending,
    pub(super) turns: Turns,
    pub(super) monitor_turns: Turns,
    pub(super) load_balancer_locks: Locks<LoadBalancerId>,
    pub(super) address_locks: Locks<IpAddr>,
    pub(super) edits: Edits,
    pub(super) writers: Writers,
    pub(super) services: Informer<Service>,
    pub(super) nodes: Informer<Node>,
    roster: Roster,
    secrets: Watches,
    pub(super) queue: WorkQueue<Key>,
    /// Services that need a pass although nothing about them has changed in the cluster.
    woken: Mutex<HashSet<Key>>,
    memories: Mutex<HashMap<Key, Memory>>,
}

pub async fn run(context: Context, clients: Clients, settings: ServiceSettings) -> Infallible {
    let Context { cloud, nodes, telemetry, reader } = context;
    let services = Informer::<Service>::default();
    let (events, publish_events) = Recorder::new(clients.service.clone(), "service-controller");
    let (secrets, secret_changes) = Watches::new(reader.clone());
    let controller = Controller {
        secrets,
        reader: reader.clone(),
        inventory: Inventory::new(cloud.network()),
        cluster_id: ClusterId::new(reader.clone()),
        port_groups: PortGroups::default(),
        pending: Pending::default(),
        turns: Turns::default(),
        monitor_turns: Turns::default(),
        load_balancer_locks: Locks::new(),
        address_locks: Locks::new(),
        edits: Edits::new(&telemetry),
        writers: Writers {
            status: Writer::new(clients.service, services.clone()),
            annotations: Writer::new(clients.annotations, services.clone()),
        },
        queue: WorkQueue::new("service", &telemetry),
        woken: Mutex::default(),
        memories: Mutex::default(),
        services: services.clone(),
        roster: Roster::new(nodes.clone()),
        cloud,
        settings,
        telemetry,
        events,
        nodes,
    };
    tokio::select! {
        never = services.run(reader) => never,
        never = publish_events => never,
        never = controller.pending.run(&controller.cloud, |key| controller.wake(key)) => never,
        never = controller.secrets.run(secret_changes, |key| controller.wake(key)) => never,
        never = controller.cluster_id.watch(|| controller.wake_where(|_| true)) => never,
        never = controller.work() => never,
    }
}

impl Controller {
    async fn work(&self) -> Infallible {
        tokio::join!(self.nodes.synced(), self.services.synced());
        let (queue, edits) = (self.queue.clone(), self.edits.clone());
        let class = self.settings.load_balancer.load_balancer_class.clone();
        self.services.subscribe(move |change| {
            if !edits.take(change, class.as_deref()) {
                queue.add(change.key.clone());
            }
        });
        tokio::select! {
            never = self.note_edits() => never,
            never = self.follow_nodes() => never,
            never = self.queue.run(self.settings.concurrency.get(), |key| {
                let span = info_span!("service", object = %key);
                self.attend(key).instrument(span)
            }) => never,
        }
    }

    async fn follow_nodes(&self) -> Infallible {
        // Each Service sees for itself, without a request, whether its members are affected.
        let queue_all = || {
            self.services.all().iter().for_each(|service| self.queue.add(service.meta.key.clone()));
        };
        self.roster.run(queue_all).await
    }

    pub(super) fn wake(&self, key: Key) {
        self.woken.lock().insert(key.clone());
        self.queue.add(key);
    }

    /// Guests publish their owner's address, and may be waiting for it to have one.
    pub(super) fn wake_sharers(&self, desired: &Desired) {
        let Some(id) = desired.claimed_id() else { return };
        let shares = |service: &Service| {
            service.meta.annotation(ID.key) == Some(id.as_str())
                && service.meta.key != desired.service.meta.key
        };
        self.wake_where(shares);
    }

    fn wake_where(&self, wanted: impl Fn(&Service) -> bool) {
        self.services
            .all()
            .iter()
            .filter(|service| wanted(service))
            .for_each(|service| self.wake(service.meta.key.clone()));
    }

    async fn attend(&self, key: Key) {
        if self.edits.is_unnoted(&key) {
            return;
        }
        let remembered = self.memories.lock().remove(&key);
        let service = match self.service_to_serve(&key, remembered.as_ref()).await {
            Ok(Some(service)) => service,
            Ok(None) => return self.forget(&key, remembered.is_some()),
            Err(error) => {
                if !error.is_outdated() {
                    warn!(%error, "cannot put back what an edit has dropped; retrying");
                }
                self.queue.add_after(key.clone(), Backoff::TRANSIENT.most);
                return self.memories.lock().extend(remembered.map(|memory| (key, memory)));
            }
        };
        let is_woken = self.woken.lock().remove(&key);
        let remembered = remembered.filter(|memory| memory.service.meta.uid == service.meta.uid);

        if !self.settings.accept_new && !service.has_finalizer {
            if remembered.is_none() {
                self.events.record(
                    &*service,
                    Event::warning("LoadBalancerNotConfigured", not_configured(&self.settings)),
                );
            }
            self.memories.lock().insert(key, Memory::new(&service));
            return;
        }

        let mut memory = remembered.unwrap_or_else(|| Memory::new(&service));
        let is_routine = memory.cause != Cause::Service && memory.service == service;
        let nodes = if is_routine { self.roster.steady() } else { self.roster.latest() };
        let desired = read(&service, &self.settings, nodes);
        let manages_groups = self.settings.load_balancer.manage_security_groups == Some(true);
        if memory.needs_pass(&desired, manages_groups) || is_woken {
            self.secrets.set(&key, desired.secrets());
            let delay = self.reconcile(&desired, &mut memory).await;
            memory.due = delay.and_then(|delay| Instant::now().checked_add(delay));
        }
        if let Some(due) = memory.due {
            self.queue.add_after(key.clone(), due.saturating_duration_since(Instant::now()));
        }
        self.memories.lock().insert(key, memory);
    }

    /// None if there is nothing to do for it, or nothing until the watch shows it again.
    async fn service_to_serve(
        &self,
        key: &Key,
        memory: Option<&Memory>,
    ) -> Result<Option<Arc<Service>>, KubeError> {
        let class = self.settings.load_balancer.load_balancer_class.as_deref();
        let last = memory.map(|memory| &memory.service).filter(|last| last.has_finalizer);
        match (self.services.get(key), last) {
            (None, Some(last)) if last.wants_load_balancer() => {
                self.reclaim(last).await.map(|()| None)
            }
            (Some(service), _) if !service.is_work_for(class) => Ok(None),
            (Some(service), Some(last))
                if last.meta.uid == service.meta.uid && last.wants_load_balancer() =>
            {
                self.restore_record(last, service).await.map(Some)
            }
            (service, _) => Ok(service),
        }
    }

    async fn reconcile(&self, desired: &Desired, memory: &mut Memory) -> Option<Duration> {
        let began = Instant::now();
        let operation = match memory.cause {
            _ if !desired.service.wants_load_balancer() => "loadbalancer_delete",
            Cause::Nodes => "loadbalancer_update",
            Cause::Service | Cause::Drift => "loadbalancer_ensure",
        };
        let mut subject = Subject::new(&self.writers, desired.service.clone());
        let outcome =
            self.pass(desired, &mut subject, memory).await.unwrap_or_else(Outcome::failed);
        let has_failed = match &outcome.failure {
            Some(Failure::Kubernetes(error)) => !error.is_outdated(),
            Some(Failure::Cloud { .. }) => true,
            None => outcome
                .findings
                .iter()
                .any(|finding| finding.reason.is_problem() && !desired.paused),
        };
        self.telemetry.reconciled(operation, began.elapsed(), has_failed);
        let delay = self.report(outcome, &mut subject, memory).await;
        memory.service = subject.service;
        delay
    }

    fn forget(&self, key: &Key, was_known: bool) {
        self.pending.cancel(key);
        self.secrets.set(key, []);
        self.woken.lock().remove(key);
        for turns in [&self.turns, &self.monitor_turns] {
            turns.leave(key).into_iter().for_each(|next| self.wake(next));
        }
        if was_known {
            // It may have held an address, a port or a place that another Service is waiting for.
            let is_waiting = |reason: &str| {
                matches!(reason, "AddressUnavailable" | "SharingRefused" | "QuotaExceeded")
            };
            self.wake_where(|service| {
                !is_ready(service)
                    && service.ready.as_ref().is_some_and(|shown| is_waiting(&shown.reason))
            });
        }
    }
}
