//! Keystone's catalog, and which region of it is used when none is configured.

use std::collections::{BTreeMap, BTreeSet};

use openstack::InterfaceType;
use serde::Deserialize;

use crate::{
    ErrorKind, Result,
    config::{Config, Interface, Service},
    error::ErrorDetails,
};

/// Nova comes first, because the region of the servers is the region of the cluster.
const REGIONAL_SERVICES: [Service; 5] = [
    Service::Compute,
    Service::Network,
    Service::LoadBalancer,
    Service::KeyManager,
    Service::BlockStorage,
];

#[derive(Debug, Default, Deserialize)]
pub(super) struct Catalog(Vec<Entry>);

#[derive(Debug, Deserialize)]
struct Entry {
    r#type: Option<String>,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Endpoint {
    pub interface: String,
    region: Option<String>,
    region_id: Option<String>,
    /// Text, so that another service's broken URL doesn't fail the login.
    pub url: String,
}

/// Stands in for `[Global] region`. The first catalog decides, and later ones can't change that:
/// seen from another region, every server is gone and every load balancer missing.
#[derive(Debug, Default)]
pub(super) struct ImpliedRegion {
    name: Option<String>,
    /// Kept for each service, since some catalogs spell their one region in several ways.
    first_endpoints: BTreeMap<Service, Endpoint>,
}

impl Catalog {
    pub fn endpoints(&self, service_type: &str) -> impl Iterator<Item = &Endpoint> {
        let service = REGIONAL_SERVICES.into_iter().find(|it| it.catalog_type() == service_type);
        let has_name = move |entry: &&Entry| entry.r#type.as_deref() == Some(service_type);
        let has_alias = move |entry: &&Entry| service.is_some_and(|it| entry.is(it));
        let entries = self.0.iter().filter(has_name).chain(self.0.iter().filter(has_alias));
        entries.flat_map(|entry| &entry.endpoints)
    }

    /// The service's endpoints on the configured interface, in all regions. Empty if it has an
    /// override.
    fn candidates(&self, service: Service, config: &Config) -> Vec<&Endpoint> {
        if config.endpoint_overrides.contains_key(&service) {
            return Vec::new();
        }
        let interface = interface(config.interface);
        self.endpoints(service.catalog_type()).filter(|it| interface == it.interface).collect()
    }
}

impl Entry {
    fn is(&self, service: Service) -> bool {
        self.r#type.as_deref().is_some_and(|name| service.is_catalog_type(name))
    }
}

impl Endpoint {
    pub fn is_in(&self, region: &str) -> bool {
        [&self.region, &self.region_id].iter().any(|name| name.as_deref() == Some(region))
    }

    fn region(&self) -> Option<&str> {
        self.region_id.as_deref().or(self.region.as_deref())
    }
}

