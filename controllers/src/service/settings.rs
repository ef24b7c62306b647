//! The operator's choices for load balancers. Annotations override most of them per Service.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use ipnet::IpNet;
use load_balancer::{
    spec::{FloatingIpSpec, ProviderChoice, SubnetChoice},
    subnet_filter::{SubnetPattern, SubnetTags},
};
use openstack_client::{FlavorId, NetworkId, SubnetId, load_balancer::Algorithm};

pub use super::annotations::NodeSelector;
use crate::cluster::Service;

#[derive(Debug, Clone, PartialEq)]
pub struct ServiceSettings {
    pub cluster_name: String,
    /// Services reconciled at once.
    pub concurrency: NonZeroUsize,
    /// False when the operator has said nothing about load balancers. Then only Services that
    /// already carry the finalizer are served.
    pub accept_new: bool,
    /// `--cluster-cidr`. Empty if it isn't given.
    pub cluster_cidrs: Vec<IpNet>,
    pub load_balancer: LoadBalancerSettings,
}

impl ServiceSettings {
    pub(super) fn class(&self) -> Option<&str> {
        self.load_balancer.load_balancer_class.as_deref()
    }

    pub(super) fn serves(&self, service: &Service) -> bool {
        service.is_work_for(self.class()) && (self.accept_new || service.has_finalizer)
    }

    /// Why a new Service is not served while `accept_new` is false.
    pub fn why_off(&self) -> String {
        let cause = match self.load_balancer.misspellings.first() {
            Some(misspelling) => format!("of a mistake in cloud.conf: {}", misspelling.message),
            None => {
                "cloud.conf has no [LoadBalancer] section; add one, even empty, to turn them on"
                    .to_owned()
            }
        };
        format!("load balancers are off, because {cause}")
    }
}

/// An `Option<bool>` is None while cloud.conf lacks the key, which is not the same as `false`.
#[derive(Debug, Clone, PartialEq)]
pub struct LoadBalancerSettings {
    /// The `spec.loadBalancerClass` that is served. With None, Services without a class are served.
    pub load_balancer_class: Option<String>,
    pub provider: ProviderChoice,
    /// With none, the provider's usual method.
    pub method: Option<Algorithm>,
    pub placement: Placement,
    pub classes: BTreeMap<String, Placement>,
    pub flavor: Option<FlavorId>,
    pub availability_zone: Option<String>,
    pub node_selector: NodeSelector,
    /// `Some(None)` if the key is written with the empty value.
    pub default_tls_container_ref: Option<Option<String>>,
    pub container_store: ContainerStore,
    pub serial_calls: bool,
    pub create_monitor: Option<bool>,
    pub monitor_delay: Duration,
    pub monitor_timeout: Duration,
    pub monitor_max_retries: u32,
    pub monitor_max_retries_down: u32,
    pub manage_security_groups: Option<bool>,
    pub force_internal: Option<bool>,
    pub ignore_source_ranges: bool,
    pub cascade_delete: bool,
    pub max_shared: usize,
    /// In all of a Service's pools together.
    pub max_members: Option<NonZeroUsize>,
    pub replacement_keep_period: Duration,
    pub enable_ingress_hostname: bool,
    pub ingress_hostname_suffix: String,
    /// With none, drift is repaired only when a Service or a Node changes.
    pub resync_period: Option<Duration>,
    pub misspellings: Vec<Misspelling>,
}

impl Default for LoadBalancerSettings {
    fn default() -> Self {
        Self {
            load_balancer_class: None,
            provider: ProviderChoice::Unset,
            method: None,
            placement: Placement::default(),
            classes: BTreeMap::new(),
            flavor: None,
            availability_zone: None,
            node_selector: NodeSelector::default(),
            default_tls_container_ref: None,
            container_store: ContainerStore::Barbican,
            serial_calls: false,
            create_monitor: None,
            monitor_delay: Duration::from_secs(5),
            monitor_timeout: Duration::from_secs(3),
            monitor_max_retries: 1,
            monitor_max_retries_down: 3,
            manage_security_groups: None,
            force_internal: None,
            ignore_source_ranges: false,
            cascade_delete: true,
            max_shared: 2,
            max_members: NonZeroUsize::new(300),
            replacement_keep_period: Duration::from_secs(60),
            enable_ingress_hostname: false,
            ingress_hostname_suffix: "nip.io".to_owned(),
            resync_period: Some(Duration::from_secs(300)),
            misspellings: Vec::new(),
        }
    }
}

/// A section or key of cloud.conf that is unknown, but close to one that limits exposure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Misspelling {
    /// Says where it is, and names the right spelling.
    pub message: String,
    pub blocks: BlockedServices,
}

/// The Services that get no new load balancer, listener or floating IP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockedServices {
    PublicServices,
    AllServices,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContainerStore {
    Barbican,
    /// Certificates are kept where we can't check them.
    External,
}

/// The networks of a load balancer's addresses and members.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub network: Option<NetworkId>,
    pub subnet: Option<SubnetId>,
    pub member_subnet: Option<SubnetId>,
    pub floating_network: Option<NetworkId>,
    pub floating_subnet: Option<SubnetId>,
    pub floating_subnet_pattern: Option<SubnetPattern>,
    pub floating_subnet_tags: Option<SubnetTags>,
}

impl Placement {
    /// Where a floating IP comes from, by the first of `places` and then `default` that says so.
    pub fn floating<'a>(
        places: impl Iterator<Item = &'a Self> + Clone,
        default: &'a Self,
    ) -> FloatingIpSpec {
        let choice = |it: &Self| match (
            &it.floating_subnet,
            &it.floating_subnet_pattern,
            &it.floating_subnet_tags,
        ) {
            (Some(id), ..) => Some(SubnetChoice::Exactly(id.clone())),
            (None, None, None) => None,
            (None, name, tags) => {
                Some(SubnetChoice::Matching { name: name.clone(), tags: tags.clone() })
            }
        };
        FloatingIpSpec {
            // The caller has put the default network into the last of `places`, unless an empty
            // annotation overrides it.
            network: places.clone().find_map(|place| place.floating_network.clone()),
            subnets: places.chain([default]).find_map(choice),
        }
    }
}
