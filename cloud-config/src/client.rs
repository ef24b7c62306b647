//! Gathers what the OpenStack client needs: cloud.conf first, then clouds.yaml, then variables.

use std::collections::BTreeMap;

use openstack_client::config::{Config, Limit, Service};
use url::Url;

use crate::{
    clouds_yaml,
    document::Document,
    files::Files,
    keys, login,
    report::{Diagnostics, Origin},
    schema::{Declaration, Section},
    table::{Setting, Table},
    tls,
};

/// Keys that name one thing, by ID and by name.
const ALTERNATIVES: [[Declaration; 2]; 6] = [
    [keys::CREDENTIAL_ID.0, keys::CREDENTIAL_NAME.0],
    [keys::USER_ID.0, keys::USERNAME.0],
    [keys::TENANT_ID.0, keys::TENANT_NAME.0],
    [keys::DOMAIN_ID.0, keys::DOMAIN_NAME.0],
    [keys::USER_DOMAIN_ID.0, keys::USER_DOMAIN_NAME.0],
    [keys::TENANT_DOMAIN_ID.0, keys::TENANT_DOMAIN_NAME.0],
];

pub fn read<S: Section>(
    document: &Document<S>,
    files: &mut Files,
    report: &Diagnostics,
) -> Option<Config> {
    read_login(document.table(S::GLOBAL), true, document, files, report)
}

/// The cloud of `[Global "name"]`. It inherits no key from `[Global]`, and none from the variables.
pub fn read_named<S: Section>(
    name: &str,
    document: &Document<S>,
    files: &mut Files,
    report: &Diagnostics,
) -> Option<Config> {
    let Some((_, global)) = document.subsections(S::GLOBAL).find(|(other, _)| *other == name)
    else {
        let cause = format_args!("there is no section [Global {name:?}] for --cloud-name");
        document.table(S::GLOBAL).refuse(cause);
        return None;
    };
    read_login(global.clone(), false, document, files, report)
}

fn read_login<S: Section>(
    mut global: Table,
    uses_variables: bool,
    document: &Document<S>,
    files: &mut Files,
    report: &Diagnostics,
) -> Option<Config> {
    let mut endpoint_overrides = BTreeMap::new();
    let mut regions = None;
    let is_named_by_variable =
        uses_variables && !login::has_secret(&global) && files.variable("OS_CLOUD").is_some();
    // Upstream logs in with a named cloud even without `use-clouds`.
    if global.value(&keys::USE_CLOUDS) || global.has(&keys::CLOUD.0) || is_named_by_variable {
        if let Some(cloud) = clouds_yaml::find(&global, files, report) {
            cloud.fill(&mut global, report);
            endpoint_overrides = cloud.endpoint_overrides(report);
            regions = cloud.regions;
        }
    } else if global.has(&keys::CLOUDS_FILE.0) {
        global.warn(&keys::CLOUDS_FILE, "ignored without use-clouds = true");
    }
    if uses_variables && !login::has_secret(&global) {
        fill_from_variables(&mut global, files);
    }

    // What seems to be missing may stand on a line, or in a file, that couldn't be read.
    let complete = report.error_count() == 0;
    if complete && !global.has(&keys::AUTH_URL.0) {
        global.refuse("auth-url is missing; set it in [Global] to Keystone's URL");
    }
    let auth_url = auth_url(&global);
    let login = login::read(&global).inspect_err(|missing| {
        if complete {
            global.refuse(missing);
        }
    });
    let region = global.get(&keys::REGION).or_else(|| regions?.only(report));
    let interface = global.value(&keys::ENDPOINT_TYPE);
    let tls = tls::read(&global, files);
    let timeout = document.table(S::METADATA).period(&keys::REQUEST_TIMEOUT);
    let limits = limits(document);
    Some(Config {
        auth_url: auth_url?,
        login: login.ok()?,
        region,
        interface,
        endpoint_overrides,
        tls,
        request_timeout: timeout.or_else(|| keys::REQUEST_TIMEOUT.default())?,
        limits,
    })
}

fn fill_from_variables(global: &mut Table, files: &Files) {
    // If a file sets the ID or the name, the variables for both are ignored. Otherwise
    // `OS_PROJECT_ID` would override a file's `tenant-name`.
    let settled = ALTERNATIVES.iter().filter(|pair| pair.iter().any(|key| global.has(key)));
    let settled: Vec<_> = settled.flatten().map(|key| key.name).collect();
    for key in keys::GLOBAL.iter().filter(|key| !settled.contains(&key.name)) {
        for variable in key.variables {
            if let Some(text) = files.variable(variable) {
                let origin = Origin::Variable(variable);
                global.fill(key, Setting { name: key.name, text, origin });
            }
        }
    }
}

fn auth_url(global: &Table) -> Option<Url> {
    let url = global.get(&keys::AUTH_URL)?;
    if url.path().trim_end_matches('/').ends_with("/v2.0") {
        global.error(&keys::AUTH_URL, "Keystone's v2.0 API is not supported; end the URL in /v3");
    }
    Some(url)
}

fn limits<S: Section>(document: &Document<S>) -> BTreeMap<Service, Limit> {
    let over = |base: Limit, table: &Table| Limit {
        concurrency: table.explicit(&keys::CONCURRENCY).unwrap_or(base.concurrency),
        requests_per_second: table
            .explicit(&keys::REQUESTS_PER_SECOND)
            .unwrap_or(base.requests_per_second),
    };
    let shared = over(S::default_limit(), &document.table(S::RATE_LIMIT));
    let limit = |service: Service| {
        let own =
            document.subsections(S::RATE_LIMIT).find(|(name, _)| *name == service.catalog_type());
        (service, own.map_or(shared, |(_, table)| over(shared, table)))
    };
    Service::ALL.map(limit).into()
}
