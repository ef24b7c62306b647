//! The list of nodes that pool members are built from. Each member update makes a load balancer
//! busy, so a burst of node changes is applied to all Services in a few large batches.

use std::{convert::Infallible, sync::Arc, time::Duration};

use kube_support::{Change, Informer};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use crate::{
    cluster::Node,
    service::backends::{NodeCache, Nodes, is_shut_down, may_be_member},
};

/// The list is refreshed once no node has changed for `QUIET`, and at the latest after `DELAY_CAP`.
const QUIET: Duration = Duration::from_secs(1);
const DELAY_CAP: Duration = Duration::from_secs(5);

pub struct DebouncedNodes {
    nodes: Informer<Node>,
    /// None between bursts, when it would only keep old versions of the nodes in memory.
    held: Mutex<Option<Arc<Nodes>>>,
    cache: Mutex<NodeCache>,
}

impl DebouncedNodes {
    pub fn new(nodes: Informer<Node>) -> Self {
        Self { nodes, held: Mutex::new(None), cache: Mutex::default() }
    }

    fn read(&self) -> Arc<Nodes> {
        let unreadable = self.nodes.unreadable();
        Arc::new(self.cache.lock().convert(self.nodes.all(), unreadable))
    }

    /// The nodes as of the last refresh.
    pub fn steady(&self) -> Arc<Nodes> {
        self.held.lock().clone().unwrap_or_else(|| self.read())
    }

    /// The current nodes. This refreshes the shared list too, or a later pass would undo the
    /// caller's changes.
    pub fn latest(&self) -> Arc<Nodes> {
        let mut held = self.held.lock();
        let latest = self.read();
        if let Some(held) = held.as_mut() {
            *held = latest.clone();
        }
        latest
    }

    /// Calls `moved` after each refresh.
    pub async fn run(&self, moved: impl Fn()) -> Infallible {
        let changed = Arc::new(Notify::new());
        let signal = changed.clone();
        self.nodes.subscribe(move |change| {
            if may_change_members(change) {
                signal.notify_one();
            }
        });
        loop {
            if timeout(DELAY_CAP, changed.notified()).await.is_err() {
                *self.held.lock() = None;
                changed.notified().await;
            }
            let quiet = async { while timeout(QUIET, changed.notified()).await.is_ok() {} };
            let _ = timeout(DELAY_CAP, quiet).await;
            *self.held.lock() = Some(self.read());
            moved();
        }
    }
}

fn may_change_members(change: &Change<'_, Node>) -> bool {
    fn relevant(node: &Node) -> impl PartialEq {
        let state = (may_be_member(node), is_shut_down(node), node.is_unreachable);
        (state, &node.labels, &node.addresses, &node.provider_id, &node.pod_cidrs)
    }
    change.old.map(relevant) != change.new.map(relevant)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::sleep;

    use super::*;

    fn count(nodes: &Nodes) -> usize {
        crate::service::backends::servers(nodes, None).1.len()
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
                    assert_eq!(count(&debounced.steady()), *last);
                }
            }
        };
        let run = debounced.run(|| steps.lock().push(count(&debounced.steady())));
        let _ = tokio::join!(timeout(Duration::from_secs(60), run), burst);
        assert_eq!(*steps.lock(), [17, 34, 40]);
        assert!(debounced.held.lock().is_none());
    }

    #[test]
    fn passes_share_the_servers_of_unchanged_nodes_and_see_a_changed_one() {
        let debounced = DebouncedNodes::new(Informer::default());
        let servers = || crate::service::backends::servers(&debounced.latest(), None).1;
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
        let seen = [debounced.steady(), debounced.latest(), debounced.steady()];
        assert_eq!(seen.map(|nodes| count(&nodes)), [0, 1, 1]);
    }
}