impl ImpliedRegion {
    /// Fails if the catalog leaves a choice.
    pub fn of(catalog: &Catalog, config: &Config) -> Result<Self> {
        let mut implied = Self::default();
        for service in REGIONAL_SERVICES {
            let candidates = catalog.candidates(service, config);
            let regions: BTreeSet<_> = candidates.iter().map(|it| it.region()).collect();
            let urls: BTreeSet<_> = candidates.iter().map(|it| &it.url).collect();
            // Cinder's regions neither choose the region nor make it ambiguous, since the
            // controller manager doesn't use Cinder.
            let decides = service != Service::BlockStorage;
            let chosen = match &implied.name {
                _ if regions.len() <= 1 || urls.len() == 1 => candidates.first(),
                Some(name) => candidates.iter().find(|endpoint| endpoint.is_in(name)),
                None if !decides => None,
                None => return Err(ambiguous(service, &regions).into()),
            };
            let Some(&chosen) = chosen else { continue };
            if decides && implied.name.is_none() && regions.len() == 1 {
                implied.name = chosen.region().map(str::to_owned);
            }
            implied.first_endpoints.insert(service, chosen.clone());
        }
        Ok(implied)
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Removes the endpoints of other regions.
    pub fn narrow(&self, catalog: &mut Catalog) {
        for service in REGIONAL_SERVICES {
            let is_ours = |endpoint: &Endpoint| match self.first_endpoints.get(&service) {
                // The same URL under another name is a renamed region.
                Some(first) => endpoint.region() == first.region() || endpoint.url == first.url,
                None => endpoint.region().is_none() || endpoint.region() == self.name(),
            };
            for entry in &mut catalog.0 {
                if entry.is(service) {
                    entry.endpoints.retain(is_ours);
                }
            }
        }
    }
}

fn ambiguous(service: Service, regions: &BTreeSet<Option<&str>>) -> ErrorDetails {
    let names: Vec<_> = regions.iter().map(|name| name.unwrap_or("one without a name")).collect();
    let problem = format!("the catalog has {service} in several regions: {}", names.join(", "));
    ErrorDetails::new(ErrorKind::NotInCatalog, Service::Identity, problem)
        .remedy("set [Global] region to the one that has the cluster's servers")
}

pub(super) fn interface(interface: Interface) -> InterfaceType {
    match interface {
        Interface::Public => InterfaceType::Public,
        Interface::Internal => InterfaceType::Internal,
        Interface::Admin => InterfaceType::Admin,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{Interface, Login, Scope};

    /// Each word is `type@region`, or `type@region=url`. The URL is otherwise the word.
    fn catalog(words: &str) -> Catalog {
        let entries = words.split_whitespace().map(|word| {
            let (place, url) = word.split_once('=').unwrap_or((word, word));
            let (kind, region) = place.split_once('@').unwrap();
            let region = Some(region).filter(|region| !region.is_empty());
            let endpoint = json!({"interface": "public", "region_id": region, "url": url});
            let unused = json!({"interface": "admin", "region_id": "other", "url": "admin"});
            json!({"type": kind, "endpoints": [unused, endpoint]})
        });
        serde_json::from_value(entries.collect()).unwrap()
    }

    fn config() -> Config {
        Config {
            auth_url: "http://keystone.test".parse().unwrap(),
            login: Login::Token { token: "token".into(), scope: Scope::Default },
            region: None,
            interface: Interface::Public,
            endpoint_overrides: BTreeMap::new(),
            tls: Default::default(),
            request_timeout: Default::default(),
            limits: BTreeMap::new(),
        }
    }

    /// The URLs that are used of `later`, after a start with `first`.
    fn used(first: &str, later: &str) -> String {
        let mut later = catalog(later);
        ImpliedRegion::of(&catalog(first), &config()).unwrap().narrow(&mut later);
        let candidates = REGIONAL_SERVICES.map(|service| later.candidates(service, &config()));
        let urls: Vec<_> = candidates.iter().filter_map(|it| Some(&*it.first()?.url)).collect();
        urls.join(" ")
    }

    #[test]
    fn a_catalog_that_leaves_a_choice_is_refused_with_its_regions() {
        for words in ["compute@B compute@A network@A", "compute@ network@A network@B"] {
            let error = ImpliedRegion::of(&catalog(words), &config()).unwrap_err().to_string();
            assert!(error.contains("several regions: A, B; set [Global] region"), "{error}");
        }
    }

    #[test]
    fn a_second_region_that_leaves_no_choice_stops_nothing() {
        for (words, expected) in [
            ("identity@A identity@B volumev3@A volumev3@B compute@A", "compute@A volumev3@A"),
            ("compute@ volumev3@A volumev3@B", "compute@"),
            ("volumev3@A block-storage@A", "block-storage@A"),
            ("load-balancer@B load-balancer@A compute@A", "compute@A load-balancer@A"),
            ("compute@A key-manager@B key-manager@C", "compute@A"),
            ("compute@a network@A key-manager@", "compute@a network@A key-manager@"),
            ("compute@A=nova compute@B=nova", "nova"),
        ] {
            assert_eq!(used(words, words), expected);
        }

        let mut config = config();
        config.endpoint_overrides.insert(Service::Compute, config.auth_url.clone());
        let implied = ImpliedRegion::of(&catalog("compute@A compute@B network@B"), &config);
        assert_eq!(implied.unwrap().name(), Some("B"));
    }

    #[test]
    fn a_later_catalog_never_switches_the_region() {
        for (later, expected) in [
            ("compute@B compute@A", "compute@A"),
            ("compute@B", ""),
            ("compute@B compute@A=moved", "moved"),
            ("compute@Renamed=compute@A", "compute@A"),
            ("compute@A load-balancer@B", "compute@A"),
            ("compute@A load-balancer@B load-balancer@A", "compute@A load-balancer@A"),
        ] {
            assert_eq!(used("compute@A", later), expected, "{later}");
        }
    }
}
