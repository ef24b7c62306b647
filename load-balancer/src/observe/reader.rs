//! The reads that observing needs. OpenStack implements both traits, and the model only
//! `ReadResources`.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use openstack_client::{
    LoadBalancerId, NetworkId, PoolId, PortId, ProjectId, Result, SecurityGroupId, ServerId,
    SubnetId,
    key_manager::{Certificate, StoredSecret},
    load_balancer::{ApiVersion, Filter, LoadBalancer, Member},
    network::{FloatingIp, Network, Port, SecurityGroup, Subnet},
};

use crate::{resources::LoadBalancerTree, server_ports::ServerPorts, spec::ServerSet};

/// Load balancers, which may be more than the filters ask for.
pub struct Listing {
    pub found: Vec<LoadBalancer>,
    /// Whether these are all of the project's.
    pub is_complete: bool,
}

/// Reads what a plan can change.
pub trait ReadResources {
    async fn load_balancers(&self, filters: Vec<Filter>) -> Result<Arc<Listing>>;
    async fn load_balancer(&self, id: &LoadBalancerId) -> Result<Option<LoadBalancer>>;
    async fn with_parts(&self, load_balancer: LoadBalancer) -> Result<LoadBalancerTree>;
    async fn members(&self, pool: &PoolId) -> Result<Vec<Member>>;
    async fn floating_ips_on(&self, ports: Vec<PortId>) -> Result<Vec<FloatingIp>>;
    async fn floating_ips_at(&self, addresses: Vec<IpAddr>) -> Result<Vec<FloatingIp>>;
    async fn groups_named(&self, name: String) -> Result<Vec<SecurityGroup>>;
    async fn ports_in_groups(&self, groups: Vec<SecurityGroupId>) -> Result<Vec<Port>>;
    async fn ports_of_servers(&self, servers: Vec<ServerId>) -> Result<Vec<Port>>;
    /// As [`Self::ports_of_servers`], in a form that passes can share.
    async fn all_server_ports(&self, servers: &Arc<ServerSet>) -> Result<Arc<ServerPorts>>;
    async fn ports_with_addresses(&self, addresses: &[IpAddr]) -> Result<Vec<Port>>;
    /// None if the cloud has no Barbican.
    async fn certificates_named(&self, prefix: &str) -> Result<Option<Vec<StoredSecret>>>;
}

/// Reads what no plan changes.
pub trait ReadReferenced {
    async fn version(&self) -> Result<ApiVersion>;
    async fn project(&self) -> Result<ProjectId>;
    /// Empty if Octavia doesn't say.
    async fn providers(&self) -> Result<Vec<String>>;
    /// Its name and tags may be stale.
    async fn subnet(&self, id: &SubnetId) -> Result<Option<Subnet>>;
    async fn subnets_on(&self, networks: &[NetworkId]) -> Result<Vec<Subnet>>;
    async fn subnets_routed_to(&self, network: &NetworkId) -> Result<BTreeSet<SubnetId>>;
    async fn port(&self, id: &PortId) -> Result<Option<Port>>;
    async fn groups(&self, ids: Vec<SecurityGroupId>) -> Result<Vec<SecurityGroup>>;
    async fn has_floating_ips(&self) -> Result<bool>;
    async fn external_networks(&self) -> Result<Vec<Network>>;
    async fn gateway_network(&self, subnet: &SubnetId) -> Result<Option<NetworkId>>;
    async fn server_name(&self, id: &ServerId) -> Result<Option<String>>;
    /// None if the cloud has no Barbican.
    async fn has_certificate(&self, certificate: &Certificate) -> Result<Option<bool>>;
}
