//! Runs every Service's passes against a model of the cloud, until nothing is left to do.

mod simulation;

use std::{net::IpAddr, sync::Arc};

use futures::{StreamExt, stream};
use kube_support::{Key, Listing};
use load_balancer::{
    apply::{Failure, History, Progress},
    feedback::{MonitorRollout, Refusals},
    finding::Finding,
    impact::ChangeSummary,
    model::Model,
    observe::{CloudReader, observe},
    plan::Wait,
    resources::CloudResources,
    step::{Action, Publication, SecondVip, ServiceChange, Step},
};
use openstack_client::{Cloud, PLACEHOLDER_PREFIX};
use serde_json::{Value, json};

use self::simulation::Simulation;
use super::{
    annotations::{ID, RECORD},
    backends::{Nodes, PodLocations, read_endpoints},
    build::build,
    cluster_id::ClusterId,
    other_services,
    reconcile::{self, Outcome},
    secrets,
    settings::ServiceSettings,
    status::failure,
};
use crate::{
    cluster::{Node, Service},
    report::{Change, Kind, Preview, PreviewError},
};

/// More than the largest Service takes. It only guards against a bug.
const MAX_PASSES: usize = 20_000;

pub async fn preview(
    client: &kube::Client,
    cloud: &Cloud,
    settings: ServiceSettings,
    nodes: Vec<Arc<Node>>,
    unreadable_nodes: Vec<Key>,
) -> Result<Vec<Preview>, PreviewError> {
    let Listing { objects: services, unreadable } =
        kube_support::list_all::<Service>(client).await?;
    let previewer = Previewer {
        client,
        cloud,
        cloud_reader: CloudReader::new(cloud),
        cluster_id: ClusterId::new(client.clone()).get().await?,
        settings: &settings,
        services: &services,
        nodes: Nodes::new(&nodes, unreadable_nodes),
    };
    let ours = services.iter().filter(|service| service.is_work_for(settings.class()));
    let previews: Vec<_> = ours.map(|service| previewer.preview(service)).collect();
    let mut previews: Vec<_> =
        stream::iter(previews).buffered(settings.concurrency.get()).collect().await;
    previews.extend(unreadable.iter().map(|it| Preview::of_unreadable(Kind::Service, it)));
    Ok(previews)
}

struct Previewer<'a> {
    client: &'a kube::Client,
    cloud: &'a Cloud,
    cloud_reader: CloudReader,
    cluster_id: Option<String>,
    settings: &'a ServiceSettings,
    services: &'a [Arc<Service>],
    nodes: Nodes,
}

impl Previewer<'_> {
    async fn preview(&self, service: &Arc<Service>) -> Preview {
        let mut preview = Preview::new(Kind::Service, &service.meta.key);
        if !self.settings.serves(service) {
            preview.notes.push(self.settings.why_off());
        } else if let Err(failure) = self.simulate(service, &mut preview).await {
            preview.error = Some(failure.to_string());
        }
        preview
    }

    async fn simulate(
        &self,
        original: &Arc<Service>,
        preview: &mut Preview,
    ) -> Result<(), Failure> {
        let mut first = build(original, self.settings, &self.nodes, &PodLocations::NotWatched);
        if let Some(outcome) = reconcile::outcome_if_skipped(self.cloud, &first).await? {
            match first.is_paused {
                true => preview.notes.extend(outcome.findings().iter().map(Finding::to_string)),
                false => add_findings(preview, outcome.findings(), true),
            }
            return Ok(());
        }
        first.spec.names.cluster_id.clone_from(&self.cluster_id);
        let mut model =
            Model::of(&self.cloud_reader, &first.spec).await.map_err(Failure::reading)?;
        preview.changes.extend(model.waits().map(|wait| of_wait(&wait)));
        let observed = observe(&model, &self.cloud_reader, &first.spec, &Refusals::default()).await;
        if let Some(ownership) = observed.map_err(Failure::reading)?.ownership() {
            preview.ownership = Some(ownership.evidence());
            let former = ownership.former_name.as_deref();
            if let Some(other) = former.and_then(|name| first.spec.names.cluster_in(name)) {
                preview.notes.push(format!(
                    "its load balancer carries the cluster name {other}; pass that as --cluster-name, unless the renaming is meant"
                ));
                preview.other_cluster_name = Some(other.to_owned());
            }
        }

        for other in self.leaving_before(original) {
            self.run_passes(other, &mut model, &mut Preview::new(Kind::Service, "")).await?;
        }
        self.run_passes(original, &mut model, preview).await
    }

    /// The last of several Services to leave a load balancer deletes it, so they leave in turn.
    fn leaving_before(&self, service: &Service) -> Vec<&Arc<Service>> {
        let leaves = |it: &Service| if it.wants_load_balancer() { None } else { ID.on(&it.meta) };
        let Some(id) = leaves(service) else { return Vec::new() };
        let earlier = self.services.iter().filter(|it| it.meta.key < service.meta.key);
        let gets_passes = |it: &&Arc<Service>| {
            self.settings.serves(it)
                && !build(it, self.settings, &Nodes::default(), &PodLocations::NotWatched).is_paused
        };
        earlier.filter(|it| leaves(it).as_ref() == Some(&id)).filter(gets_passes).collect()
    }

    async fn run_passes(
        &self,
        original: &Arc<Service>,
        model: &mut Model,
        preview: &mut Preview,
    ) -> Result<(), Failure> {
        let endpoints = match original.follows_endpoints() {
            true => read_endpoints(self.client, &original.meta.key).await.map_err(failure)?,
            false => PodLocations::NotWatched,
        };
        let first = build(original, self.settings, &self.nodes, &endpoints);
        let key_pairs = secrets::read(self.client, &first).await.map_err(failure)?;
        // The preview assumes that the Service gets its turn in the rollout of default monitors.
        let rollout = MonitorRollout {
            has_turn: true,
            failed_for: other_services::failed_monitor(&first, || self.services.to_vec()),
            ..MonitorRollout::default()
        };
        let mut service = Service { has_finalizer: true, ..(**original).clone() };
        let (mut history, mut observed) = (History::default(), None);
        for pass in 1.. {
            model.finish_pending_work();
            let mut desired =
                build(&Arc::new(service.clone()), self.settings, &self.nodes, &endpoints);
            desired.spec.names.cluster_id.clone_from(&self.cluster_id);
            desired.spec.certificates.key_pairs.clone_from(&key_pairs);
            other_services::add_claims(&mut desired, &self.settings.cluster_name, self.services);
            let (referenced, style, rollout) =
                (&self.cloud_reader, &desired.style, rollout.clone());
            let mut simulation =
                Simulation { model, service: &mut service, referenced, style, rollout, observed };
            let outcome = reconcile::pass(&mut simulation, &desired, &mut history).await?;
            observed = simulation.observed;
            if let Some(cloud) = &observed {
                preview.changes.extend(
                    outcome
                        .done()
                        .filter_map(|step| of_step(step, cloud, model, &desired.service, &service)),
                );
            }
            let is_last = is_last(&outcome);
            add_findings(preview, outcome.findings(), is_last);
            if is_last {
                break;
            }
            if pass == MAX_PASSES {
                preview.error = Some(format!("the plan is cut off after {pass} passes"));
                break;
            }
            // The model's load balancers never fail, so no create has to wait.
            history.skip_create_delay();
        }
        if preview.changes.is_empty() && service.meta.annotations != original.meta.annotations {
            let [old, new] =
                [&**original, &service].map(|it| json!({"annotations": it.meta.annotations}));
            let summary = ChangeSummary::update("service", &service.meta.key, old, new);
            preview.changes.push(Change::new(
                format!("bring the annotation {} up to date", RECORD.key),
                summary,
            ));
        }
        Ok(())
    }
}

