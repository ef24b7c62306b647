//! Changes the security groups of ports. Every Service's group goes on the same few ports, so
//! the changes that Services want at about the same time are merged into one write per port.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use openstack_client::{
    Error, PortId, Result, SecurityGroupId,
    network::{Neutron, Port},
};
use tokio::{sync::watch, time::timeout};

use crate::runtime::Batcher;

/// How long a write waits for the passes that are still reading, and may want the same ports.
const STRAGGLERS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct PortGroups {
    rounds: Batcher<Wish, Arc<Failures>>,
    /// Each receiver stands for a pass that has no plan yet.
    undecided: watch::Sender<()>,
}

/// Holds back writes, for a while, until it is dropped.
pub struct Undecided {
    _counted: watch::Receiver<()>,
}

type Failures = BTreeMap<(PortId, SecurityGroupId), Error>;

#[derive(Clone)]
struct Wish {
    port: Arc<Port>,
    group: SecurityGroupId,
    join: bool,
}

impl PortGroups {
    pub fn expect_wishes(&self) -> Undecided {
        Undecided { _counted: self.undecided.subscribe() }
    }

    pub async fn change(
        &self,
        neutron: &Neutron,
        group: &SecurityGroupId,
        ports: &[Port],
        join: bool,
    ) -> Result<()> {
        let wishes: Vec<_> = ports
            .iter()
            .map(|port| Wish { port: Arc::new(port.clone()), group: group.clone(), join })
            .collect();
        let stragglers = async { timeout(STRAGGLERS, self.undecided.closed()).await.unwrap_or(()) };
        let failures =
            self.rounds.load_after(stragglers, wishes, |wishes| write_all(neutron, wishes)).await;
        ports
            .iter()
            .find_map(|port| failures.get(&(port.id.clone(), group.clone())))
            .cloned()
            .map_or(Ok(()), Err)
    }
}

async fn write_all(neutron: &Neutron, wishes: Vec<Wish>) -> Arc<Failures> {
    let mut by_port = BTreeMap::<_, Vec<_>>::new();
    for wish in wishes {
        by_port.entry(wish.port.id.clone()).or_default().push(wish);
    }
    let writes: Vec<_> = by_port.into_values().map(|wishes| write_port(neutron, wishes)).collect();
    Arc::new(join_all(writes).await.into_iter().flatten().collect())
}

async fn write_port(neutron: &Neutron, wishes: Vec<Wish>) -> Failures {
    let failure = |wish: &Wish, error| ((wish.port.id.clone(), wish.group.clone()), error);
    match write(neutron, &wishes).await {
        Ok(()) => Failures::new(),
        Err(error) if error.is_transient() || wishes.len() == 1 => {
            wishes.iter().map(|wish| failure(wish, error.clone())).collect()
        }
        // One Service's group may be at fault, and must not hold up the others.
        Err(_) => {
            let mut failures = Failures::new();
            for wish in &wishes {
                failures.extend(
                    write(neutron, std::slice::from_ref(wish))
                        .await
                        .err()
                        .map(|error| failure(wish, error)),
                );
            }
            failures
        }
    }
}

async fn write(neutron: &Neutron, wishes: &[Wish]) -> Result<()> {
    let Some(newest) = wishes.iter().map(|wish| &wish.port).max_by_key(|port| port.revision_number)
    else {
        return Ok(());
    };
    let groups = |join| {
        wishes
            .iter()
            .filter(|wish| wish.join == join)
            .map(|wish| wish.group.clone())
            .collect::<Vec<_>>()
    };
    neutron.change_port_groups(newest, &groups(true), &groups(false)).await
}
