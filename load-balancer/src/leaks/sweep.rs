//! Deletes proven leaks. Each round takes the steps that a fresh survey calls for, so a sweep has
//! nothing to remember but what it reports.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures::future::try_join_all;
use openstack_client::{Cloud, ErrorKind, PortId, Result, SecurityGroupId, network::Neutron};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{
    leak::{Leak, LeakKind, Next, SweepStep, Verdict},
    survey::{Cluster, Survey, Surveyor},
};
use crate::apply::{CloudWriter, Failure};

/// No step starts later than this after the Services were read.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// How long Octavia may keep everything that is left busy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const ATTEMPTS: u8 = 3;

/// Returns what was deleted, and what is left.
pub async fn sweep(surveyor: &Surveyor<impl Cluster>) -> Survey {
    let mut sweep = Sweep::default();
    let mut last = Survey::default();
    let mut idle_since = Instant::now();
    loop {
        match surveyor.survey().await {
            Ok(survey) => last = survey,
            Err(error) => {
                last.errors.push(error.to_string());
                return sweep.conclude(last);
            }
        }
        if sweep.round(&surveyor.cloud, &last.resources).await {
            idle_since = Instant::now();
        } else if idle_since.elapsed() > BUSY_TIMEOUT
            || !last.resources.iter().any(|leak| matches!(leak.next, Some(Next::Wait(..))))
        {
            return sweep.conclude(last);
        }
        sleep((idle_since.elapsed() / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
    }
}

#[derive(Default)]
struct Sweep {
    /// What was proven or kept, as it was first seen.
    seen: BTreeMap<(LeakKind, String), Leak>,
    /// By the leak's ID and the step's text.
    attempts: HashMap<(String, String), Attempts>,
}

#[derive(Default)]
struct Attempts {
    count: u8,
    failure: Option<Failure>,
}

impl Attempts {
    fn are_exhausted(&self) -> bool {
        // What a step concerns may have gone or changed since the survey.
        let is_gone =
            |it: &Failure| it.cause.as_ref().is_some_and(|it| it.kind() == ErrorKind::NotFound);
        self.count >= ATTEMPTS
            || self.failure.as_ref().is_some_and(|it| it.is_refusal() && !is_gone(it))
    }
}

impl Sweep {
    /// Says whether it tried any step.
    async fn round(&mut self, cloud: &Cloud, leaks: &[Leak]) -> bool {
        let (read_at, mut has_tried) = (Instant::now(), false);
        for leak in leaks.iter().filter(|leak| leak.verdict != Verdict::Unproven) {
            self.seen.entry((leak.kind, leak.id.clone())).or_insert_with(|| leak.clone());
            let Some(Next::Take(step)) = &leak.next else { continue };
            let attempts = self.attempts.entry((leak.id.clone(), step.to_string())).or_default();
            if attempts.are_exhausted() || (has_tried && read_at.elapsed() > FRESH_FOR) {
                continue;
            }
            has_tried = true;
            attempts.count += 1;
            attempts.failure = take(cloud, step).await.err();
        }
        has_tried
    }

    fn conclude(mut self, mut last: Survey) -> Survey {
        for leak in &mut last.resources {
            self.seen.remove(&(leak.kind, leak.id.clone()));
            leak.error = leak.next.as_ref().map(|next| self.obstacle(&leak.id, next));
        }
        for mut leak in self.seen.into_values() {
            let is_unknown = leak.kind == LeakKind::Secret && !last.has_read_secrets;
            match leak.verdict {
                Verdict::Kept => {}
                _ if is_unknown => leak.error = Some("Barbican did not say if it is gone".into()),
                // A Service has taken it up since.
                _ if last.present.contains(&leak.id) => continue,
                _ => leak.verdict = Verdict::Deleted,
            }
            last.resources.push(leak);
        }
        last.resources.sort_by(|a, b| (a.kind, &a.name, &a.id).cmp(&(b.kind, &b.name, &b.id)));
        last
    }

    fn obstacle(&self, id: &str, next: &Next) -> String {
        match next {
            Next::AfterDeleting(kind) => format!("a {kind} has to go first; run cleanup again"),
            Next::Wait(id, status) => format!(
                "load balancer {id} is still {status}; run cleanup again, or ask the cloud's operator if it stays so"
            ),
            Next::Take(step) => match self.attempts.get(&(id.to_owned(), step.to_string())) {
                Some(Attempts { failure: Some(failure), .. }) => failure.to_string(),
                Some(attempts) if attempts.are_exhausted() => format!(
                    "the cloud agreed {ATTEMPTS} times to {step}, but has not done so; ask its operator"
                ),
                _ => format!("the run ended before it could {step}; run cleanup again"),
            },
        }
    }
}

async fn take(cloud: &Cloud, step: &SweepStep) -> Result<(), Failure> {
    let neutron = cloud.network();
    let result = match step {
        SweepStep::Action(action) => {
            return CloudWriter::new(cloud).execute(action).await.map(drop);
        }
        SweepStep::DescribeGroup(id, description) => {
            neutron.set_security_group_description(id, description).await
        }
        SweepStep::DeleteGroup(id, ports) => delete_group(&neutron, id, ports).await,
    };
    result.map(|()| info!("did {step}")).map_err(|error| Failure::in_cloud(step, error))
}

async fn delete_group(neutron: &Neutron, id: &SecurityGroupId, ports: &[PortId]) -> Result<()> {
    // An earlier step may have deleted another of their groups. Neutron refuses a list that names
    // one of those before it looks at the revision.
    let (ports, group) = (neutron.ports(ports).await?, std::slice::from_ref(id));
    try_join_all(ports.iter().map(|port| neutron.change_port_groups(port, &[], group))).await?;
    neutron.delete_security_group(id).await
}
