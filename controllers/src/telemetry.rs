//! The controllers' metrics.

use std::time::Duration;

use kube_support::{Key, QueueMetrics};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

type Label = [(&'static str, &'static str); 1];
type ByState = Family<[(&'static str, String); 1], Gauge>;
type NotReadyLabels = [(&'static str, String); 3];
type NotReadyFamily = Family<NotReadyLabels, Gauge>;
type Histograms = Family<Label, Histogram, fn() -> Histogram>;

#[derive(Clone)]
pub struct Telemetry {
    reconciles: Family<Label, Counter>,
    reconcile_errors: Family<Label, Counter>,
    reconcile_seconds: Histograms,
    services: ByState,
    healthy_members: Family<[(&'static str, String); 2], Gauge>,
    not_ready: NotReadyFamily,
    nodes: ByState,
    seconds_to_ready: Histograms,
    drift_repairs: Family<Label, Counter>,
    leaks: Family<[(&'static str, &'static str); 2], Gauge>,
    pub queues: QueueMetrics,
}

/// Keeps a `service_not_ready` series. The last guard with these labels removes it.
pub(crate) struct NotReadySeries(NotReadyFamily, NotReadyLabels);

impl Drop for NotReadySeries {
    fn drop(&mut self) {
        let before = self.0.get_or_create(&self.1).dec();
        if before <= 1 {
            self.0.remove(&self.1);
        }
    }
}

impl Default for Telemetry {
    fn default() -> Self {
        fn seconds() -> Histogram {
            Histogram::new([
                0.01, 0.05, 0.1, 0.5, 1.0, 2.5, 5.0, 7.5, 10.0, 12.5, 15.0, 17.5, 20.0, 22.5, 25.0,
                27.5, 30.0, 50.0, 75.0, 100.0, 1000.0,
            ])
        }
        Self {
            reconciles: Family::default(),
            reconcile_errors: Family::default(),
            reconcile_seconds: Family::new_with_constructor(seconds),
            services: Family::default(),
            healthy_members: Family::default(),
            not_ready: Family::default(),
            nodes: Family::default(),
            seconds_to_ready: Family::new_with_constructor(seconds),
            drift_repairs: Family::default(),
            leaks: Family::default(),
            queues: QueueMetrics::default(),
        }
    }
}

impl Telemetry {
    pub fn register(registry: &mut Registry) -> Self {
        let this = Self::default();
        let registry = registry.sub_registry_with_prefix("cloudprovider_openstack");
        registry.register("reconcile", "Passes over a Service", this.reconciles.clone());
        registry.register(
            "reconcile_errors",
            "Passes over a Service that failed",
            this.reconcile_errors.clone(),
        );
        registry.register(
            "reconcile_duration_seconds",
            "Length of a pass over a Service",
            this.reconcile_seconds.clone(),
        );
        registry.register(
            "services",
            "Services of type LoadBalancer, by state",
            this.services.clone(),
        );
        registry.register(
            "healthy_members",
            "Healthy members in the pool of a Service that has the fewest",
            this.healthy_members.clone(),
        );
        registry.register(
            "service_not_ready",
            "1 for each Service that isn't ready, with its condition's reason",
            this.not_ready.clone(),
        );
        registry.register("nodes", "Nodes, by state", this.nodes.clone());
        registry.register("queue_depth", "Objects waiting for a pass", this.queues.depth.clone());
        registry.register(
            "time_to_ready_seconds",
            "Time from seeing a new Service or Node until it had its address or was initialized",
            this.seconds_to_ready.clone(),
        );
        registry.register(
            "drift_repairs",
            "Repairs of changes that others made in the cloud",
            this.drift_repairs.clone(),
        );
        registry.register("leaks", "Cloud resources that no Service uses", this.leaks.clone());
        this
    }

    /// Forgets what stopped controllers last counted, which would otherwise keep alerts firing.
    pub fn clear_states(&self) {
        self.services.clear();
        self.healthy_members.clear();
        self.not_ready.clear();
        self.nodes.clear();
        self.queues.depth.clear();
        self.leaks.clear();
    }

    pub(crate) fn reconciled(&self, operation: &'static str, took: Duration, failed: bool) {
        let label = [("operation", operation)];
        self.reconciles.get_or_create(&label).inc();
        self.reconcile_errors.get_or_create(&label).inc_by(failed.into());
        self.reconcile_seconds.get_or_create(&label).observe(took.as_secs_f64());
    }

    pub(crate) fn services(&self, state: impl ToString) -> Gauge {
        self.services.get_or_create(&[("state", state.to_string())]).clone()
    }

    /// With no `count`, the Service has no such series.
    pub(crate) fn set_healthy_members(&self, service: &Key, count: Option<usize>) {
        // Prometheus gives the labels `namespace` and `service` to the controller's own.
        let namespace = service.namespace.as_deref().unwrap_or_default().to_owned();
        let labels = [("service_namespace", namespace), ("service_name", service.name.to_string())];
        match count.and_then(|count| count.try_into().ok()) {
            Some(count) => _ = self.healthy_members.get_or_create(&labels).set(count),
            None => _ = self.healthy_members.remove(&labels),
        }
    }

    pub(crate) fn not_ready(&self, service: &Key, reason: &str) -> NotReadySeries {
        let labels = [
            ("service_namespace", service.namespace.as_deref().unwrap_or_default().to_owned()),
            ("service_name", service.name.to_string()),
            ("reason", reason.to_owned()),
        ];
        self.not_ready.get_or_create(&labels).inc();
        NotReadySeries(self.not_ready.clone(), labels)
    }

    pub(crate) fn nodes(&self, state: impl ToString) -> Gauge {
        self.nodes.get_or_create(&[("state", state.to_string())]).clone()
    }

    pub(crate) fn leaks(&self, kind: &'static str, verdict: &'static str) -> Gauge {
        self.leaks.get_or_create(&[("kind", kind), ("verdict", verdict)]).clone()
    }

    /// `kind` is `service` or `node`.
    pub(crate) fn became_ready(&self, kind: &'static str, after: Duration) {
        self.seconds_to_ready.get_or_create(&[("kind", kind)]).observe(after.as_secs_f64());
    }

    /// `kind` is `service` or `route`.
    pub(crate) fn repaired_drift(&self, kind: &'static str) {
        self.drift_repairs.get_or_create(&[("kind", kind)]).inc();
    }
}
