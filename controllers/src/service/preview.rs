//! The plan for every Service, without applying it.

use std::sync::Arc;

use futures::{StreamExt, stream};
use openstack_client::{Cloud, load_balancer::Octavia};

use super::{
    apply::Failure,
    cluster_id::ClusterId,
    controller::not_configured,
    desired::Desired,
    inventory::Inventory,
    observe::Observer,
    observed::{Pacing, Refusals},
    pass::{octavia_missing, paused},
    plan::{Plan, plan},
    read::read,
    settings::ServiceSettings,
    step::Step,
    tls,
};
use crate::{
    Change, Kind, Preview, PreviewError,
    cluster::{Node, Service, Uid},
    runtime,
};

pub async fn preview(
    client: &kube::Client,
    cloud: &Cloud,
    settings: ServiceSettings,
    nodes: &[Arc<Node>],
) -> Result<Vec<Preview>, PreviewError> {
    let mut services = runtime::list::<Service>(client).await?;
    let all = services.clone();
    let class = settings.load_balancer.load_balancer_class.as_deref();
    services.retain(|service| service.is_work_for(class));
    let previewer = Previewer {
        client,
        cloud,
        octavia: cloud.load_balancer().await?,
        inventory: Inventory::new(cloud.network()),
        cluster: ClusterId::new(client.clone()).get().await?,
        settings: &settings,
        services: all,
    };
    let previews: Vec<_> =
        services.iter().map(|service| previewer.preview(service, nodes)).collect();
    Ok(stream::iter(previews).buffered(settings.concurrency.get()).collect().await)
}

struct Previewer<'a> {
    client: &'a kube::Client,
    cloud: &'a Cloud,
    octavia: Option<Octavia>,
    inventory: Inventory,
    cluster: Option<Uid>,
    settings: &'a ServiceSettings,
    services: Vec<Arc<Service>>,
}

impl Previewer<'_> {
    async fn preview(&self, service: &Arc<Service>, nodes: &[Arc<Node>]) -> Preview {
        let name = service.meta.key.to_string();
        let mut preview = Preview {
            kind: Kind::Service,
            name,
            closings: Vec::new(),
            changes: Vec::new(),
            notes: Vec::new(),
            error: None,
        };
        if !self.settings.accept_new && !service.has_finalizer {
            preview.notes.push(not_configured(self.settings));
            return preview;
        }
        let desired = read(service, self.settings, nodes.to_vec());
        match self.plan(&desired).await {
            Ok(Plan { steps, mut findings, wait, .. }) => {
                let closings = findings.extract_if(.., |finding| finding.closes);
                preview.closings = closings.map(|finding| finding.message).collect();
                let shown = steps
                    .iter()
                    .filter(|step| !matches!(step, Step::Record { .. } | Step::EndTransfer));
                preview.changes = shown
                    .map(|step| Change {
                        description: step.to_string(),
                        interrupts_traffic: step.interrupts_traffic(),
                    })
                    .collect();
                let (problems, warnings): (Vec<_>, Vec<_>) = findings
                    .iter()
                    .partition(|finding| finding.reason.is_problem() && !desired.paused);
                preview.notes = warnings
                    .iter()
                    .map(ToString::to_string)
                    .chain(wait.map(|wait| wait.to_string()))
                    .collect();
                preview.error = problems
                    .iter()
                    .map(ToString::to_string)
                    .reduce(|all, next| format!("{all}\n{next}"));
            }
            Err(failure) => preview.error = Some(failure.to_string()),
        }
        preview
    }

    async fn plan(&self, desired: &Desired) -> Result<Plan, Failure> {
        let only = |findings| Ok(Plan { findings, ..Plan::default() });
        if let Some(findings) = paused(desired) {
            return only(findings);
        }
        let Some(octavia) = &self.octavia else { return only(vec![octavia_missing()]) };
        let settings = &self.settings.load_balancer;
        let observer = Observer {
            cloud: self.cloud,
            octavia,
            inventory: &self.inventory,
            settings,
            desired,
            services: &|| self.services.clone(),
        };
        let observed = observer
            .observe(
                self.cluster.clone(),
                tls::read(self.client, desired).await?,
                Refusals::default(),
                // Its turn would come.
                Pacing { has_monitor_turn: true, ..Pacing::default() },
            )
            .await
            .map_err(Failure::reading)?;
        Ok(plan(desired, settings, &observed))
    }
}
