//! What a plan consists of: actions, each with its place in the order and what it needs first.

mod display;

use std::{collections::BTreeSet, net::IpAddr};

use openstack_client::{
    ListenerId, LoadBalancerId, MemberId, MonitorId, PoolId, PortId, SecurityGroupId,
    SecurityRuleId, SubnetId,
    config::Service,
    key_manager::StoredSecret,
    load_balancer::*,
    network::{FloatingIp, NewFloatingIp, Port, PortRule},
};

use crate::{key_pair::KeyPair, record::Record, resources::ListenerPort};

#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub action: Action,
    pub priority: Priority,
    pub goals: Vec<Goal>,
    /// The step is taken only if every earlier step with one of these goals has been.
    pub needs: Vec<Goal>,
    /// As `needs`, but if a quota has refused that goal, this step goes first to make room.
    pub makes_room_for: Option<Goal>,
    /// Whether it repeats a write to a part that is in ERROR or stuck.
    pub is_resend: bool,
    /// Whether the plan has to be made again afterwards, although its action doesn't call for that.
    pub needs_new_plan: bool,
    /// The subnets on which it gives the load balancer its first monitored members, if the provider
    /// may have to make a port for that.
    pub newly_monitored: BTreeSet<SubnetId>,
}

/// Steps are taken in this order. Those of one priority keep the order in which they were planned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Close,
    Record,
    Narrow,
    JoinOrTransfer,
    Firewall,
    /// Pools that have members to remove, or OFFLINE ones to write again. The one with the fewest
    /// good members goes first, and of several such the one that was written longest ago.
    StaleMembers {
        remaining: usize,
        last_write: usize,
    },
    Certificates,
    Build,
    RemovePorts,
    Address,
    Reopen,
    NewMembers,
    Monitors,
    Tidy,
    Tag,
    /// The steps on the load balancer that has no clients, and the move of the floating IP to it.
    Replacement,
}

/// What a step achieves, and a later one may need.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Goal {
    /// The owner has stored the record.
    Recorded,
    /// The load balancer's tags name a new guest or owner.
    JoinedOrTransferred,
    /// Floating IPs have been moved, and the owner says so.
    AddressSet,
    /// These ports admit no more than was asked for. If a step with this goal can't be taken, the
    /// next plan closes them.
    Narrowed(ListenerPorts),
    /// Every listener that has to be closed has been disabled.
    Closed,
    RulesAdded,
    RulesRemoved,
    GroupJoined,
    GroupLeft,
    PoolRemoved(ListenerPort),
    ListenerRemoved(ListenerPort),
    MonitorRemoved(ListenerPort),
    MembersAdded(ListenerPort),
    MembersSet(ListenerPort),
    /// Every step with a `Narrowed` goal has this one too.
    AllNarrowed,
    /// Every write to an existing load balancer has this goal.
    OctaviaDone,
    /// Every step has this goal.
    AllDone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ListenerPorts {
    All,
    One(ListenerPort),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Service(ServiceChange),
    Create(Box<NewLoadBalancer>),
    /// Octavia is busy with the load balancer afterwards, so a pass takes one of these.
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
    /// Takes the floating IP from one of the owner's load balancers to the other, in one write.
    MoveAddress {
        ip: FloatingIp,
        to: LoadBalancerId,
        port: PortId,
    },
    DisownAddress(FloatingIp),
    ReleaseAddress(FloatingIp),

    CreateGroup {
        name: String,
        description: String,
    },
    AddRules(SecurityGroupId, Vec<PortRule>),
    DeleteRule(SecurityRuleId),
    JoinGroup(SecurityGroupId, Vec<Port>),
    LeaveGroup(SecurityGroupId, Vec<Port>),
    DeleteGroup(SecurityGroupId),

    StoreCertificate {
        secret: String,
        name: String,
        pair: KeyPair,
    },
    DeleteCertificate(StoredSecret),
}

