//! Carries out a plan's steps in order, until one has to wait.

use std::net::IpAddr;

use openstack_client::{
    ErrorKind, LoadBalancerId,
    key_manager::Barbican,
    load_balancer::{ListenerFields, Octavia, ProvisioningStatus},
    network::Neutron,
};
use tracing::info;

use super::{
    adoption::{self, Turns},
    desired::Desired,
    finding::Finding,
    plan::{Plan, Wait},
    port_groups::PortGroups,
    status::Subject,
    step::{Change, Step},
};
use crate::runtime::KubeError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot {action}: {cause}")]
    Cloud { action: String, cause: openstack_client::Error },
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
}

impl Failure {
    pub fn reading(cause: openstack_client::Error) -> Self {
        Self::Cloud { action: "read the load balancer".to_owned(), cause }
    }

    /// Whether the cloud has said no, as opposed to not having worked.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Cloud { cause, .. } if !cause.is_transient())
    }

    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Cloud { cause, .. } => Some(cause.kind()),
            Self::Kubernetes(_) => None,
        }
    }
}

/// Where a pass stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// There is nothing more that we can do.
    Settled,
    /// All is done but the adoption, which waits for its turn.
    InLine,
    /// The plan has to be made again from what there is now.
    Again,
    Waiting(Wait),
    /// The next step would create a load balancer, and it is too soon after the last attempt.
    Resting,
}

#[derive(Default)]
pub struct Applied {
    /// The indices of the steps that were taken.
    pub done: Vec<usize>,
    /// Each failure, with the index of its step.
    pub failures: Vec<(usize, Failure)>,
    pub finding: Option<Finding>,
}

pub struct Applier<'a, 'w> {
    pub octavia: &'a Octavia,
    pub neutron: &'a Neutron,
    pub barbican: &'a Barbican,
    pub port_groups: &'a PortGroups,
    pub turns: &'a Turns,
    pub desired: &'a Desired,
    pub subject: &'a mut Subject<'w>,
    pub may_create: bool,
}

impl Applier<'_, '_> {
    pub async fn apply(mut self, plan: &Plan) -> (Progress, Applied) {
        let mut applied = Applied::default();
        let mut allocated = None;
        let mut refused: Vec<&Step> = Vec::new();
        for (index, step) in plan.steps.iter().enumerate() {
            if refused.iter().any(|refused| !step.goes_on_after(refused)) {
                continue;
            }
            let result = match self.reason_to_stop(step, &mut applied).await {
                Ok(Some(progress)) => return (progress, applied),
                Ok(None) => self.take(step, &mut allocated).await,
                Err(failure) => Err(failure),
            };
            match result {
                Ok(wait) => {
                    if step.is_in_cloud() {
                        info!("did {step}");
                    }
                    applied.done.push(index);
                    if step.ends_the_pass() {
                        return (wait.map_or(Progress::Again, Progress::Waiting), applied);
                    }
                }
                Err(failure) => {
                    if let Some(wait) = self.lost_a_race(step, &failure).await {
                        return (Progress::Waiting(wait), applied);
                    }
                    let goes_on = failure.is_refusal() || step.is_independent();
                    applied.failures.push((index, failure));
                    if !goes_on {
                        break;
                    }
                    refused.push(step);
                }
            }
        }
        (plan.wait.clone().map_or(Progress::Settled, Progress::Waiting), applied)
    }

    async fn reason_to_stop(
        &self,
        step: &Step,
        applied: &mut Applied,
    ) -> Result<Option<Progress>, Failure> {
        Ok(match step {
            Step::Create(_) if !self.may_create => Some(Progress::Resting),
            Step::Octavia(_, Change::Adopt(_))
                if !self.turns.ask(&self.desired.service.meta.key) =>
            {
                Some(Progress::InLine)
            }
            Step::Octavia(_, Change::Adopt(_)) => {
                applied.finding = adoption::halted(self.octavia, &self.desired.names)
                    .await
                    .map_err(Failure::reading)?;
                applied.finding.as_ref().map(|_| Progress::Settled)
            }
            // The watch may be behind, and a person may just have asked to keep the address.
            _ if step.is_irreversible() && !self.subject.is_current().await? => {
                Some(Progress::Again)
            }
            _ => None,
        })
    }

    /// Octavia answers 409 when someone else's change got in first, which is only a wait.
    async fn lost_a_race(&self, step: &Step, failure: &Failure) -> Option<Wait> {
        let Step::Octavia(id, _) = step else { return None };
        let Failure::Cloud { cause, .. } = failure else { return None };
        if cause.kind() != ErrorKind::Conflict {
            return None;
        }
        match self.octavia.load_balancer(id).await.ok()??.provisioning_status {
            status if status.is_busy() => Some(Wait::LoadBalancer(id.clone(), status)),
            ProvisioningStatus::Active if cause.cloud_message()?.contains("immutable") => {
                Some(Wait::Parts(id.clone()))
            }
            _ => None,
        }
    }

