//! Watches Services and nodes, and decides when each Service gets a pass.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use kube_support::{Backoff, Informer, Key, KubeError, Recorder, WorkQueue, Writer};
use load_balancer::{
    apply::{CloudWriter, Failure, FailureKind, PendingPoll, Progress},
    health::HealthPoll,
    observe::CloudReader,
    plan::Wait,
    spec::LoadBalancerSpec,
    step::{Action, Change, ServiceChange, Step},
};
use openstack_client::load_balancer::ProvisioningStatus;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Instrument, debug, info_span, warn};

use super::{
    annotations::ID,
    backends,
    build::build,
    cluster_id::ClusterId,
    desired::Desired,
    drift::{DriftCheck, ROUNDS_PER_PASS},
    edits::{EditQueue, is_edit},
    events::Events,
    live,
    locks::Locks,
    memory::{Cause, Memory},
    other_services::is_replacing,
    reconcile::Outcome,
    retry,
    rollout::{monitor_port::MonitorPortTurns, queue::RolloutQueue},
    settings::ServiceSettings,
    shared::Shared,
    status::{
        NewCondition, ServiceWriter, Writers, health,
        reasons::{PROVISIONING, ServiceState, waits_for_another},
    },
    watch::secrets::SecretWatches,
    watch::{debounced_nodes::DebouncedNodes, endpoints::EndpointWatches, replaced},
};
use crate::{
    cluster::Service,
    context::{Clients, Context},
};

struct Controller {
    shared: Shared,
    edits: EditQueue,
    drift: DriftCheck,
    nodes: DebouncedNodes,
    endpoints: EndpointWatches,
    secrets: SecretWatches,
    memories: Mutex<HashMap<Key, Memory>>,
}

pub async fn run(context: Context, clients: Clients, settings: ServiceSettings) -> Infallible {
    let Context { cloud, nodes, telemetry, reader } = context;
    let services = Informer::<Service>::default();
    let (recorder, publish_events) = Recorder::new(clients.service.clone(), "service-controller");
    let (secrets, secret_changes) = SecretWatches::new(reader.clone());
    let queue = WorkQueue::new("service", &telemetry.queues);
    let controller = Controller {
        edits: EditQueue::new(&telemetry.queues),
        drift: DriftCheck::default(),
        nodes: DebouncedNodes::new(nodes.clone()),
        endpoints: EndpointWatches::new(reader.clone(), queue.clone()),
        secrets,
        memories: Mutex::default(),
        shared: Shared {
            cloud_reader: CloudReader::new(&cloud).shared_by(settings.concurrency.get()),
            settings,
            cloud_writer: CloudWriter::new(&cloud),
            cloud,
            pending: PendingPoll::default(),
            health: HealthPoll::default(),
            reader: reader.clone(),
            writers: Writers {
                status: Writer::new(clients.service, services.clone()),
                annotations: Writer::new(clients.annotations, services.clone()),
            },
            cluster_id: ClusterId::new(reader.clone()),
            services: services.clone(),
            adoptions: RolloutQueue::default(),
            default_monitors: RolloutQueue::default(),
            monitor_ports: MonitorPortTurns::default(),
            replacements: RolloutQueue::default(),
            load_balancer_locks: Locks::new(),
            address_locks: Locks::new(),
            queue,
            woken: Mutex::default(),
            events: Events { recorder, telemetry, nodes },
        },
    };
    let shared = &controller.shared;
    tokio::select! {
        never = services.run(reader) => never,
        never = publish_events => never,
        never = shared.pending.run(&shared.cloud, |key| shared.wake(key)) => never,
        never = shared.health.run(&shared.cloud, |key| shared.queue.add(key), |key| shared.wake(key)) => never,
        never = controller.secrets.run(secret_changes, |key| shared.wake(key)) => never,
        never = shared.cluster_id.watch(|| shared.wake_where(|_| true)) => never,
        never = controller.work() => never,
    }
}

