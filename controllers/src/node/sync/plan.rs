//! From a node and its server to the changes that the node needs.

use std::fmt;

use openstack_client::{ProjectId, network::IpFamily};

use super::{
    addresses::{self, AddressError},
    labels,
    observe::ServerDetails,
};
use crate::{
    cluster::{
        AddressType, Node, NodeAddress, PROJECT_ANNOTATION, ProviderId, REGION_ANNOTATION,
        UNINITIALIZED_TAINT,
    },
    node::partition::RegionRole,
    settings::NodeSettings,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Step {
    SetAddresses(Vec<NodeAddress>),
    SetProviderId(ProviderId),
    SetLabel(&'static str, String),
    RecordProject(ProjectId),
    RecordRegion(String),
    /// Always last: pods are scheduled as soon as it is done.
    RemoveTaint,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub blocked: Option<AddressError>,
}

pub(super) fn plan(
    node: &Node,
    details: &ServerDetails,
    settings: &NodeSettings,
    region: Option<&str>,
    role: RegionRole,
) -> Plan {
    let server = &details.server;
    let initializing = node.has_taint(UNINITIALIZED_TAINT);
    let Plan { mut steps, mut blocked } = Plan::default();
    match addresses::wanted(node, details, &settings.networking) {
        Ok(addresses) if addresses == node.addresses => {}
        Ok(addresses) => steps.push(Step::SetAddresses(addresses)),
        Err(reason) if initializing => return Plan { steps, blocked: Some(reason) },
        Err(reason) => blocked = Some(reason),
    }

    if initializing && node.provider_id.is_none() {
        // The provider ID names a further region. Otherwise a controller that knows only the home
        // region would take the server for deleted.
        let names_region = settings.regional || role == RegionRole::Further;
        let region = if names_region { region.map(str::to_owned) } else { None };
        steps.push(Step::SetProviderId(ProviderId { region, server: server.id.clone() }));
    }
    let initial = initializing.then(|| labels::initial(details, region));
    let labels = initial.into_iter().flatten().chain(labels::host(details));
    let labels = labels.filter(|(key, value)| node.labels.get(key) != Some(value));
    steps.extend(labels.map(|(key, value)| Step::SetLabel(key, value)));
    let is_linked = initializing || node.provider_id.is_some();
    if let Some(project) = &server.project
        && is_linked
        && node.meta.annotation(PROJECT_ANNOTATION) != Some(project.as_str())
    {
        steps.push(Step::RecordProject(project.clone()));
    }
    let recorded = node.meta.annotation(REGION_ANNOTATION);
    if let Some(region) = region.filter(|region| is_linked && recorded != Some(*region))
        && (role != RegionRole::Only || recorded.is_some())
    {
        steps.push(Step::RecordRegion(region.to_owned()));
    }
    steps.extend(initializing.then_some(Step::RemoveTaint));
    Plan { steps, blocked }
}

impl Step {
    /// Whether it replaces an address that routes and load balancers use.
    pub fn interrupts_traffic(&self, node: &Node) -> bool {
        let Self::SetAddresses(addresses) = self else { return false };
        let after = Node { addresses: addresses.clone(), ..node.clone() };
        let first = |node: &Node, family| {
            let [internal, external] = [AddressType::InternalIp, AddressType::ExternalIp];
            node.ips(internal, family).chain(node.ips(external, family)).next()
        };
        [IpFamily::V4, IpFamily::V6]
            .into_iter()
            .any(|family| first(node, family).is_some_and(|ip| first(&after, family) != Some(ip)))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetAddresses(addresses) => {
                let each = |NodeAddress { kind, address }: &NodeAddress| match kind {
                    AddressType::InternalIp => format!("internal {address}"),
                    AddressType::ExternalIp => format!("external {address}"),
                    _ => format!("name {address}"),
                };
                write!(
                    f,
                    "set addresses: {}",
                    Vec::from_iter(addresses.iter().map(each)).join(", ")
                )
            }
            Self::SetProviderId(id) => write!(f, "set provider ID {id}"),
            Self::SetLabel(key, value) => write!(f, "set label {key}={value}"),
            Self::RecordProject(id) => write!(f, "set annotation {PROJECT_ANNOTATION}={id}"),
            Self::RecordRegion(name) => write!(f, "set annotation {REGION_ANNOTATION}={name}"),
            Self::RemoveTaint => write!(f, "remove taint {UNINITIALIZED_TAINT}"),
        }
    }
}
