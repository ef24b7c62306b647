//! The list of nodes that pool members are built from. Each member update makes a load balancer
//! busy, so a burst of node changes is applied to all Services in a few large batches. A node that
//! is on its way out doesn't wait for that.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use kube_support::{Change, Informer};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    cluster::Node,
    service::backends::{MemberFitness, NodeSummary, Nodes},
};

/// The list is refreshed once no node has changed for `QUIET`, and at the latest after `DELAY_CAP`.
const QUIET: Duration = Duration::from_secs(1);
const DELAY_CAP: Duration = Duration::from_secs(5);
/// Keeps many nodes that leave at once from costing a refresh each.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

pub struct DebouncedNodes {
    nodes: Informer<Node>,
    /// None until it is first asked for.
    held: Mutex<Option<Arc<Nodes>>>,
    signals: Arc<Signals>,
}

#[derive(Default)]
struct Signals {
    is_outdated: AtomicBool,
    changed: Notify,
    leaving: Notify,
}

impl DebouncedNodes {
    pub fn new(nodes: Informer<Node>) -> Self {
        let signals = Arc::new(Signals::default());
        let sender = signals.clone();
        nodes.subscribe(move |change| {
            if may_change_members(change) {
                sender.is_outdated.store(true, Ordering::SeqCst);
                sender.changed.notify_one();
            }
            if is_leaving(change) {
                sender.leaving.notify_one();
            }
        });
        Self { nodes, held: Mutex::new(None), signals }
    }

    /// The nodes as of the last refresh.
    pub fn debounced(&self) -> Arc<Nodes> {
        self.refreshed_if(|| false)
    }

    /// The current nodes. This refreshes the shared list too, or a later pass would undo the
    /// caller's changes.
    pub fn refresh(&self) -> Arc<Nodes> {
        self.refreshed_if(|| self.signals.is_outdated.swap(false, Ordering::SeqCst))
    }

    fn refreshed_if(&self, is_due: impl FnOnce() -> bool) -> Arc<Nodes> {
        let mut held = self.held.lock();
        // The informer announces no object that it can't read.
        let (is_due, unreadable) = (is_due(), self.nodes.unreadable());
        match held.as_ref() {
            Some(nodes) if !is_due && nodes.unreadable == unreadable => nodes.clone(),
            _ => {
                let nodes = held.take().unwrap_or_default().updated(&self.nodes.all(), unreadable);
                held.insert(Arc::new(nodes)).clone()
            }
        }
    }

    /// Calls `moved` after each refresh.
    pub async fn run(&self, moved: impl Fn()) -> Infallible {
        let Signals { changed, leaving, .. } = &*self.signals;
        loop {
            changed.notified().await;
            let quiet = async { while timeout(QUIET, changed.notified()).await.is_ok() {} };
            tokio::select! {
                _ = timeout(DELAY_CAP, quiet) => {}
                () = leaving.notified() => {}
            }
            self.refresh();
            moved();
            sleep(LEAST_PAUSE).await;
        }
    }
}

fn may_change_members(change: &Change<'_, Node>) -> bool {
    fn relevant(node: &Node) -> impl PartialEq {
        (NodeSummary::of(node), node.is_unreachable, &node.pod_cidrs)
    }
    change.old.map(relevant) != change.new.map(relevant)
}

/// A node that is merely unreachable waits, since many more may be about to follow.
fn is_leaving(change: &Change<'_, Node>) -> bool {
    change.old.is_some_and(|old| {
        change.new.is_none_or(|new| MemberFitness::of(new) > MemberFitness::of(old))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn count(nodes: &Nodes) -> usize {
        nodes.servers.all().len()
    }

    fn join(debounced: &DebouncedNodes, index: usize) {
        let node = json!({"metadata": {"name": format!("node-{index}")}});
        debounced.nodes.show(serde_json::from_value(node).unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_nodes_is_a_few_steps() {
        let (debounced, steps) = (DebouncedNodes::new(Informer::default()), Mutex::new(Vec::new()));
        let burst = async {
            for index in 0..40 {
                join(&debounced, index);
                sleep(Duration::from_millis(300)).await;
                if let Some(last) = steps.lock().last() {
                    assert_eq!(count(&debounced.debounced()), *last);
                }
            }
        };
        let run = debounced.run(|| steps.lock().push(count(&debounced.debounced())));
        let _ = tokio::join!(timeout(Duration::from_secs(60), run), burst);
        assert_eq!(*steps.lock(), [17, 34, 40]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cordon_ends_the_wait_for_a_burst() {
        let (debounced, steps) = (DebouncedNodes::new(Informer::default()), Mutex::new(Vec::new()));
        let began = tokio::time::Instant::now();
        let burst = async {
            join(&debounced, 0);
            sleep(Duration::from_millis(300)).await;
            let node = json!({"metadata": {"name": "node-0"}, "spec": {"unschedulable": true}});
            debounced.nodes.show(serde_json::from_value(node).unwrap());
        };
        let run = debounced.run(|| steps.lock().push(began.elapsed()));
        let _ = tokio::join!(timeout(Duration::from_secs(60), run), burst);
        assert_eq!(steps.lock()[0], Duration::from_millis(300));
    }

    #[test]
    fn passes_share_the_servers_of_unchanged_nodes_and_see_a_changed_one() {
        let debounced = DebouncedNodes::new(Informer::default());
        let servers = || debounced.refresh().servers.all().to_vec();
        join(&debounced, 0);
        join(&debounced, 1);
        let before = servers();

        let addresses = json!([{"type": "InternalIP", "address": "10.0.0.7"}]);
        let node = json!({"metadata": {"name": "node-1"}, "status": {"addresses": addresses}});
        debounced.nodes.show(serde_json::from_value(node).unwrap());

        let after = servers();
        assert!(Arc::ptr_eq(&before[0], &after[0]));
        assert_eq!(after[1].internal_addresses, ["10.0.0.7".parse::<std::net::IpAddr>().unwrap()]);
    }

    #[test]
    fn no_pass_sees_an_older_list_than_the_one_before() {
        let debounced = DebouncedNodes::new(Informer::default());
        *debounced.held.lock() = Some(Arc::default());
        join(&debounced, 0);
        let seen = [debounced.debounced(), debounced.refresh(), debounced.debounced()];
        assert_eq!(seen.map(|nodes| count(&nodes)), [0, 1, 1]);
    }
}
