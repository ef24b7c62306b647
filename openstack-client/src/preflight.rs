//! Reads that only a check of the configuration needs.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::{Cloud, FlavorId, Result, config::Service, load_balancer::Filter, network::Network};

#[derive(Debug, Clone)]
pub struct Preflight(Cloud);

/// What a load balancer or a volume takes from a project's quotas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuotaResource {
    FloatingIps,
    Ports,
    SecurityGroups,
    SecurityRules,
    LoadBalancers,
    Listeners,
    Pools,
    Volumes,
    Gigabytes,
    Snapshots,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quota {
    pub resource: QuotaResource,
    pub used: u64,
    pub limit: u64,
}

/// An Octavia flavor or availability zone.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct FlavorOrZone {
    pub name: String,
    pub enabled: bool,
}

impl Cloud {
    pub fn preflight(&self) -> Preflight {
        Preflight(self.clone())
    }
}

impl Preflight {
    /// Succeeds if the credential may list servers, at the cost of listing one.
    pub async fn list_a_server(&self) -> Result<()> {
        let request = self.0.api(Service::Compute).get("server_list", &["servers", "detail"]);
        request.query("limit", 1).fetch::<IgnoredAny>("servers").await.map(drop)
    }

    /// Succeeds if the credential may list Barbican's secrets, at the cost of listing one.
    pub async fn list_a_secret(&self) -> Result<()> {
        let request = self.0.api(Service::KeyManager).get("secret_list", &["secrets"]);
        request.query("limit", 1).fetch::<IgnoredAny>("secrets").await.map(drop)
    }

    /// Nova's or Cinder's newest microversion, if it has any.
    pub async fn microversion(&self, service: Service) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Api {
            version: Option<String>,
        }

        let request = self.0.api(service).versions("version_list");
        let apis: Vec<Api> = request.fetch("versions").await?;
        Ok(apis.into_iter().filter_map(|api| api.version).rfind(|version| !version.is_empty()))
    }

    pub async fn network_named(&self, name: &str) -> Result<Option<Network>> {
        let request = self.0.api(Service::Network).get("network_list", &["networks"]);
        let networks: Vec<Network> = request.query("name", name).list("networks").await?;
        Ok(networks.into_iter().find(|network| network.name == name))
    }

    pub async fn flavor(&self, id: &FlavorId) -> Result<Option<FlavorOrZone>> {
        let api = self.0.api(Service::LoadBalancer);
        api.get("loadbalancer_flavor_get", &["flavors", id.as_str()]).find("flavor").await
    }

    pub async fn zone(&self, name: &str) -> Result<Option<FlavorOrZone>> {
        let api = self.0.api(Service::LoadBalancer);
        let request = api.get("loadbalancer_zone_get", &["availabilityzones", name]);
        request.find("availability_zone").await
    }

    /// Neutron's quotas, without the unlimited ones.
    pub async fn network_quotas(&self) -> Result<Vec<Quota>> {
        #[derive(Deserialize)]
        struct Usage {
            limit: i64,
            used: u64,
        }

        let project = self.0.project().await?;
        let path = ["quotas", project.as_str(), "details"];
        let request = self.0.api(Service::Network).get("network_quota_get", &path);
        let usages: BTreeMap<String, Usage> = request.fetch("quota").await?;
        let quota = |(name, resource)| {
            let usage = usages.get(name)?;
            Some(Quota { resource, used: usage.used, limit: usage.limit.try_into().ok()? })
        };
        let wanted = [
            ("floatingip", QuotaResource::FloatingIps),
            ("port", QuotaResource::Ports),
            ("security_group", QuotaResource::SecurityGroups),
            ("security_group_rule", QuotaResource::SecurityRules),
        ];
        Ok(wanted.into_iter().filter_map(quota).collect())
    }

    /// Cinder's quotas, without the unlimited ones.
    pub async fn volume_quotas(&self) -> Result<Vec<Quota>> {
        #[derive(Deserialize)]
        struct Limits {
            absolute: BTreeMap<String, i64>,
        }

        let request = self.0.api(Service::BlockStorage).get("volume_quota_get", &["limits"]);
        let Limits { absolute } = request.fetch("limits").await?;
        let number = |key| u64::try_from(*absolute.get(key)?).ok();
        let quota = |(resource, used, limit)| {
            Some(Quota { resource, used: number(used)?, limit: number(limit)? })
        };
        let wanted = [
            (QuotaResource::Volumes, "totalVolumesUsed", "maxTotalVolumes"),
            (QuotaResource::Gigabytes, "totalGigabytesUsed", "maxTotalVolumeGigabytes"),
            (QuotaResource::Snapshots, "totalSnapshotsUsed", "maxTotalSnapshots"),
        ];
        Ok(wanted.into_iter().filter_map(quota).collect())
    }

    /// Octavia's quotas, without the unlimited ones. It doesn't report use, so that is counted.
    pub async fn load_balancer_quotas(&self) -> Result<Vec<Quota>> {
        #[derive(Deserialize)]
        struct Limits {
            loadbalancer: Option<i64>,
            /// The spelling of older versions. Newer ones send both.
            load_balancer: Option<i64>,
            listener: Option<i64>,
            pool: Option<i64>,
        }

        let Some(octavia) = self.0.octavia_if_listed().await? else { return Ok(Vec::new()) };
        let project = self.0.project().await?;
        let path = ["quotas", project.as_str()];
        let request = self.0.api(Service::LoadBalancer).get("loadbalancer_quota_get", &path);
        let limits: Limits = request.fetch("quota").await?;

        let finite = |limit: Option<i64>| u64::try_from(limit?).ok();
        let quota = |resource, used: usize, limit| Quota { resource, used: used as u64, limit };
        let mut quotas = Vec::new();
        if let Some(limit) = finite(limits.loadbalancer.or(limits.load_balancer)) {
            let used = octavia.load_balancers(&Filter::All).await?.len();
            quotas.push(quota(QuotaResource::LoadBalancers, used, limit));
        }
        if let Some(limit) = finite(limits.listener) {
            quotas.push(quota(
                QuotaResource::Listeners,
                octavia.listeners(None).await?.len(),
                limit,
            ));
        }
        if let Some(limit) = finite(limits.pool) {
            quotas.push(quota(QuotaResource::Pools, octavia.pools(None).await?.len(), limit));
        }
        Ok(quotas)
    }
}