/// Whether nothing that the model can do would lead to a further step.
fn is_last(outcome: &Outcome) -> bool {
    outcome.applied.progress == Progress::Settled || outcome.applied.done.is_empty()
}

/// A problem counts as an error only if it `lasts`. Earlier ones pass as the steps are taken.
fn add_findings(preview: &mut Preview, findings: &[Finding], lasts: bool) {
    for finding in findings {
        let message = finding.message.clone();
        if preview.closings.contains(&message) || preview.notes.contains(&message) {
            continue;
        }
        if finding.shuts_out_clients {
            preview.closings.push(message);
        } else if !finding.reason.is_problem() {
            preview.notes.push(message);
        } else if lasts {
            preview.error = Some(
                preview.error.take().map_or(message.clone(), |all| format!("{all}\n{message}")),
            );
        }
    }
}

fn of_wait(wait: &Wait) -> Change {
    let (kind, id, old) = match wait {
        Wait::LoadBalancer(id, status) => {
            ("load_balancer", id.as_str(), json!({"provisioning_status": status}))
        }
        Wait::Parts(id) => ("load_balancer", id.as_str(), Value::Null),
        Wait::MonitorPort(id) => ("subnet", id.as_str(), Value::Null),
    };
    Change::new(wait, ChangeSummary::update(kind, id, old, Value::Null))
}

/// None for the controller's own bookkeeping. `before` and `after` are the Service around the pass.
fn of_step(
    step: &Step,
    cloud: &CloudResources,
    model: &Model,
    before: &Service,
    after: &Service,
) -> Option<Change> {
    let Action::Service(change) = &step.action else {
        let mut summary = ChangeSummary::of(step, cloud)?;
        summary.id.take_if(|id| id.starts_with(PLACEHOLDER_PREFIX));
        return Some(Change::new(&step.action, summary));
    };
    let is_real = |address: &IpAddr| !model.is_made_up(*address);
    let description = match change {
        ServiceChange::Record { .. } | ServiceChange::RemoveAdoptAnnotation => return None,
        ServiceChange::Publish(it) => {
            let second = if it.second.address().as_ref().is_none_or(is_real) {
                it.second
            } else {
                SecondVip::None
            };
            ServiceChange::Publish(Publication {
                address: it.address.filter(is_real),
                second,
                ..*it
            })
            .to_string()
        }
        change => change.to_string(),
    };
    let shown = |service: &Service| {
        let entries = service.ingress.iter().map(|entry| {
            match entry.ip.as_ref().and_then(|ip| ip.parse().ok()) {
                Some(address) if !is_real(&address) => Value::Null,
                _ => json!(entry),
            }
        });
        json!({"ingress": Vec::from_iter(entries)})
    };
    Some(Change::new(
        description,
        ChangeSummary::update("service", &before.meta.key, shown(before), shown(after)),
    ))
}