    async fn take(
        &mut self,
        step: &Step,
        allocated: &mut Option<IpAddr>,
    ) -> Result<Option<Wait>, Failure> {
        match step {
            Step::Record { record, claim } => self.subject.record(record, *claim).await?,
            Step::EndTransfer => self.subject.end_transfer().await?,
            Step::Publish { address, ingress } => {
                if let Some(address) = address.or(*allocated) {
                    self.subject.publish(address, ingress).await?;
                }
            }
            Step::Unpublish(ingress) => self.subject.set_ingress(ingress).await?,
            Step::Finish { forget_id } => self.subject.finish(*forget_id).await?,
            _ => {
                let result = self.write_to_cloud(step, allocated).await;
                return result.map_err(|cause| Failure::Cloud { action: step.to_string(), cause });
            }
        }
        Ok(None)
    }

    async fn write_to_cloud(
        &self,
        step: &Step,
        allocated: &mut Option<IpAddr>,
    ) -> openstack_client::Result<Option<Wait>> {
        let neutron = self.neutron;
        match step {
            Step::Create(new) => {
                let created = self.octavia.create_load_balancer(new).await?;
                return Ok(Some(Wait::LoadBalancer(created.id, ProvisioningStatus::PendingCreate)));
            }
            Step::Octavia(id, change) => {
                self.change(id, change).await?;
                let is_deleted = matches!(change, Change::Delete { .. });
                let status = if is_deleted {
                    ProvisioningStatus::PendingDelete
                } else {
                    ProvisioningStatus::PendingUpdate
                };
                return Ok(Some(Wait::LoadBalancer(id.clone(), status)));
            }
            Step::AllocateAddress(new) => {
                *allocated = Some(neutron.allocate_floating_ip(new).await?.address)
            }
            Step::AttachAddress { ip, port, disown } => {
                neutron.attach_floating_ip(ip, port, *disown).await?
            }
            Step::DetachAddress { ip, disown } => neutron.detach_floating_ip(ip, *disown).await?,
            Step::DisownAddress(ip) => neutron.disown_floating_ip(ip).await?,
            Step::ReleaseAddress(ip) => neutron.release_floating_ip(ip).await?,
            Step::CreateGroup { name, description } => {
                neutron.create_security_group(name, description).await?
            }
            Step::AddRules(group, openings) => {
                neutron.create_security_rules(group, openings).await?
            }
            Step::DeleteRule { id, .. } => neutron.delete_security_rule(id).await?,
            Step::JoinGroup(group, ports) => {
                self.port_groups.change(neutron, group, ports, true).await?
            }
            Step::LeaveGroup(group, ports) => {
                self.port_groups.change(neutron, group, ports, false).await?
            }
            Step::DeleteGroup(id) => neutron.delete_security_group(id).await?,
            Step::StoreCertificate { name, pair, .. } => {
                self.barbican.store(name, &pair.bundle).await?
            }
            Step::DeleteCertificate(stored) => self.barbican.delete_secret(&stored.id).await?,
            Step::Record { .. }
            | Step::EndTransfer
            | Step::Publish { .. }
            | Step::Unpublish(_)
            | Step::Finish { .. } => {}
        }
        Ok(None)
    }

    async fn change(&self, on: &LoadBalancerId, change: &Change) -> openstack_client::Result<()> {
        let octavia = self.octavia;
        match change {
            Change::Update(fields) | Change::Adopt(fields) => {
                octavia.update_load_balancer(on, fields).await
            }
            Change::Delete { cascade, .. } => octavia.delete_load_balancer(on, *cascade).await,
            Change::CreateListener(new) => octavia.create_listener(on, new).await,
            Change::UpdateListener(id, _, fields) => octavia.update_listener(id, fields).await,
            Change::CloseListener(id, _, description)
            | Change::ReopenListener(id, _, description) => {
                let fields = ListenerFields {
                    admin_state_up: Some(matches!(change, Change::ReopenListener(..))),
                    description: Some(description.clone()),
                    ..ListenerFields::default()
                };
                octavia.update_listener(id, &fields).await
            }
            Change::DeleteListener(id, _) => octavia.delete_listener(id).await,
            Change::CreatePool(listener, _, new) => octavia.create_pool(listener, new).await,
            Change::UpdatePool(id, _, fields) => octavia.update_pool(id, fields).await,
            Change::DeletePool(id, _) => octavia.delete_pool(id).await,
            Change::SetMembers { pool, members, .. } => octavia.set_members(pool, members).await,
            Change::AddMembers(pool, _, members) => octavia.add_members(pool, members).await,
            Change::CreateMember(pool, _, new) => octavia.create_member(pool, new).await,
            Change::UpdateMember(pool, _, id, fields) => {
                octavia.update_member(pool, id, fields).await
            }
            Change::DeleteMember(pool, _, id) => octavia.delete_member(pool, id).await,
            Change::CreateMonitor(pool, _, new) => octavia.create_monitor(pool, new).await,
            Change::UpdateMonitor(id, _, fields) => octavia.update_monitor(id, fields).await,
            Change::DeleteMonitor(id, _) => octavia.delete_monitor(id).await,
        }
    }
}
