//! What `[LoadBalancer]` names in Octavia and Barbican.

use cli_support::check::{Check, CheckResult, check, some_of};
use controllers::service::settings::{ContainerStore, LoadBalancerSettings};
use load_balancer::capabilities::{Capabilities, Provider};
use openstack_client::{Cloud, key_manager::Certificate, preflight::FlavorOrZone};

pub async fn check_all(cloud: &Cloud, settings: &LoadBalancerSettings) -> Vec<CheckResult> {
    let key = |name| check(format_args!("[LoadBalancer] {name}"));
    let octavia = cloud.octavia();
    let mut results = Vec::new();
    match tokio::try_join!(octavia.providers(), octavia.version()) {
        Ok((offered, version)) => {
            let chosen = Provider::choose(&settings.provider, &offered);
            results.push(provider(key("lb-provider"), chosen, &offered));
            if let Some((name, method)) = chosen.expected.zip(settings.method)
                && let can = Capabilities::new(version, name)
                && can.rejects_algorithm(method)
            {
                let remedy = format!("remove the key, or set it to {}", can.usual_algorithm);
                results.push(
                    key("lb-method")
                        .fail(format_args!("the provider {name} refuses {method}"), remedy),
                );
            }
        }
        Err(error) => results.push(key("lb-provider").error(&error)),
    }
    if let Some(id) = &settings.flavor {
        let judge = |check, found| offer(check, found, "flavor");
        results.push(key("flavor-id").on(cloud.preflight().flavor(id).await, judge));
    }
    if let Some(name) = &settings.availability_zone {
        let judge = |check, found| offer(check, found, "availabilityzone");
        results.push(key("availability-zone").on(cloud.preflight().zone(name).await, judge));
    }
    if let Some(Some(url)) = &settings.default_tls_container_ref {
        let check = key("default-tls-container-ref");
        results.push(match settings.container_store {
            ContainerStore::Barbican => certificate(check, cloud, url).await,
            ContainerStore::External => check.skip("container-store is external"),
        });
    }
    results
}

fn provider(check: Check, chosen: Provider, offered: &[String]) -> CheckResult {
    match chosen.asked {
        _ if offered.is_empty() => check.skip("Octavia doesn't list its providers"),
        Some(name) if chosen.is_among(offered) => check.ok(name),
        Some(name) => check.fail(
            format_args!("Octavia has no provider {name:?}"),
            format_args!("choose one of {}", some_of(offered)),
        ),
        None => check.ok(format_args!("the cloud's default among {}", some_of(offered))),
    }
}

fn offer(check: Check, found: Option<FlavorOrZone>, command: &str) -> CheckResult {
    let remedy = format!("choose an enabled one from `openstack loadbalancer {command} list`");
    match found {
        Some(FlavorOrZone { name, enabled: true }) => check.ok(name),
        Some(FlavorOrZone { name, enabled: false }) => {
            check.fail(format_args!("{name} is disabled"), remedy)
        }
        None => check.fail("Octavia doesn't have it", remedy),
    }
}

async fn certificate(check: Check, cloud: &Cloud, url: &str) -> CheckResult {
    let remedy = "copy the reference from `openstack secret list` or `openstack secret container \
                  list`, or set container-store = external";
    let certificate = match url.parse::<Certificate>() {
        Ok(certificate) => certificate,
        Err(error) => return check.fail(error, remedy),
    };
    let exists = async {
        let Some(barbican) = cloud.barbican_if_listed().await? else { return Ok(None) };
        barbican.exists(&certificate).await.map(Some)
    };
    check.on(exists.await, |check, exists| match exists {
        Some(true) => check.ok(format_args!("Barbican has the {certificate}")),
        Some(false) => check.fail(format_args!("Barbican has no {certificate}"), remedy),
        None => check.fail("the catalog has no Barbican", "set container-store = external"),
    })
}
