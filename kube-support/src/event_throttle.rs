//! Keeps a lasting problem visible without reporting it at every pass.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::{
    events::{Event, Recorder},
    object::{Object, Uid},
};

/// Well within the hour for which the API server keeps an event.
const INTERVAL: Duration = Duration::from_secs(300);
/// Messages about one problem differ by their request IDs.
const INTERVAL_IF_DIFFERENT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct EventThrottle(HashMap<Uid, (Event, Instant)>);

impl EventThrottle {
    /// Records `event`, unless the object has had one too recently.
    pub fn record<T: Object>(&mut self, recorder: &Recorder, object: &T, event: Event) {
        let uid = &object.meta().uid;
        let interval = |last: &Event| if *last == event { INTERVAL } else { INTERVAL_IF_DIFFERENT };
        if self.0.get(uid).is_none_or(|(last, at)| at.elapsed() >= interval(last)) {
            self.0.insert(uid.clone(), (event.clone(), Instant::now()));
            recorder.record(object, event);
        }
    }

    /// Forgets what would be recorded again anyway, such as the events of deleted objects.
    pub fn prune(&mut self) {
        self.0.retain(|_, (_, at)| at.elapsed() < INTERVAL);
    }
}
