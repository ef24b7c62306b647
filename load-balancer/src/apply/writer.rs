//! Carries out actions in OpenStack.

use openstack_client::{
    Cloud, Error, ErrorKind, LoadBalancerId, Result,
    load_balancer::{ListenerFields, ProvisioningStatus},
};
use tracing::info;

use super::{
    failure::Failure,
    port_groups::{PortGroups, WriteDelay},
    steps::{ActionResult, Progress},
};
use crate::{
    plan::Wait,
    step::{Action, Change},
};

pub struct CloudWriter {
    cloud: Cloud,
    port_groups: PortGroups,
}

impl CloudWriter {
    pub fn new(cloud: &Cloud) -> Self {
        Self { cloud: cloud.clone(), port_groups: PortGroups::default() }
    }

    /// Hold the result while planning. Other Services' port writes then wait, and are batched with
    /// this plan's.
    pub fn delay_port_writes(&self) -> WriteDelay {
        self.port_groups.expect_changes()
    }

    /// Does nothing for an action on the owner.
    pub async fn execute(&self, action: &Action) -> Result<ActionResult, Failure> {
        match self.write(action).await {
            Ok(taken) => {
                info!("did {action}");
                Ok(taken)
            }
            Err(error) => match self.lost_race(action, &error).await {
                Some(wait) => Ok(ActionResult::NotYet(Progress::Waiting(wait))),
                None => Err(explained(action, error)),
            },
        }
    }

    /// Octavia answers 409 when someone else's change got in first, which is only a wait.
    async fn lost_race(&self, action: &Action, error: &Error) -> Option<Wait> {
        let (Action::Octavia(id, _), ErrorKind::Conflict) = (action, error.kind()) else {
            return None;
        };
        match self.cloud.octavia().load_balancer(id).await.ok()??.provisioning_status {
            status if status.is_busy() => Some(Wait::LoadBalancer(id.clone(), status)),
            ProvisioningStatus::Active if error.cloud_message()?.contains("immutable") => {
                Some(Wait::Parts(id.clone()))
            }
            _ => None,
        }
    }

    async fn write(&self, action: &Action) -> Result<ActionResult> {
        let (neutron, barbican) = (self.cloud.network(), self.cloud.barbican());
        match action {
            Action::Service(_) => {}
            Action::Create(new) => {
                let id = self.cloud.octavia().create_load_balancer(new).await?.id;
                return Ok(ActionResult::accepted(&id, ProvisioningStatus::PendingCreate));
            }
            Action::Octavia(id, change) => {
                self.change(id, change).await?;
                return Ok(ActionResult::accepted(id, change.pending_status()));
            }
            Action::AllocateAddress(new) => {
                let ip = neutron.allocate_floating_ip(new).await?;
                return Ok(ActionResult::Allocated(ip.address));
            }
            Action::AttachAddress { ip, port, disown } => {
                neutron.attach_floating_ip(ip, port, *disown).await?
            }
            Action::MoveAddress { ip, port, .. } => {
                neutron.attach_floating_ip(ip, port, false).await?
            }
            Action::DetachAddress { ip, disown } => neutron.detach_floating_ip(ip, *disown).await?,
            Action::DisownAddress(ip) => neutron.disown_floating_ip(ip).await?,
            Action::ReleaseAddress(ip) => neutron.release_floating_ip(ip).await?,
            Action::CreateGroup { name, description } => {
                neutron.create_security_group(name, description).await?
            }
            Action::AddRules(group, rules) => neutron.create_security_rules(group, rules).await?,
            Action::DeleteRule(id) => neutron.delete_security_rule(id).await?,
            Action::JoinGroup(group, ports) => {
                self.port_groups.change(&neutron, group, ports, true).await?
            }
            Action::LeaveGroup(group, ports) => {
                self.port_groups.change(&neutron, group, ports, false).await?
            }
            Action::DeleteGroup(id) => neutron.delete_security_group(id).await?,
            Action::StoreCertificate { name, pair, .. } => {
                barbican.store(name, &pair.bundle).await?
            }
            Action::DeleteCertificate(stored) => barbican.delete_secret(&stored.id).await?,
        }
        Ok(ActionResult::Done)
    }

    async fn change(&self, on: &LoadBalancerId, change: &Change) -> Result<()> {
        let octavia = self.cloud.octavia();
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

/// The OVN provider of OpenStack 2024.1 makes a port of its own at the named port's address.
fn explained(action: &Action, error: Error) -> Failure {
    let names_port = matches!(action, Action::Create(new) if new.vip_port_id.is_some());
    let ignores_port = names_port && error.is_address_taken();
    let mut failure = Failure::in_cloud(action, error);
    if ignores_port {
        failure.message += "; this provider can't use an existing port, so remove port-id";
    }
    failure
}
