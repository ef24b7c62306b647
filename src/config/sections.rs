//! Turns sections into the controllers' settings.

use std::num::NonZeroUsize;

use cloud_config::{document::Document, keys::REGIONS, table::Table};
use controllers::{
    service::settings::{ContainerStore, LoadBalancerSettings, Placement},
    settings::Networking,
};
use ipnet::IpNet;
use load_balancer::spec::ProviderChoice;
use openstack_client::config::Config;

use super::{
    keys::{self, Section},
    near_miss::NearMisses,
};

#[derive(Debug, Clone, PartialEq)]
pub enum LoadBalancers {
    /// `enabled = false`: something else serves the cluster's Services.
    Disabled,
    /// cloud.conf says nothing of load balancers, or its header for them is a near miss.
    Unconfigured(LoadBalancerSettings),
    Enabled(LoadBalancerSettings),
}

/// `client` has the home region, which may come from clouds.yaml or a variable.
pub(super) fn further_regions(global: &Table, client: Option<&Config>) -> Vec<String> {
    let home = client.and_then(|client| client.region.as_ref());
    let mut further = Vec::new();
    for name in global.list(&REGIONS) {
        if Some(&name) != home && !further.contains(&name) {
            further.push(name);
        }
    }
    // A provider ID has no room for a slash.
    if further.iter().any(|name| name.contains([',', '/'])) {
        global.error(&REGIONS, "expected one name, without , or /; repeat the key for more");
    }
    if !further.is_empty() && client.is_some() && home.is_none() {
        global.error(&REGIONS, "set region too, to say where load balancers and routes are");
    }
    further
}

pub(super) fn networking(table: &Table) -> Networking {
    Networking {
        ipv6_disabled: table.value(&keys::IPV6_DISABLED),
        public_networks: table.list(&keys::PUBLIC_NETWORKS),
        internal_networks: table.list(&keys::INTERNAL_NETWORKS),
        sort_order: sort_order(table),
    }
}

/// Upstream skips a bad range too, so refusing it would stop a cluster that works.
fn sort_order(table: &Table) -> Vec<IpNet> {
    let text = table.value(&keys::SORT_ORDER);
    let items = text.split(',').map(str::trim).zip(1..).filter(|(item, _)| !item.is_empty());
    let ranges = items.filter_map(|(item, position): (_, usize)| {
        let range = item.parse::<IpNet>().ok();
        if range.is_none() {
            let cause =
                format_args!("item {position} is ignored; expected a range like 10.0.0.0/8");
            table.warn(&keys::SORT_ORDER, cause);
        }
        range
    });
    ranges.map(|range| range.trunc()).collect()
}

pub(super) fn load_balancers(
    document: &Document<Section>,
    near_misses: &NearMisses,
) -> LoadBalancers {
    let table = document.table(Section::LoadBalancer);
    if table.get(&keys::ENABLED) == Some(false) || near_misses.value(&keys::ENABLED.0).is_some() {
        return LoadBalancers::Disabled;
    }
    if table.value(&keys::VERSION) != "v2" {
        table.error(&keys::VERSION, "expected v2");
    }
    let enable_ingress_hostname = table.value(&keys::ENABLE_INGRESS_HOSTNAME);
    if enable_ingress_hostname && table.is_emptied(&keys::INGRESS_HOSTNAME_SUFFIX) {
        table.error(&keys::INGRESS_HOSTNAME_SUFFIX, "enable-ingress-hostname needs a suffix");
    }
    let classes = document.subsections(Section::LoadBalancerClass);
    // Without the class, the Services of another implementation would be taken over.
    let meant_class = near_misses.value(&keys::LOAD_BALANCER_CLASS.0).map(str::to_owned);
    let settings = LoadBalancerSettings {
        load_balancer_class: table.get(&keys::LOAD_BALANCER_CLASS).or(meant_class),
        provider: provider(&table),
        method: table.parsed(&keys::METHOD),
        placement: placement(&table),
        classes: classes.map(|(name, class)| (name.to_owned(), placement(class))).collect(),
        flavor: table.get(&keys::FLAVOR_ID),
        availability_zone: table.get(&keys::AVAILABILITY_ZONE),
        node_selector: table.value(&keys::NODE_SELECTOR).0,
        default_tls_container_ref: certificate(&table),
        container_store: container_store(&table),
        serial_calls: table.value(&keys::SERIAL_CALLS),
        create_monitor: table.get(&keys::CREATE_MONITOR),
        monitor_delay: table.value(&keys::MONITOR_DELAY),
        monitor_timeout: table.value(&keys::MONITOR_TIMEOUT),
        monitor_max_retries: table.value(&keys::MONITOR_MAX_RETRIES),
        monitor_max_retries_down: table.value(&keys::MONITOR_MAX_RETRIES_DOWN),
        manage_security_groups: table.get(&keys::MANAGE_SECURITY_GROUPS),
        force_internal: table.get(&keys::INTERNAL),
        ignore_source_ranges: table.value(&keys::IGNORE_SOURCE_RANGES),
        cascade_delete: table.value(&keys::CASCADE_DELETE),
        max_shared: table.value(&keys::MAX_SHARED),
        max_members: NonZeroUsize::new(table.value(&keys::MAX_MEMBERS)),
        replacement_keep_period: table.value(&keys::REPLACEMENT_KEEP_PERIOD),
        enable_ingress_hostname,
        ingress_hostname_suffix: table.value(&keys::INGRESS_HOSTNAME_SUFFIX),
        resync_period: table.period(&keys::RESYNC_PERIOD),
        misspellings: near_misses.misspellings(),
    };
    let is_mentioned =
        document.has(Section::LoadBalancer) || document.has(Section::LoadBalancerClass);
    if is_mentioned && !near_misses.of_load_balancer_header {
        LoadBalancers::Enabled(settings)
    } else {
        LoadBalancers::Unconfigured(settings)
    }
}

fn provider(table: &Table) -> ProviderChoice {
    match table.get(&keys::PROVIDER) {
        Some(name) => ProviderChoice::Named(name),
        None if table.is_emptied(&keys::PROVIDER) => ProviderChoice::CloudDefault,
        None => ProviderChoice::Unset,
    }
}

fn certificate(table: &Table) -> Option<Option<String>> {
    let key = &keys::TLS_CONTAINER_REF;
    if table.is_emptied(key) { Some(None) } else { table.get(key).map(Some) }
}

/// As upstream has it, everything but `barbican` means that certificates aren't looked up.
fn container_store(table: &Table) -> ContainerStore {
    let key = &keys::CONTAINER_STORE;
    match table.value(key).trim().to_ascii_lowercase().as_str() {
        _ if table.is_emptied(key) => ContainerStore::External,
        "barbican" => ContainerStore::Barbican,
        "external" => ContainerStore::External,
        _ => {
            table.warn(key, "expected barbican or external; taken as external");
            ContainerStore::External
        }
    }
}

fn placement(table: &Table) -> Placement {
    Placement {
        network: table.get(&keys::NETWORK_ID),
        subnet: table.get(&keys::SUBNET_ID),
        member_subnet: table.get(&keys::MEMBER_SUBNET_ID),
        floating_network: table.get(&keys::FLOATING_NETWORK_ID),
        floating_subnet: table.get(&keys::FLOATING_SUBNET_ID),
        floating_subnet_pattern: table.parsed(&keys::FLOATING_SUBNET),
        floating_subnet_tags: table.parsed(&keys::FLOATING_SUBNET_TAGS),
    }
}
