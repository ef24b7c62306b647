//! Turns `LoadBalancerReady` false as soon as a Service is edited. That has a queue of its own,
//! because the Service's pass may have to wait for a worker, and the workers for the cloud.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use tracing::debug;

use super::{
    annotations::ID,
    controller::Controller,
    read::settings_of,
    record::Record,
    status::{Subject, is_ready},
};
use crate::{
    Telemetry,
    cluster::{Key, Service},
    runtime::{Change, WorkQueue},
};

const WRITES_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Edits {
    queue: WorkQueue<Key>,
    /// The Services whose condition is yet to be written. They get no pass until it is.
    unnoted: Arc<Mutex<HashSet<Key>>>,
}

impl Edits {
    pub fn new(telemetry: &Telemetry) -> Self {
        Self { queue: WorkQueue::new("service-edit", telemetry), unnoted: Arc::default() }
    }

    /// Takes on a change that makes a Ready Service's condition untrue, and says whether it is one.
    pub fn take(&self, change: &Change<'_, Service>, class: Option<&str>) -> bool {
        let is_outdated = change.old.zip(change.new).is_some_and(|(old, new)| {
            new.is_work_for(class) && is_ready(new) && concerns_us(old, new)
        });
        if is_outdated {
            self.unnoted.lock().insert(change.key.clone());
            self.queue.add(change.key.clone());
        }
        is_outdated
    }

    pub fn is_unnoted(&self, key: &Key) -> bool {
        self.unnoted.lock().contains(key)
    }
}

impl Controller {
    pub(super) async fn note_edits(&self) -> Infallible {
        let note = async |key: Key| {
            if let Some(service) = self.services.get(&key).filter(|service| is_ready(service))
                && let Err(error) = Subject::new(&self.writers, service).note_edit().await
            {
                debug!(%error, object = %key, "the condition is written by the pass");
            }
            self.edits.unnoted.lock().remove(&key);
            self.queue.add(key);
        };
        self.edits.queue.run(WRITES_AT_ONCE, note).await
    }
}

fn concerns_us(old: &Service, new: &Service) -> bool {
    let id = new.meta.annotation(ID.key);
    let names_another = id.is_some()
        && id != old.meta.annotation(ID.key)
        && id != Record::of(new).as_ref().map(|record| record.id.as_str());
    old.spec != new.spec
        || old.meta.deleting != new.meta.deleting
        || !settings_of(old).eq(settings_of(new))
        || names_another
}