impl Controller {
    async fn work(&self) -> Infallible {
        let Shared { services, queue, settings, events, .. } = &self.shared;
        tokio::join!(events.nodes.synced(), services.synced());
        // A replacement that an earlier leader began goes on before any other starts.
        for service in services.all().iter().filter(|service| is_replacing(service)) {
            self.shared.replacements.join(&service.meta.key);
        }
        let (passes, edits, class) =
            (queue.clone(), self.edits.clone(), settings.class().map(str::to_owned));
        services.subscribe(move |change| {
            if !edits.enqueue_if_edit(change, class.as_deref()) {
                passes.add(change.key.clone());
            }
        });
        // Each Service sees for itself, without a request, whether its members are affected.
        let queue_all = || services.all().iter().for_each(|it| queue.add(it.meta.key.clone()));
        let resync_period = settings.load_balancer.resync_period;
        tokio::select! {
            never = self.edits.run(queue, |key| self.note_edit(key)) => never,
            never = self.nodes.run(queue_all) => never,
            never = self.drift.run(&self.shared, resync_period, |key| self.spec_of(key)) => never,
            never = queue.run(settings.concurrency.get(), |key| {
                let span = info_span!("service", object = %key);
                self.handle(key).instrument(span)
            }) => never,
        }
    }

    /// The spec for a drift check. It lacks Secrets and other Services, which observing doesn't
    /// read.
    async fn spec_of(&self, key: Key) -> Option<LoadBalancerSpec> {
        let service = self.shared.services.get(&key)?;
        let endpoints = self.endpoints.watch_and_get(&service).await;
        let mut spec =
            build(&service, &self.shared.settings, &self.nodes.debounced(), &endpoints).spec;
        spec.names.cluster_id = self.shared.cluster_id.get().await.ok()?;
        Some(spec)
    }

    async fn note_edit(&self, key: Key) {
        if let Some(service) = self.shared.services.get(&key).filter(|service| service.is_ready())
            && let Err(error) = ServiceWriter::new(&self.shared.writers, service).note_edit().await
        {
            debug!(%error, object = %key, "the condition is written by the pass");
        }
    }

    async fn handle(&self, key: Key) {
        if self.edits.is_waiting(&key) {
            return;
        }
        let mut memory = self.memories.lock().remove(&key);
        let due = match self.reconcile_if_needed(&key, &mut memory).await {
            Ok(()) => memory.as_ref().and_then(Memory::next_pass),
            Err(error) => {
                if !error.is_outdated() {
                    warn!(%error, "cannot put back what an edit has dropped; retrying");
                }
                self.shared.woken.lock().insert(key.clone());
                Some(Instant::now() + Backoff::TRANSIENT.longest())
            }
        };
        if let Some(due) = due {
            self.shared.queue.add_after(key.clone(), due.saturating_duration_since(Instant::now()));
        }
        self.memories.lock().extend(memory.map(|memory| (key, memory)));
    }

