//! What each action is called in logs, events and `plan`. The text completes "cannot ...".

use std::fmt;

use openstack_client::{LoadBalancerId, network::NewFloatingIp};
use serde::Serialize;

use super::{Action, Change, DeleteReason, Publication, ServiceChange};
use crate::resources::ListenerPort;

impl fmt::Display for ServiceChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record { record, .. } => {
                write!(f, "note load balancer {} on the Service", record.id)
            }
            Self::RemoveAdoptAnnotation => f.write_str("remove the adopt annotation"),
            Self::Publish(Publication { address, second, .. }) => {
                match address {
                    Some(address) => write!(f, "publish {address}")?,
                    None => f.write_str("publish the new address")?,
                }
                second.address().map_or(Ok(()), |vip| write!(f, " and {vip}"))
            }
            Self::Unpublish(_) => f.write_str("take the old address out of the status"),
            Self::Finish { .. } => f.write_str("remove the finalizer"),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(change) => change.fmt(f),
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
            Self::MoveAddress { ip, to, .. } => {
                write!(f, "move floating IP {} to load balancer {to}", ip.address)
            }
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
                write!(f, "store the certificate of Secret {secret} in Barbican")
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
            Self::Update(fields) => write!(f, "set {} of load balancer {id}", field_names(fields)),
            Self::Adopt(fields) => {
                write!(f, "adopt load balancer {id} by setting {}", field_names(fields))
            }
            Self::Delete { why, .. } => {
                let why = match why {
                    DeleteReason::Unwanted => "",
                    DeleteReason::Duplicate => ", an unused duplicate",
                    DeleteReason::Failed => ", which is in ERROR",
                    DeleteReason::LacksVip => ", whose second VIP has no address",
                    DeleteReason::Replaced => ", which has been replaced",
                    DeleteReason::Abandoned => ", an unused replacement",
                };
                write!(f, "delete load balancer {id}{why}")
            }
            Self::CreateListener(new) => {
                write!(
                    f,
                    "create the {} listener of {}",
                    new.protocol,
                    ListenerPort::new(new.protocol_port, new.protocol)
                )
            }
            Self::UpdateListener(_, port, fields) => {
                write!(f, "set {} of the listener of {port}", field_names(fields))
            }
            Self::CloseListener(_, port, _) => write!(f, "close the listener of {port}"),
            Self::ReopenListener(_, port, _) => write!(f, "reopen the listener of {port}"),
            Self::DeleteListener(_, port) => write!(f, "delete the listener of {port}"),
            Self::CreatePool(_, port, new) => {
                write!(f, "create the {} pool of {port}", new.protocol)
            }
            Self::UpdatePool(_, port, fields) => {
                write!(f, "set {} of the pool of {port}", field_names(fields))
            }
            Self::DeletePool(_, Some(port)) => write!(f, "delete the pool of {port}"),
            Self::DeletePool(pool, None) => write!(f, "delete pool {pool}, which no listener uses"),
            Self::SetMembers { port, members, added, removed, .. } => {
                write!(
                    f,
                    "set the members of {port} to {} ({added} added, {removed} removed)",
                    count(members.len(), "node")
                )
            }
            Self::AddMembers(_, port, members) => {
                write!(f, "add or update {} of {port}", count(members.len(), "member"))
            }
            Self::CreateMember(_, port, new) => write!(f, "add member {} to {port}", new.address),
            Self::UpdateMember(_, port, member, fields) => {
                write!(f, "set {} of member {member} of {port}", field_names(fields))
            }
            Self::DeleteMember(_, port, member) => write!(f, "remove member {member} from {port}"),
            Self::CreateMonitor(_, port, new) => {
                write!(f, "create the {} monitor of {port}", new.kind)
            }
            Self::UpdateMonitor(_, port, fields) => {
                write!(f, "set {} of the monitor of {port}", field_names(fields))
            }
            Self::DeleteMonitor(_, Some(port)) => write!(f, "delete the monitor of {port}"),
            Self::DeleteMonitor(monitor, None) => write!(f, "delete monitor {monitor}"),
        }
    }
}

/// The fields that an update sends, by their names in the API.
fn field_names(fields: &impl Serialize) -> String {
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
