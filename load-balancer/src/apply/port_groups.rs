//! Changes the security groups of ports. Every Service's group goes on the same few ports, so
//! the changes that Services want at about the same time are merged into one write per port.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use openstack_client::{
    Batcher, Error, PortId, Result, SecurityGroupId,
    network::{Neutron, Port},
};
use tokio::{sync::watch, time::timeout};

/// How long a write waits for the passes that are still reading, and may want the same ports.
const LONGEST_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct PortGroups {
    batches: Batcher<GroupChange, Arc<Failures>>,
    /// Has one receiver for each pass that is still planning. Port writes wait until none is left.
    unplanned: watch::Sender<()>,
}

/// Holds back writes, for a while, until it is dropped.
pub struct WriteDelay {
    _counted: watch::Receiver<()>,
}

type Failures = BTreeMap<(PortId, SecurityGroupId), Error>;

#[derive(Clone)]
struct GroupChange {
    port: Arc<Port>,
    group: SecurityGroupId,
    join: bool,
}

impl PortGroups {
    pub fn expect_changes(&self) -> WriteDelay {
        WriteDelay { _counted: self.unplanned.subscribe() }
    }

    pub(super) async fn change(
        &self,
        neutron: &Neutron,
        group: &SecurityGroupId,
        ports: &[Port],
        join: bool,
    ) -> Result<()> {
        let changes: Vec<_> = ports
            .iter()
            .map(|port| GroupChange { port: Arc::new(port.clone()), group: group.clone(), join })
            .collect();
        let others_have_planned =
            async { timeout(LONGEST_DELAY, self.unplanned.closed()).await.unwrap_or(()) };
        let failures = self
            .batches
            .load_after(others_have_planned, changes, |changes| write_all(neutron, changes))
            .await;
        let failure = ports.iter().find_map(|it| failures.get(&(it.id.clone(), group.clone())));
        failure.cloned().map_or(Ok(()), Err)
    }
}

async fn write_all(neutron: &Neutron, changes: Vec<GroupChange>) -> Arc<Failures> {
    let mut by_port = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        by_port.entry(change.port.id.clone()).or_default().push(change);
    }
    let writes: Vec<_> =
        by_port.into_values().map(|changes| write_port(neutron, changes)).collect();
    Arc::new(join_all(writes).await.into_iter().flatten().collect())
}

async fn write_port(neutron: &Neutron, changes: Vec<GroupChange>) -> Failures {
    let failure =
        |change: &GroupChange, error| ((change.port.id.clone(), change.group.clone()), error);
    match write(neutron, &changes).await {
        Ok(()) => Failures::new(),
        Err(error) if error.is_transient() || changes.len() == 1 => {
            changes.iter().map(|change| failure(change, error.clone())).collect()
        }
        // One Service's group may be at fault, and must not hold up the others.
        Err(_) => {
            let mut failures = Failures::new();
            for change in &changes {
                if let Err(error) = write(neutron, std::slice::from_ref(change)).await {
                    failures.extend([failure(change, error)]);
                }
            }
            failures
        }
    }
}

async fn write(neutron: &Neutron, changes: &[GroupChange]) -> Result<()> {
    let ports = changes.iter().map(|change| &change.port);
    let Some(newest) = ports.max_by_key(|port| port.revision_number) else { return Ok(()) };
    let groups = |join| {
        Vec::from_iter(changes.iter().filter(|it| it.join == join).map(|it| it.group.clone()))
    };
    neutron.change_port_groups(newest, &groups(true), &groups(false)).await
}