    /// Leaves no memory of a Service that is no longer our work.
    async fn reconcile_if_needed(
        &self,
        key: &Key,
        remembered: &mut Option<Memory>,
    ) -> Result<(), KubeError> {
        let Shared { settings, writers, events, .. } = &self.shared;
        let last = remembered.as_ref().map(|memory| memory.service.clone());
        let last = last.filter(|last| last.has_finalizer && last.wants_load_balancer());
        let service = self.shared.services.get(key);
        if let (None, Some(last)) = (&service, &last) {
            replaced::restore_finalizer(writers, settings, last).await?;
        }
        let Some(service) = service.filter(|service| service.is_work_for(settings.class())) else {
            self.forget(key, remembered.take().is_some());
            return Ok(());
        };
        let is_woken = self.shared.woken.lock().remove(key);
        if remembered.take_if(|memory| memory.service.meta.uid != service.meta.uid).is_some() {
            self.shared.health.forget(key);
        }
        // `kubectl replace` drops the finalizer of a Service that we serve.
        if !settings.serves(&service) && !remembered.as_ref().is_some_and(Memory::is_served) {
            if remembered.replace(Memory::new(&service)).is_none() {
                events.warn(&service, "LoadBalancerNotConfigured", settings.why_off());
            }
            return Ok(());
        }

        let memory = remembered.get_or_insert_with(|| Memory::new(&service));
        let uses_debounced_nodes =
            memory.cause != Cause::Service && !is_edit(&memory.service, &service);
        let endpoints = self.endpoints.watch_and_get(&service).await;
        let nodes =
            if uses_debounced_nodes { self.nodes.debounced() } else { self.nodes.refresh() };
        let mut desired = build(&service, settings, &nodes, &endpoints);
        let trigger = memory.note_changes(&service, backends::hash(&desired.spec));
        if trigger.is_contested {
            events.contested(&service);
        }
        if !trigger.needs_pass && !is_woken {
            // The health condition is written only when it changes, so that a tool that reverts it
            // can't cause a loop.
            if let Some(health) =
                self.update_health_gauge(&service, memory).filter(|it| !memory.health.has(it))
            {
                let mut writer = ServiceWriter::new(writers, service);
                if let Some(retry) =
                    self.write_conditions(&mut writer, None, Some(health), memory).await
                {
                    self.shared.queue.add_after(key.clone(), retry);
                }
            }
            return Ok(());
        }
        if let Some(last) = last.filter(|last| last.meta.uid == service.meta.uid) {
            let restored = replaced::restore_record(writers, &last, service.clone()).await?;
            if restored != service {
                desired = build(&restored, settings, &nodes, &endpoints);
            }
        }
        drop(nodes);
        self.secrets.set(key, desired.spec.secrets());
        self.reconcile(desired, memory).await;
        Ok(())
    }

    async fn reconcile(&self, mut desired: Desired, memory: &mut Memory) {
        let (shared, began) = (&self.shared, Instant::now());
        let _running = shared.cloud_reader.pacing().begin_pass();
        let operation = match memory.cause {
            _ if !desired.service.wants_load_balancer() => "loadbalancer_delete",
            Cause::Nodes => "loadbalancer_update",
            Cause::Service | Cause::Drift => "loadbalancer_ensure",
        };
        let mut writer = ServiceWriter::new(&shared.writers, desired.service.clone());
        let outcome = live::pass(shared, &mut desired, &mut writer, memory)
            .await
            .unwrap_or_else(Outcome::failed);
        let has_failed = match outcome.failure() {
            Some(failure) => failure.kind != FailureKind::Outdated,
            None => outcome.problem().is_some() && !desired.is_paused,
        };
        shared.events.telemetry.reconciled(operation, began.elapsed(), has_failed);
        shared.events.report(&writer.service, &outcome, memory);

        let next_pass = if writer.is_released {
            shared.events.deleted(&writer.service, memory);
            None
        } else {
            self.write_status_and_schedule(&outcome, &mut writer, memory).await
        };
        self.wake_others(&writer.service, &outcome, memory);
        memory.note_pass(writer.service, next_pass);
    }

    /// Writes the conditions, and returns the time until the next pass.
    async fn write_status_and_schedule(
        &self,
        outcome: &Outcome,
        writer: &mut ServiceWriter<'_>,
        memory: &mut Memory,
    ) -> Option<Duration> {
        let Shared { settings, events, .. } = &self.shared;
        let settled_fingerprint =
            memory.settled_fingerprint.take().filter(|_| outcome.failure().is_none());
        self.drift.set(&writer.service.meta.key, settled_fingerprint);
        let periods = if settled_fingerprint.is_some() { ROUNDS_PER_PASS } else { 1 };
        let resync_period =
            settings.load_balancer.resync_period.map(|it| it.saturating_mul(periods));
        let next = retry::decide(&writer.service, outcome, resync_period, events, memory);
        let health = self.update_health_gauge(&writer.service, memory);
        let retry = self.write_conditions(writer, next.readiness, health, memory).await;
        memory.set_state_gauge(events.telemetry.services(ServiceState::of(&writer.service)));
        let reason = writer.service.ready_reason().unwrap_or(PROVISIONING);
        memory.not_ready = (!writer.service.is_ready())
            .then(|| events.telemetry.not_ready(&writer.service.meta.key, reason));
        let checks = [memory.monitor.next_check(), memory.replacement.next_check()];
        [next.pass, retry].into_iter().chain(checks).flatten().min()
    }

