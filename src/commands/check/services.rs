//! Which Services the controller would close or make internal.

use std::collections::BTreeSet;

use cli_support::check::{CheckResult, check, some_of};
use controllers::{Regions, settings::Settings};

pub async fn check_all(
    client: &kube::Client,
    regions: &Regions,
    settings: &Settings,
) -> Vec<CheckResult> {
    if settings.service.is_none() {
        return Vec::new();
    }
    let all = || check("Services");
    let only_services = Settings { node: None, lifecycle: None, route: None, ..settings.clone() };
    let previews = match controllers::preview(client.clone(), regions.clone(), only_services).await
    {
        Ok(previews) => previews,
        Err(error) => {
            return vec![all().note(format_args!("can't tell which would be closed: {error}"))];
        }
    };
    let mut results = Vec::new();
    for preview in &previews {
        let name = || check(format_args!("Service {}", preview.name));
        results.extend(preview.closings.iter().map(|closing| name().closes(closing)));
    }
    let other_names =
        BTreeSet::from_iter(previews.iter().filter_map(|it| it.other_cluster_name.as_ref()));
    if !other_names.is_empty() {
        results.push(check("cluster name").fail(
            format_args!(
                "the load balancers carry the cluster name {}, and would be renamed",
                some_of(other_names)
            ),
            "pass that as --cluster-name, unless the renaming is meant",
        ));
    }
    let failed = previews.iter().filter(|it| it.error.is_some() && it.closings.is_empty());
    let failed = some_of(failed.map(|preview| &preview.name));
    if !failed.is_empty() {
        results.push(
            all().warn(format_args!("some have a problem: {failed}"), "run `plan` to see it"),
        );
    } else if results.is_empty() {
        results.push(all().ok("none would be closed or made internal"));
    }
    results
}
