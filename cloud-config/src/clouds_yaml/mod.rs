//! Finds one cloud in clouds.yaml, with secure.yaml over it and clouds-public.yaml under it.

mod syntax;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use openstack_client::config::Service;
use url::Url;

use crate::{
    files::Files,
    keys::{self, ENDPOINT_OVERRIDES},
    login,
    report::{Diagnostics, Origin},
    spelling::invisible_character_warning,
    table::{Setting, Table},
};

/// Keys that have no counterpart in cloud.conf.
const AUTH_TYPE: &str = "auth_type";
const DEFAULT_DOMAIN: &str = "default_domain";
const INSECURE: &str = "insecure";
const PROFILE: &str = "profile";
const VERIFY: &str = "verify";

fn known_names() -> impl Iterator<Item = &'static str> {
    let shared = keys::GLOBAL.iter().flat_map(|key| key.yaml).copied();
    let overrides = ENDPOINT_OVERRIDES.map(|(_, key)| key);
    shared.chain(overrides).chain([AUTH_TYPE, DEFAULT_DOMAIN, INSECURE, PROFILE, VERIFY])
}

#[derive(Default)]
pub struct CloudEntry {
    settings: BTreeMap<&'static str, Setting>,
    /// Unknown keys, by the known one that each resembles.
    misspelt: Vec<(&'static str, Origin)>,
    pub regions: Option<Regions>,
}

/// The list `regions`, which Horizon writes in place of `region_name`.
pub struct Regions {
    /// None stands for an item without a name.
    names: BTreeSet<Option<String>>,
    origin: Origin,
}

impl Regions {
    /// The region that is meant when none is chosen. It is an error if the list leaves that open.
    pub fn only(self, report: &Diagnostics) -> Option<String> {
        let cause = match self.names.into_iter().collect::<Option<Vec<_>>>().as_deref() {
            Some([]) => return None,
            Some([only]) => return Some(only.clone()),
            Some(names) => format!("there are several, {names:?}"),
            None => "an item has no name".to_owned(),
        };
        let remedy = "choose one with region_name, or with region in cloud.conf";
        report.error(&self.origin, format_args!("regions: {cause}; {remedy}"));
        None
    }
}

impl CloudEntry {
    fn over(self, mut base: Self) -> Self {
        base.settings.extend(self.settings);
        base.misspelt.extend(self.misspelt);
        base.regions = self.regions.or(base.regions);
        base
    }

    /// Sets what cloud.conf leaves unset.
    pub fn fill(&self, global: &mut Table, report: &Diagnostics) {
        for (meant, origin) in &self.misspelt {
            report.warn(origin, format_args!("this key is ignored; did you mean {meant}?"));
        }
        for Setting { name, text, origin } in self.settings.values() {
            if let Some(suspicion) = invisible_character_warning(text) {
                report.warn(origin, format_args!("{name}: {suspicion}"));
            }
        }
        for key in keys::GLOBAL.iter() {
            for setting in key.yaml.iter().filter_map(|name| self.settings.get(name)) {
                global.fill(key, setting.clone());
            }
        }
        if let Some(domain) = self.settings.get(DEFAULT_DOMAIN)
            && !global.has(&keys::DOMAIN_NAME.0)
        {
            global.fill(&keys::DOMAIN_ID.0, domain.clone());
        }
        for (name, insecure_when) in [(VERIFY, false), (INSECURE, true)] {
            if let Some(setting) = self.settings.get(name)
                && let Some(value) = setting.parse::<bool>(report)
            {
                let text = (value == insecure_when).to_string();
                global.fill(&keys::TLS_INSECURE.0, Setting { text, ..setting.clone() });
            }
        }
        if let Some(method) = self.settings.get(AUTH_TYPE)
            && !is_supported(&method.text)
            && !login::has_secret(global)
        {
            let message = "auth_type: expected password, token or v3applicationcredential";
            report.error(&method.origin, message);
        }
    }