/// What the owner is to store, or show its clients. It may be doing so already.
#[derive(Debug, Clone, PartialEq, Hash)]
pub enum ServiceChange {
    /// With `claim`, the record's ID becomes the one that the owner claims.
    Record {
        record: Record,
        claim: bool,
    },
    /// Withdraws the request to adopt, so that a backup of this cluster doesn't carry it.
    RemoveAdoptAnnotation,
    Publish(Publication),
    /// Stops showing one address or, with None, all. It may be anybody's after the next step.
    Unpublish(Option<IpAddr>),
    /// Removes all that was stored, and lets the owner go.
    Finish {
        forget_id: bool,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Publication {
    /// With none, the address that an earlier step has allocated.
    pub address: Option<IpAddr>,
    pub second: SecondVip,
    pub uses_proxy_protocol: bool,
    pub terminates_tls: bool,
}

/// Where the VIP of the other IP family goes in the Service's status, relative to the main address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum SecondVip {
    #[default]
    None,
    Before(IpAddr),
    After(IpAddr),
    /// The owner has given up the main address's family.
    Instead(IpAddr),
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub enum Change {
    Update(LoadBalancerFields),
    /// An update that only adds our tags. These go one at a time across all load balancers.
    Adopt(LoadBalancerFields),
    Delete {
        cascade: bool,
        why: DeleteReason,
    },
    CreateListener(Box<NewListener>),
    UpdateListener(ListenerId, ListenerPort, Box<ListenerFields>),
    /// Disables the listener, and gives it this description.
    CloseListener(ListenerId, ListenerPort, String),
    ReopenListener(ListenerId, ListenerPort, String),
    DeleteListener(ListenerId, ListenerPort),
    CreatePool(ListenerId, ListenerPort, Box<NewPool>),
    UpdatePool(PoolId, ListenerPort, PoolFields),
    /// With no port, a pool that no listener uses.
    DeletePool(PoolId, Option<ListenerPort>),
    SetMembers {
        pool: PoolId,
        port: ListenerPort,
        members: Vec<NewMember>,
        added: usize,
        removed: usize,
    },
    /// Adds or updates some of the members of a pool that is too large for one request.
    AddMembers(PoolId, ListenerPort, Vec<NewMember>),
    CreateMember(PoolId, ListenerPort, NewMember),
    UpdateMember(PoolId, ListenerPort, MemberId, MemberFields),
    DeleteMember(PoolId, ListenerPort, MemberId),
    CreateMonitor(PoolId, ListenerPort, NewMonitor),
    UpdateMonitor(MonitorId, ListenerPort, MonitorFields),
    DeleteMonitor(MonitorId, Option<ListenerPort>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DeleteReason {
    Unwanted,
    Duplicate,
    Failed,
    /// The provider took the request for a second VIP, and left that one without an address.
    LacksVip,
    /// Its replacement has the floating IP.
    Replaced,
    /// It was made to replace another, and isn't going to.
    Abandoned,
}

impl Step {
    pub fn new(priority: Priority, action: impl Into<Action>) -> Self {
        let (goals, needs, action) = (Vec::new(), Vec::new(), action.into());
        Self {
            action,
            priority,
            goals,
            needs,
            makes_room_for: None,
            is_resend: false,
            needs_new_plan: false,
            newly_monitored: BTreeSet::new(),
        }
    }

    pub fn on(load_balancer: &LoadBalancerId, priority: Priority, change: Change) -> Self {
        Self::new(priority, Action::Octavia(load_balancer.clone(), change))
    }

    #[must_use]
    pub fn achieving(mut self, goals: impl IntoIterator<Item = Goal>) -> Self {
        self.goals.extend(goals);
        self
    }

    #[must_use]
    pub fn needing(mut self, goals: impl IntoIterator<Item = Goal>) -> Self {
        self.needs.extend(goals);
        self
    }

    /// The ports to which the step narrows access.
    pub fn narrows(&self) -> Option<ListenerPorts> {
        self.goals.iter().find_map(|goal| match goal {
            Goal::Narrowed(port) => Some(*port),
            _ => None,
        })
    }

    /// The port whose pool gets its members by this step.
    pub fn sets_members(&self) -> Option<ListenerPort> {
        self.goals.iter().find_map(|goal| match goal {
            Goal::MembersSet(port) => Some(*port),
            _ => None,
        })
    }

    /// Whether the rest of the plan has to wait for a new look at the cloud.
    pub fn outdates_plan(&self) -> bool {
        match &self.action {
            _ if self.needs_new_plan => true,
            Action::AllocateAddress(new) => new.address.is_some(),
            // Servers can come and go without end, and the address must not wait for that.
            Action::Octavia(..) => !self.replaces_members(),
            Action::Create(_)
            | Action::CreateGroup { .. }
            | Action::StoreCertificate { .. }
            | Action::AttachAddress { .. }
            | Action::MoveAddress { .. } => true,
            _ => false,
        }
    }

    fn replaces_members(&self) -> bool {
        matches!(self.priority, Priority::StaleMembers { .. }) && self.action.changes_members()
    }

    /// Its own goals, and those that follow from them.
    pub fn all_goals(&self) -> impl Iterator<Item = Goal> {
        let narrowing = self.narrows().map(|_| Goal::AllNarrowed);
        let octavia = self.action.change().map(|_| Goal::OctaviaDone);
        self.goals.iter().copied().chain(narrowing).chain(octavia).chain([Goal::AllDone])
    }
}

impl From<ServiceChange> for Action {
    fn from(change: ServiceChange) -> Self {
        Self::Service(change)
    }
}

impl Action {
    /// The service that it writes to. None for the owner.
    pub fn openstack_service(&self) -> Option<Service> {
        match self {
            Self::Service(_) => None,
            Self::Create(_) | Self::Octavia(..) => Some(Service::LoadBalancer),
            Self::StoreCertificate { .. } | Self::DeleteCertificate(_) => Some(Service::KeyManager),
            _ => Some(Service::Network),
        }
    }

    pub fn is_in_cloud(&self) -> bool {
        self.openstack_service().is_some()
    }

    pub fn change(&self) -> Option<&Change> {
        if let Self::Octavia(_, change) = self { Some(change) } else { None }
    }

    pub fn changes_members(&self) -> bool {
        use Change::{AddMembers, CreateMember, DeleteMember, SetMembers, UpdateMember};
        matches!(
            self.change(),
            Some(
                SetMembers { .. }
                    | AddMembers(..)
                    | CreateMember(..)
                    | UpdateMember(..)
                    | DeleteMember(..)
            )
        )
    }

    /// Whether it frees quota.
    pub fn is_removal(&self) -> bool {
        use Change::{Delete, DeleteListener, DeleteMember, DeleteMonitor, DeletePool};
        matches!(
            self,
            Self::Octavia(
                _,
                Delete { .. }
                    | DeleteListener(..)
                    | DeletePool(..)
                    | DeleteMember(..)
                    | DeleteMonitor(..)
            ) | Self::ReleaseAddress(_)
                | Self::DeleteRule(_)
                | Self::DeleteGroup(_)
                | Self::DeleteCertificate(_)
        )
    }

    /// Whether it destroys or exposes something, which a later pass couldn't make up for.
    pub fn is_irreversible(&self) -> bool {
        matches!(
            self,
            Self::AllocateAddress(_)
                | Self::AttachAddress { .. }
                | Self::MoveAddress { .. }
                | Self::ReleaseAddress(_)
                | Self::Octavia(_, Change::Delete { .. })
        )
    }

    /// Whether the Service stays Ready while this action is outstanding.
    pub fn leaves_traffic_unchanged(&self) -> bool {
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
            | Self::Octavia(_, Change::Delete { why: DeleteReason::Duplicate, .. })
            | Self::Service(_)
            | Self::StoreCertificate { .. }
            | Self::DeleteCertificate(_)
            | Self::LeaveGroup(..)
            | Self::DeleteGroup(_) => true,
            _ => false,
        }
    }
}

impl SecondVip {
    pub fn address(self) -> Option<IpAddr> {
        match self {
            Self::None => None,
            Self::Before(vip) | Self::After(vip) | Self::Instead(vip) => Some(vip),
        }
    }
}

impl Change {
    /// The status of the load balancer while Octavia works on the change.
    pub fn pending_status(&self) -> ProvisioningStatus {
        match self {
            Self::Delete { .. } => ProvisioningStatus::PendingDelete,
            _ => ProvisioningStatus::PendingUpdate,
        }
    }
}
