//! Whether each service answers, and is new enough.

use cli_support::check::{Check, CheckResult, Status, check, version};
use controllers::settings::Settings;
use openstack_client::{
    Cloud, ErrorKind,
    config::Service,
    load_balancer::{ApiVersion, Filter},
};

use crate::about::NAME;

const OCTAVIA_FEATURES: [(ApiVersion, &str); 6] = [
    (ApiVersion::TIMEOUTS, "timeouts"),
    (ApiVersion::TAGS, "tags and sharing"),
    (ApiVersion::FLAVORS, "flavors"),
    (ApiVersion::ALLOWED_CIDRS, "source ranges"),
    (ApiVersion::ZONES, "availability zones"),
    (ApiVersion::HTTP_MONITORS_ON_UDP, "HTTP monitors of UDP ports"),
];

/// Checks Nova or Neutron in a further region. No other service is used there.
pub async fn in_further_region(cloud: &Cloud, service: Service) -> CheckResult {
    let answer = async {
        let Some(url) = cloud.endpoint(service).await? else { return Ok(None) };
        match service {
            Service::Compute => cloud.preflight().list_a_server().await?,
            _ => drop(cloud.network().has_extension("router").await?),
        }
        Ok(Some(url))
    };
    let name = format!("{service} in {}", cloud.region().unwrap_or_default());
    check(name).on(answer.await, |check, url| match url {
        Some(url) => check.ok(url),
        None => check.fail(
            "the catalog has no such endpoint",
            "compare [Global] regions and os-endpoint-type with `openstack catalog list`",
        ),
    })
}

pub async fn nova(cloud: &Cloud) -> CheckResult {
    let (check, preflight) = (check("Nova API"), cloud.preflight());
    if let Err(error) = preflight.list_a_server().await {
        return check.error(&error);
    }
    // Gateways often hide the list of versions, and nothing needs it.
    match preflight.microversion(Service::Compute).await {
        Ok(Some(version)) => check.ok(format_args!("version {version}")),
        _ => check.ok("it lists servers, but not its version"),
    }
}

pub async fn neutron(cloud: &Cloud, settings: &Settings) -> CheckResult {
    let neutron = cloud.network();
    let has = async |extension| neutron.has_extension(extension).await;
    let extensions = async { Ok((has("extraroute-atomic").await?, has("extraroute").await?)) };
    check("Neutron API").on(extensions.await, |check, extensions| match extensions {
        _ if settings.route.is_none() => check.ok("version 2.0"),
        (true, _) => check.ok("version 2.0, with atomic route updates"),
        (false, true) => check.warn(
            "version 2.0, without extraroute-atomic, so the router's whole list is rewritten",
            "let nothing else edit that router's routes",
        ),
        (false, false) => check.fail(
            "version 2.0, without the extraroute extension",
            "remove [Route] router-id, and use a network plug-in with an overlay",
        ),
    })
}

pub async fn octavia(cloud: &Cloud) -> CheckResult {
    let version = async {
        let Some(octavia) = cloud.octavia_if_listed().await? else { return Ok(None) };
        // The version is public, so only this shows that the credential is let in.
        octavia.load_balancers(&Filter::Named(NAME.into())).await?;
        octavia.version().await.map(Some)
    };
    check("Octavia API").on(version.await, |check, version| match version {
        Some(version) => judge_octavia(check, version),
        None => check.fail("Octavia has left the catalog", "ask the cloud's operator"),
    })
}

/// Only Services that terminate TLS need Barbican, so a refusal is a warning, and all else is fine.
pub async fn barbican(cloud: &Cloud) -> Option<CheckResult> {
    cloud.barbican_if_listed().await.ok()??;
    let error = cloud.preflight().list_a_secret().await.err()?;
    if error.kind() != ErrorKind::Forbidden {
        return None;
    }
    let refusal = check("Barbican API").error(&error);
    let detail = format!("tls-secret annotations won't work: {}", refusal.detail);
    Some(CheckResult { status: Status::Warning, detail, ..refusal })
}

fn judge_octavia(check: Check, found: ApiVersion) -> CheckResult {
    version(check, Service::LoadBalancer, found, &OCTAVIA_FEATURES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_octavia_gets_a_warning_that_lists_what_it_lacks() {
        let old = judge_octavia(check("Octavia"), ApiVersion(2, 12));
        assert_eq!(old.status, Status::Warning);
        assert_eq!(
            old.detail,
            "version 2.12, which lacks availability zones, HTTP monitors of UDP ports"
        );
        assert_eq!(judge_octavia(check("Octavia"), ApiVersion(2, 16)).status, Status::Ok);
    }
}
