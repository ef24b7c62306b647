//! The line in which Services wait for a change that only one of them gets at a time.

use std::collections::VecDeque;

use kube_support::Key;
use parking_lot::Mutex;

/// Lets a risky change reach one Service at a time. The one at the front has the turn.
#[derive(Default)]
pub struct RolloutQueue(Mutex<VecDeque<Key>>);

impl RolloutQueue {
    pub fn join(&self, key: &Key) {
        let mut line = self.0.lock();
        if !line.contains(key) {
            line.push_back(key.clone());
        }
    }

    /// Joins right behind the Service that has the turn, unless it is in line already.
    pub fn join_next(&self, key: &Key) {
        let mut line = self.0.lock();
        if !line.contains(key) {
            let place = line.len().min(1);
            line.insert(place, key.clone());
        }
    }

    /// Whether it is this Service's turn. If not, it has a place in the line.
    pub fn join_and_is_first(&self, key: &Key) -> bool {
        self.join(key);
        self.is_first(key)
    }

    pub fn is_first(&self, key: &Key) -> bool {
        self.0.lock().front() == Some(key)
    }

    /// Leaves the line. Returns the Service whose turn has come by that.
    pub fn leave(&self, key: &Key) -> Option<Key> {
        let mut line = self.0.lock();
        let place = line.iter().position(|waiting| waiting == key)?;
        line.remove(place);
        if place == 0 { line.front().cloned() } else { None }
    }
}