    pub fn endpoint_overrides(&self, report: &Diagnostics) -> BTreeMap<Service, Url> {
        let overrides = ENDPOINT_OVERRIDES
            .into_iter()
            .filter_map(|(service, key)| Some((service, self.settings.get(key)?.parse(report)?)));
        overrides.collect()
    }
}

fn is_supported(auth_type: &str) -> bool {
    let auth_type = auth_type.to_ascii_lowercase();
    matches!(auth_type.trim_start_matches("v3"), "password" | "token" | "applicationcredential")
}

/// The cloud that `global` asks for. If there is none, the reason has been reported.
pub fn find(global: &Table, files: &mut Files, report: &Diagnostics) -> Option<CloudEntry> {
    let mut directories = vec![PathBuf::from(".")];
    directories
        .extend(files.variable("HOME").map(|home| Path::new(&home).join(".config/openstack")));
    directories.push("/etc/openstack".into());

    let named = global.get(&keys::CLOUDS_FILE);
    let named = named.map(|path| (path, global.origin(&keys::CLOUDS_FILE).clone()));
    let found = named.or_else(|| named_by("OS_CLIENT_CONFIG_FILE", files));
    let Some((path, named_at)) = found.or_else(|| search("clouds", &directories, files)) else {
        let cause = format_args!("no clouds.yaml is in {directories:?}; set clouds-file");
        global.error(&keys::USE_CLOUDS, cause);
        return None;
    };
    directories.splice(..0, path.parent().map(Path::to_owned));
    let secure = named_by("OS_CLIENT_SECURE_FILE", files);
    let secure = secure.or_else(|| search("secure", &directories, files));

    let clouds = read(&path, &named_at, files, report);
    let secrets = secure.map(|(path, named_at)| read(&path, &named_at, files, report));
    let (mut clouds, mut secrets) = (clouds?, secrets.unwrap_or(Some(BTreeMap::new()))?);

    let names: Vec<_> = if clouds.is_empty() { &secrets } else { &clouds }.keys().collect();
    let name = match (global.get(&keys::CLOUD).or_else(|| files.variable("OS_CLOUD")), &*names) {
        (Some(name), _) if clouds.contains_key(&name) || secrets.contains_key(&name) => name,
        (None, [only]) => (*only).clone(),
        (_, []) => {
            report.error(&Origin::File(path.into()), "expected a cloud under the key clouds");
            return None;
        }
        (wanted, _) => {
            let lack =
                wanted.map_or("none is chosen".into(), |name| format!("{name:?} is unknown"));
            global.error(&keys::CLOUD, format_args!("{lack}; {path:?} has {names:?}"));
            return None;
        }
    };
    let cloud = secrets.remove(&name).unwrap_or_default();
    let cloud = cloud.over(clouds.remove(&name).unwrap_or_default());
    let profile = profile(&cloud, &directories, files, report);
    Some(cloud.over(profile.unwrap_or_default()))
}

fn profile(
    cloud: &CloudEntry,
    directories: &[PathBuf],
    files: &mut Files,
    report: &Diagnostics,
) -> Option<CloudEntry> {
    let wanted = cloud.settings.get(PROFILE)?;
    let profile = search("clouds-public", directories, files)
        .and_then(|(path, named_at)| read(&path, &named_at, files, report)?.remove(&wanted.text));
    if profile.is_none() {
        report.warn(&wanted.origin, "profile: ignored, since no clouds-public.yaml has it");
    }
    profile
}

fn read(
    path: &Path,
    named_at: &Origin,
    files: &mut Files,
    report: &Diagnostics,
) -> Option<BTreeMap<String, CloudEntry>> {
    syntax::parse(&files.text(path, named_at)?, path, report)
}

fn named_by(variable: &'static str, files: &Files) -> Option<(PathBuf, Origin)> {
    Some((files.variable(variable)?.into(), Origin::Variable(variable)))
}

fn search(stem: &str, directories: &[PathBuf], files: &Files) -> Option<(PathBuf, Origin)> {
    let in_directory =
        |directory: &PathBuf| ["yaml", "yml"].map(|end| directory.join(stem).with_extension(end));
    let path = directories.iter().flat_map(in_directory).find(|path| files.is_readable(path))?;
    let origin = Origin::File(path.as_path().into());
    Some((path, origin))
}
