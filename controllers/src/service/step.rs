//! The things that a plan can do, and how each reads to a person.

use std::{fmt, net::IpAddr};

use k8s_openapi::api::core::v1::LoadBalancerIngress;
use openstack_client::{
    ListenerId, LoadBalancerId, MemberId, MonitorId, PoolId, PortId, SecurityGroupId,
    SecurityRuleId,
    key_manager::StoredSecret,
    load_balancer::*,
    network::{FloatingIp, NewFloatingIp, Opening, Port},
};
use serde::Serialize;

use super::{
    ingress::Ingress,
    observed::{Part, Slot},
    record::Record,
    tls::KeyPair,
    values::SecretName,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Writes the record, and with `claim` its ID as `load-balancer-id`.
    Record {
        record: Record,
        claim: bool,
    },
    /// Removes the `adopt` annotation, so that a backup of this cluster doesn't carry it.
    EndTransfer,
    /// With no address, the one that an earlier step has allocated.
    Publish {
        address: Option<IpAddr>,
        ingress: Ingress,
    },
    /// Leaves these in the status, before an address that it shows is let go.
    Unpublish(Vec<LoadBalancerIngress>),
    /// Removes what we wrote on the Service, and the finalizer.
    Finish {
        forget_id: bool,
    },

    Create(Box<NewLoadBalancer>),
    /// Octavia is busy with the load balancer afterwards, so a pass makes one of these.
    Octavia(LoadBalancerId, Change),

    AllocateAddress(NewFloatingIp),
    /// `disown` clears the description, after which the address is never released.
    AttachAddress {
        ip: FloatingIp,
        port: PortId,
        disown: bool,
    },
    DetachAddress {
        ip: FloatingIp,
        disown: bool,
    },
    DisownAddress(FloatingIp),
    ReleaseAddress(FloatingIp),

    CreateGroup {
        name: String,
        description: String,
    },
    AddRules(SecurityGroupId, Vec<Opening>),
    /// `narrows` is false for a rule that lets in nobody whom the wanted ones don't.
    DeleteRule {
        id: SecurityRuleId,
        narrows: bool,
    },
    JoinGroup(SecurityGroupId, Vec<Port>),
    LeaveGroup(SecurityGroupId, Vec<Port>),
    DeleteGroup(SecurityGroupId),

    StoreCertificate {
        secret: SecretName,
        name: String,
        pair: KeyPair,
    },
    DeleteCertificate(StoredSecret),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Update(LoadBalancerFields),
    /// An update that only adds our marks. These go one at a time across all Services.
    Adopt(LoadBalancerFields),
    Delete {
        cascade: bool,
        why: Why,
    },
    CreateListener(Box<NewListener>),
    UpdateListener(ListenerId, Slot, Box<ListenerFields>),
    /// Disables the listener, and gives it this description.
    CloseListener(ListenerId, Slot, String),
    ReopenListener(ListenerId, Slot, String),
    DeleteListener(ListenerId, Slot),
    CreatePool(ListenerId, Slot, Box<NewPool>),
    UpdatePool(PoolId, Slot, PoolFields),
    /// With no slot, a pool that no listener uses.
    DeletePool(PoolId, Option<Slot>),
    SetMembers {
        pool: PoolId,
        slot: Slot,
        members: Vec<NewMember>,
        added: usize,
        removed: usize,
    },
    /// Adds or updates some of the members of a pool that is too large for one request.
    AddMembers(PoolId, Slot, Vec<NewMember>),
    CreateMember(PoolId, Slot, NewMember),
    UpdateMember(PoolId, Slot, MemberId, MemberFields),
    DeleteMember(PoolId, Slot, MemberId),
    CreateMonitor(PoolId, Slot, NewMonitor),
    UpdateMonitor(MonitorId, Slot, MonitorFields),
    DeleteMonitor(MonitorId, Option<Slot>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    Unwanted,
    Spare,
    Failed,
    /// The provider took the request for a second VIP, and left that one without an address.
    LacksVip,
}

impl Step {
    /// Whether the step writes to OpenStack, as opposed to the Service.
    pub fn is_in_cloud(&self) -> bool {
        !matches!(
            self,
            Self::Record { .. }
                | Self::EndTransfer
                | Self::Publish { .. }
                | Self::Unpublish(_)
                | Self::Finish { .. }
        )
    }

    /// Whether the rest of the plan has to wait for a new look at the cloud.
    pub fn ends_the_pass(&self) -> bool {
        match self {
            Self::AllocateAddress(new) => new.address.is_some(),
            Self::Create(_)
            | Self::Octavia(..)
            | Self::CreateGroup { .. }
            | Self::StoreCertificate { .. }
            | Self::AttachAddress { .. } => true,
            _ => false,
        }
    }

    /// Whether it destroys or exposes something, which a later pass couldn't make up for.
    pub fn is_irreversible(&self) -> bool {
        matches!(
            self,
            Self::AllocateAddress(_)
                | Self::AttachAddress { .. }
                | Self::ReleaseAddress(_)
                | Self::Octavia(_, Change::Delete { .. })
        )
    }

    /// Whether clients lose connections or an address by it.
    pub fn interrupts_traffic(&self) -> bool {
        match self {
            Self::Octavia(_, Change::Delete { why, .. }) => *why != Why::Spare,
            Self::Octavia(
                _,
                Change::CloseListener(..)
                | Change::DeleteListener(..)
                | Change::DeletePool(_, Some(_)),
            ) => true,
            Self::Octavia(_, Change::DeleteMember(..))
            | Self::DetachAddress { .. }
            | Self::ReleaseAddress(_) => true,
            Self::Octavia(_, Change::SetMembers { removed, .. }) => *removed > 0,
            _ => false,
        }
    }

    /// Whether the rest of its plan holds without it, however it fails.
    pub fn is_independent(&self) -> bool {
        matches!(self, Self::StoreCertificate { .. })
    }

    /// Whether the Service is served as it asks before this step too.
    pub fn is_housekeeping(&self) -> bool {
        match self {
            Self::Octavia(_, Change::UpdateListener(_, _, fields)) => {
                let certificates = ListenerFields {
                    default_tls_container_ref: fields.default_tls_container_ref.clone(),
                    sni_container_refs: fields.sni_container_refs.clone(),
                    ..ListenerFields::default()
                };
                **fields == certificates
            }
            Self::Octavia(
                _,
                Change::Update(_) | Change::Adopt(_) | Change::DeletePool(_, None),
            )
            | Self::Octavia(_, Change::Delete { why: Why::Spare, .. })
            | Self::StoreCertificate { .. }
            | Self::DeleteCertificate(_)
            | Self::LeaveGroup(..)
            | Self::DeleteGroup(_) => true,
            _ => !self.is_in_cloud(),
        }
    }

    /// Whether the step is still taken after the cloud has refused an earlier one. Source ranges
    /// are followed whatever else fails. So are nodes, unless that would leave a pool with none,
    /// or with the wrong health check.
    pub fn goes_on_after(&self, refused: &Self) -> bool {
        use Change::*;
        match self {
            _ if refused.is_independent() => true,
            Self::AddRules(..) | Self::Octavia(_, CloseListener(..)) => true,
            Self::DeleteRule { narrows, .. } => *narrows,
            Self::Octavia(_, UpdateListener(_, _, fields)) => fields.allowed_cidrs.is_some(),
            Self::Octavia(
                _,
                SetMembers { .. }
                | AddMembers(..)
                | CreateMember(..)
                | UpdateMember(..)
                | DeleteMember(..),
            ) => !matches!(
                refused,
                Self::Octavia(_, AddMembers(..) | CreateMember(..) | DeleteMonitor(..))
            ),
            _ => false,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record { record, .. } => {
                write!(f, "note load balancer {} on the Service", record.id)
            }
            Self::EndTransfer => f.write_str("remove the adopt annotation"),
            Self::Publish { address, ingress } => {
                match address {
                    Some(address) => write!(f, "publish {address}")?,
                    None => f.write_str("publish the new address")?,
                }
                ingress.second.address().map_or(Ok(()), |vip| write!(f, " and {vip}"))
            }
            Self::Unpublish(_) => f.write_str("take the old address out of the status"),
            Self::Finish { .. } => f.write_str("remove the finalizer"),
            Self::Create(new) => write!(
                f,
                "create load balancer {} with {}{}",
                new.name,
                if new.additional_vips.is_empty() { "" } else { "an IPv4 and an IPv6 VIP, and " },
                count(new.listeners.len(), "listener")
            ),
            Self::Octavia(id, change) => change.describe(id, f),
            Self::AllocateAddress(NewFloatingIp { address: Some(address), .. }) => {
                write!(f, "allocate floating IP {address}")
            }
            Self::AllocateAddress(new) => {
                write!(f, "allocate a floating IP on network {}", new.network)
            }
            Self::AttachAddress { ip, .. } => write!(f, "attach floating IP {}", ip.address),
            Self::DetachAddress { ip, .. } => write!(f, "detach floating IP {}", ip.address),
            Self::DisownAddress(ip) => write!(f, "keep floating IP {}", ip.address),
            Self::ReleaseAddress(ip) => write!(f, "release floating IP {}", ip.address),
            Self::CreateGroup { name, .. } => write!(f, "create security group {name}"),
            Self::AddRules(group, rules) => {
                write!(f, "add {} to security group {group}", count(rules.len(), "rule"))
            }
            Self::DeleteRule { id, .. } => write!(f, "delete security group rule {id}"),
            Self::JoinGroup(group, ports) => {
                write!(f, "add {} to security group {group}", count(ports.len(), "port"))
            }
            Self::LeaveGroup(group, ports) => {
                write!(f, "remove {} from security group {group}", count(ports.len(), "port"))
            }
            Self::DeleteGroup(id) => write!(f, "delete security group {id}"),
            Self::StoreCertificate { secret, .. } => {
                write!(f, "store the certificate of Secret {} in Barbican", secret.as_str())
            }
            Self::DeleteCertificate(stored) => {
                write!(f, "delete the unused certificate {} from Barbican", stored.id)
            }
        }
    }
}

impl Change {
    /// The part that an update concerns.
    pub fn updated_part(&self) -> Option<Part> {
        Some(match self {
            Self::UpdateListener(id, ..) => Part::Listener(id.clone()),
            Self::UpdatePool(id, ..) => Part::Pool(id.clone()),
            Self::UpdateMonitor(id, ..) => Part::Monitor(id.clone()),
            Self::SetMembers { pool, .. }
            | Self::AddMembers(pool, ..)
            | Self::UpdateMember(pool, ..)
            | Self::DeleteMember(pool, ..) => Part::Members(pool.clone()),
            _ => return None,
        })
    }

    fn describe(&self, id: &LoadBalancerId, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Update(fields) => write!(f, "set {} of load balancer {id}", named(fields)),
            Self::Adopt(fields) => {
                write!(f, "adopt load balancer {id} by setting {}", named(fields))
            }
            Self::Delete { why: Why::Unwanted, .. } => write!(f, "delete load balancer {id}"),
            Self::Delete { why: Why::Spare, .. } => {
                write!(f, "delete load balancer {id}, an unused duplicate")
            }
            Self::Delete { why: Why::Failed, .. } => {
                write!(f, "delete load balancer {id}, which is in ERROR")
            }
            Self::Delete { why: Why::LacksVip, .. } => {
                write!(f, "delete load balancer {id}, whose second VIP has no address")
            }
            Self::CreateListener(new) => {
                write!(
                    f,
                    "create the {} listener of {}",
                    new.protocol,
                    Slot::new(new.protocol_port, new.protocol)
                )
            }
            Self::UpdateListener(_, slot, fields) => {
                write!(f, "set {} of the listener of {slot}", named(fields))
            }
            Self::CloseListener(_, slot, _) => write!(f, "close the listener of {slot}"),
            Self::ReopenListener(_, slot, _) => write!(f, "reopen the listener of {slot}"),
            Self::DeleteListener(_, slot) => write!(f, "delete the listener of {slot}"),
            Self::CreatePool(_, slot, new) => {
                write!(f, "create the {} pool of {slot}", new.protocol)
            }
            Self::UpdatePool(_, slot, fields) => {
                write!(f, "set {} of the pool of {slot}", named(fields))
            }
            Self::DeletePool(_, Some(slot)) => write!(f, "delete the pool of {slot}"),
            Self::DeletePool(pool, None) => write!(f, "delete pool {pool}, which no listener uses"),
            Self::SetMembers { slot, members, added, removed, .. } => {
                write!(
                    f,
                    "set the members of {slot} to {} ({added} added, {removed} removed)",
                    count(members.len(), "node")
                )
            }
            Self::AddMembers(_, slot, members) => {
                write!(f, "add or update {} of {slot}", count(members.len(), "member"))
            }
            Self::CreateMember(_, slot, new) => write!(f, "add member {} to {slot}", new.address),
            Self::UpdateMember(_, slot, member, fields) => {
                write!(f, "set {} of member {member} of {slot}", named(fields))
            }
            Self::DeleteMember(_, slot, member) => write!(f, "remove member {member} from {slot}"),
            Self::CreateMonitor(_, slot, new) => {
                write!(f, "create the {} monitor of {slot}", new.kind)
            }
            Self::UpdateMonitor(_, slot, fields) => {
                write!(f, "set {} of the monitor of {slot}", named(fields))
            }
            Self::DeleteMonitor(_, Some(slot)) => write!(f, "delete the monitor of {slot}"),
            Self::DeleteMonitor(monitor, None) => write!(f, "delete monitor {monitor}"),
        }
    }
}

/// The fields that an update sends, by their names in the API.
fn named(fields: &impl Serialize) -> String {
    let body = serde_json::json!(fields);
    body.as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
