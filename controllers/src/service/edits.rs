//! Tells an edit of a Service from other changes, and turns `LoadBalancerReady` false at once after
//! one. That has a queue of its own, because the Service's pass may have to wait for a worker.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use kube_support::{Change, Key, QueueMetrics, WorkQueue};
use parking_lot::Mutex;

use super::annotations::{ID, RECORD, WRITTEN_BY_US, settings_of};
use crate::cluster::Service;

const WRITES_AT_ONCE: usize = 16;

/// Whether the change is one of what the Service asks for.
pub fn is_edit(old: &Service, new: &Service) -> bool {
    let id = new.meta.annotation(ID.key);
    let names_another = || {
        id.is_some()
            && id != old.meta.annotation(ID.key)
            && id != RECORD.on(&new.meta).as_ref().map(|record| record.id.as_str())
    };
    old.spec != new.spec
        || old.meta.deleting != new.meta.deleting
        || (old.meta.annotations != new.meta.annotations
            && (!settings_of(old).eq(settings_of(new)) || names_another()))
}

/// Whether something that only the controller should write has changed.
pub fn is_overwritten(old: &Service, new: &Service) -> bool {
    WRITTEN_BY_US.iter().any(|key| old.meta.annotation(key) != new.meta.annotation(key))
        || (old.has_finalizer, &old.ingress, &old.ready)
            != (new.has_finalizer, &new.ingress, &new.ready)
}

/// Whether a plan that was made for `old` holds for `new`. Annotations of ours may have been
/// stripped, as long as the next pass can work them out again.
pub fn plan_still_holds(old: &Service, new: &Service) -> bool {
    let is_kept_or_stripped =
        |key| new.meta.annotation(key).is_none_or(|it| old.meta.annotation(key) == Some(it));
    let is_record_lost = new.meta.annotation(RECORD.key).is_none()
        && RECORD.on(&old.meta).is_some_and(|record| !record.is_redundant());
    old.meta.uid == new.meta.uid
        && !is_edit(old, new)
        && (old.has_finalizer, &old.ingress) == (new.has_finalizer, &new.ingress)
        && WRITTEN_BY_US.into_iter().all(is_kept_or_stripped)
        && !is_record_lost
}

#[derive(Clone)]
pub struct EditQueue {
    queue: WorkQueue<Key>,
    /// The Services whose condition is yet to be written. They get no pass until it is.
    waiting: Arc<Mutex<HashSet<Key>>>,
}

impl EditQueue {
    pub fn new(metrics: &QueueMetrics) -> Self {
        Self { queue: WorkQueue::new("service-edit", metrics), waiting: Arc::default() }
    }

    /// Takes on a change that makes a Ready Service's condition untrue, and says whether it is one.
    pub fn enqueue_if_edit(&self, change: &Change<'_, Service>, class: Option<&str>) -> bool {
        let is_outdated = |(old, new): (_, &Service)| {
            new.is_work_for(class) && new.is_ready() && is_edit(old, new)
        };
        let is_outdated = change.old.zip(change.new).is_some_and(is_outdated);
        if is_outdated {
            self.waiting.lock().insert(change.key.clone());
            self.queue.add(change.key.clone());
        }
        is_outdated
    }

    pub fn is_waiting(&self, key: &Key) -> bool {
        self.waiting.lock().contains(key)
    }

    /// Hands each Service to `passes` once `write_condition` has run for it.
    pub async fn run<F: Future<Output = ()>>(
        &self,
        passes: &WorkQueue<Key>,
        write_condition: impl Fn(Key) -> F,
    ) -> Infallible {
        let handle = |key: Key| {
            let write = write_condition(key.clone());
            async move {
                write.await;
                self.waiting.lock().remove(&key);
                passes.add(key);
            }
        };
        self.queue.run(WRITES_AT_ONCE, handle).await
    }
}
