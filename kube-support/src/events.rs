//! Kubernetes events, in the core API group: upstream's role has no access to events.k8s.io.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};
use tracing::{debug, info, warn};

use crate::{
    backoff::Backoff,
    error::KubeError,
    object::{Object, Uid},
};

const BACKLOG: usize = 8192;
const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for a suffix within the limit on names.
const MAX_NAME_PREFIX_BYTES: usize = 200;
const ATTEMPTS: u32 = 4;
/// Repeats of a warning within this time are counted, and written with a later one.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const MAX_SERIES: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, reason, message: message.into() }
    }
}

/// Logs events and publishes them in the background, so that no controller waits for one.
#[derive(Clone)]
pub struct Recorder(mpsc::Sender<Occurrence>);

struct Occurrence {
    object: ObjectReference,
    uid: Uid,
    event: Event,
    at: Timestamp,
}

impl Recorder {
    /// Returns the recorder and the task that does its publishing.
    pub fn new(
        client: kube::Client,
        component: &'static str,
    ) -> (Self, impl Future<Output = Infallible>) {
        let (sender, mut backlog) = mpsc::channel(BACKLOG);
        let mut publisher = Publisher { client, component, series: HashMap::new() };
        let task = async move {
            while let Some(occurrence) = backlog.recv().await {
                publisher.publish(occurrence).await;
            }
            std::future::pending().await
        };
        (Self(sender), task)
    }

    pub fn record<T: Object>(&self, object: &T, mut event: Event) {
        let meta = object.meta();
        // The enclosing span would name the object a second time.
        if event.is_warning {
            warn!(parent: None, kind = T::KIND, object = %meta.key, reason = event.reason, "{}", event.message);
        } else {
            info!(parent: None, kind = T::KIND, object = %meta.key, reason = event.reason, "{}", event.message);
        }
        event.message.truncate(event.message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let occurrence = Occurrence {
            object: object.reference(),
            uid: meta.uid.clone(),
            event,
            at: Timestamp::now(),
        };
        if self.0.try_send(occurrence).is_err() {
            debug!(object = %meta.key, "too many events are waiting; this one is only logged");
        }
    }
}

struct Publisher {
    client: kube::Client,
    component: &'static str,
    series: HashMap<(Uid, Event), Series>,
}

/// One Event object, which counts the repeats.
struct Series {
    name: String,
    count: i32,
    written: Instant,
}

impl Publisher {
    async fn publish(&mut self, occurrence: Occurrence) {
        let key = (occurrence.uid.clone(), occurrence.event.clone());
        let mut series = match self.series.remove(&key) {
            Some(series) => Series { count: series.count.saturating_add(1), ..series },
            None => Series { name: name_for(&occurrence), count: 1, written: Instant::now() },
        };
        let too_soon = series.count > 1
            && occurrence.event.is_warning
            && series.written.elapsed() < WARNING_INTERVAL;
        if !too_soon {
            series.written = Instant::now();
            self.write_with_retries(&occurrence, &series).await;
        }
        if self.series.len() >= MAX_SERIES {
            // Dropping a series is harmless: its next repeat becomes a new Event object.
            self.series.retain(|(_, event), series| {
                event.is_warning && series.written.elapsed() < WARNING_INTERVAL
            });
            if self.series.len() >= MAX_SERIES / 2 {
                self.series.clear();
            }
        }
        self.series.insert(key, series);
    }

    async fn write_with_retries(&self, occurrence: &Occurrence, series: &Series) {
        for attempt in 1..=ATTEMPTS {
            let Err(error) = self.write(occurrence, series).await else { return };
            // A refusal is final: the event exists already, or its namespace is being deleted.
            if attempt == ATTEMPTS || error.code().is_some_and(|code| code < 500 && code != 429) {
                debug!(%error, "an event is only logged");
                return;
            }
            tokio::time::sleep(Backoff::TRANSIENT.after(attempt)).await;
        }
    }

    async fn write(&self, occurrence: &Occurrence, series: &Series) -> Result<(), KubeError> {
        let Occurrence { object, event, at, .. } = occurrence;
        let api: Api<core::Event> =
            Api::namespaced(self.client.clone(), object.namespace.as_deref().unwrap_or("default"));
        let failed = |error| KubeError::new(format!("write event {}", series.name), error);
        if series.count > 1 {
            let patch = Patch::Merge(json!({"count": series.count, "lastTimestamp": Time(*at)}));
            match api.patch(&series.name, &PatchParams::default(), &patch).await.map_err(failed) {
                Err(error) if error.code() == Some(404) => {} // It has expired.
                result => return result.map(drop),
            }
        }
        let body = core::Event {
            metadata: ObjectMeta { name: Some(series.name.clone()), ..ObjectMeta::default() },
            involved_object: object.clone(),
            type_: Some(if event.is_warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason.to_owned()),
            message: Some(event.message.clone()),
            count: Some(series.count),
            first_timestamp: Some(Time(*at)),
            last_timestamp: Some(Time(*at)),
            source: Some(EventSource { component: Some(self.component.to_owned()), host: None }),
            reporting_component: Some(self.component.to_owned()),
            ..core::Event::default()
        };
        api.create(&PostParams::default(), &body).await.map(drop).map_err(failed)
    }
}

fn name_for(occurrence: &Occurrence) -> String {
    let object = occurrence.object.name.as_deref().unwrap_or_default();
    let prefix = &object[..object.floor_char_boundary(MAX_NAME_PREFIX_BYTES)];
    format!("{}.{:x}", prefix.trim_end_matches(['.', '-']), occurrence.at.as_nanosecond())
}
