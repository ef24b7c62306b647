//! Everything that a living Service has, names or asks for.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use openstack_client::{BarbicanId, LoadBalancerId};

use crate::naming::{MAX_NAME_BYTES, ServiceName, service_name};

/// The resources that Services use. Entries are only added, so a Service that appears in any
/// listing protects its resources.
#[derive(Default)]
pub struct ResourcesInUse {
    pub uids: HashSet<String>,
    pub load_balancers: HashSet<LoadBalancerId>,
    /// Where clients reach a Service now, and what stays allocated for one.
    pub addresses: HashSet<IpAddr>,
    /// What a Service would like to have, and that Service's name.
    pub asked: HashMap<IpAddr, String>,
    pub secrets: HashSet<BarbicanId>,
    /// An error for each Service that can't be read, and so may be using anything.
    pub unreadable: BTreeSet<String>,
    /// The namespace and name of each Service that a controller would give a load balancer.
    pub names: HashSet<(String, String)>,
}

impl ResourcesInUse {
    /// Whether a load balancer's name or tag is a Service's. The cluster's name isn't compared,
    /// because it may have changed since.
    pub fn has_name(&self, text: &str, cluster: &str) -> bool {
        let is_whole = ServiceName::parse(text)
            .is_some_and(|it| self.names.contains(&(it.namespace.to_owned(), it.name.to_owned())));
        // A truncated name can be up to three bytes short of the limit, since it ends on a
        // character boundary.
        let may_be_cut = text.len() > MAX_NAME_BYTES - 4;
        let is_cut_from =
            |(namespace, name): &(String, String)| service_name(cluster, namespace, name) == text;
        is_whole || (may_be_cut && self.names.iter().any(is_cut_from))
    }
}