    /// Sets the gauge, and returns the condition. A Service has neither until it has an address.
    fn update_health_gauge(&self, service: &Service, memory: &mut Memory) -> Option<NewCondition> {
        if service.ingress.is_empty() || !service.wants_load_balancer() {
            return None;
        }
        let health = self.shared.health.get(&service.meta.key)?;
        memory.health.set_gauge(&self.shared.events.telemetry, &service.meta.key, &health);
        Some(health::condition(service, &health))
    }

    /// Returns when to try again, if the write fails.
    async fn write_conditions(
        &self,
        writer: &mut ServiceWriter<'_>,
        readiness: Option<NewCondition>,
        health: Option<NewCondition>,
        memory: &mut Memory,
    ) -> Option<Duration> {
        let before = writer.service.clone();
        if let Err(error) = writer.set_conditions([&readiness, &health].into_iter().flatten()).await
        {
            debug!(%error, "the conditions are written later");
            return Some(Backoff::TRANSIENT.longest());
        }
        if let Some(health) = health {
            memory.health.note_written(&self.shared.events.recorder, &before, health);
        }
        None
    }

    /// Registers a pending load balancer with the shared poll, and wakes the Services that are next
    /// in the rollout queues or share this load balancer.
    fn wake_others(&self, service: &Arc<Service>, outcome: &Outcome, memory: &mut Memory) {
        let (shared, key, progress) = (&self.shared, &service.meta.key, &outcome.applied.progress);
        match progress {
            Progress::Waiting(Wait::LoadBalancer(id, status))
                if *status != ProvisioningStatus::Unknown =>
            {
                shared.pending.wait(key.clone(), id.clone(), *status);
            }
            _ => shared.pending.cancel(key),
        }
        let is_held_up = outcome.failure().is_some_and(Failure::is_refusal)
            || (*progress == Progress::Settled && outcome.problem().is_some())
            || memory.waiting_since.is_some_and(|since| since.elapsed() >= retry::WAIT_RECHECK);
        // An adoption's turn lasts until Octavia has shown how the load balancer took it.
        let adopts = |step: &Step| matches!(step.action.change(), Some(Change::Adopt(_)));
        let is_settled = *progress == Progress::Settled;
        memory.is_adopting = !is_settled && (memory.is_adopting || outcome.done().any(adopts));
        let ends_turn = is_settled || (is_held_up && !memory.is_adopting);
        let adoption = if ends_turn { shared.adoptions.leave(key) } else { None };
        let monitor = memory.monitor.end_turn(&shared.default_monitors, key, is_held_up);
        let replacement =
            memory.replacement.end_turn(&shared.replacements, key, outcome.holds_up_replacement());
        [adoption, monitor, replacement].into_iter().flatten().for_each(|next| shared.wake(next));
        shared.monitor_ports.note_pass(key, outcome).into_iter().for_each(|it| shared.wake(it));

        // Guests publish their owner's address, and may be waiting for it to have one.
        let has_published = outcome
            .done()
            .any(|it| matches!(it.action, Action::Service(ServiceChange::Publish(_))));
        if let (Some(id), true) =
            (service.meta.annotation(ID.key), has_published && !memory.is_contested())
        {
            shared.wake_where(|other| {
                other.meta.annotation(ID.key) == Some(id) && other.meta.key != *key
            });
        }
    }

    fn forget(&self, key: &Key, was_known: bool) {
        let shared = &self.shared;
        shared.pending.cancel(key);
        shared.woken.lock().remove(key);
        shared.health.forget(key);
        self.drift.set(key, None);
        self.endpoints.forget(key);
        self.secrets.set(key, []);
        for queue in [&shared.adoptions, &shared.default_monitors, &shared.replacements] {
            queue.leave(key).into_iter().for_each(|next| shared.wake(next));
        }
        if was_known {
            shared.wake_where(waits_for_another);
        }
    }
}
