//! The things that a plan can do, and how each reads to a person.

use std::{fmt, net::IpAddr};

use openstack_client::{
    ListenerId, LoadBalancerId, MemberId, MonitorId, PoolId, PortId, SecurityGroupId,
    SecurityRuleId,
    key_manager::StoredSecret,
    load_balancer::*,
    network::{FloatingIp, NewFloatingIp, Opening, Port},
};
use serde::Serialize;

use super::{ingress::Ingress, observed::Slot, record::Record, tls::KeyPair, values::SecretName};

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
    DeleteRule(SecurityRuleId),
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
}

impl Step {
    /// Whether the step writes to OpenStack, as opposed to the Service.
    pub fn is_in_cloud(&self) -> bool {
        !matches!(
            self,
            Self::Record { .. } | Self::EndTransfer | Self::Publish { .. } | Self::Finish { .. }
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
            Self::Octavia(_, Change::DeleteListener(..) | Change::DeletePool(_, Some(_))) => true,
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

    /// Whether the step is still taken after the cloud has refused an earlier one. Members go on
    /// following nodes, unless that would leave a pool with none, or with the wrong health check.
    pub fn goes_on_after(&self, refused: &Self) -> bool {
        use Change::{CreateMember, DeleteMember, DeleteMonitor, SetMembers, UpdateMember};
        let follows_nodes = matches!(
            self,
            Self::Octavia(
                _,
                SetMembers { .. } | CreateMember(..) | UpdateMember(..) | DeleteMember(..)
            )
        );
        refused.is_independent()
            || (follows_nodes
                && !matches!(refused, Self::Octavia(_, CreateMember(..) | DeleteMonitor(..))))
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
            Self::DeleteRule(id) => write!(f, "delete security group rule {id}"),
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
