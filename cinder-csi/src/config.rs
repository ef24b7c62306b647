//! The driver's sections of cloud.conf.

use std::{num::NonZeroU32, path::PathBuf};

use cloud_config::{
    client,
    document::Document,
    files::{Files, Host},
    keys,
    keys::{GLOBAL, METADATA, METADATA_URL, RATE_LIMIT, SEARCH_ORDER},
    report::{Diagnostics, Origin, Problems, Warning},
    schema::{self, Declaration},
    table::Table,
};
use openstack_client::config::Limit;
use url::Url;

/// What a virtio-scsi controller takes.
const HIGHEST_ATTACH_LIMIT: u32 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Global,
    BlockStorage,
    Metadata,
    RateLimit,
}

impl schema::Section for Section {
    const ALL: &[Self] = &[Self::Global, Self::BlockStorage, Self::Metadata, Self::RateLimit];
    const GLOBAL: Self = Self::Global;
    const METADATA: Self = Self::Metadata;
    const RATE_LIMIT: Self = Self::RateLimit;
    const FOREIGN: &[&str] = &["Networking", "Node", "Route", "LoadBalancer", "LoadBalancerClass"];

    fn name(self) -> &'static str {
        match self {
            Self::Global => "Global",
            Self::BlockStorage => "BlockStorage",
            Self::Metadata => "Metadata",
            Self::RateLimit => "RateLimit",
        }
    }

    fn groups(self) -> &'static [&'static [Declaration]] {
        match self {
            Self::Global => &[GLOBAL],
            Self::BlockStorage => &[BLOCK_STORAGE],
            Self::Metadata => &[METADATA],
            Self::RateLimit => &[RATE_LIMIT],
        }
    }

    fn needs_name(self) -> bool {
        false
    }

    fn allows_name(self) -> bool {
        self == Self::Global
    }

    /// Pods wait for these requests, and the sidecars' workers already bound them.
    fn default_limit() -> Limit {
        const CONCURRENCY: NonZeroU32 = NonZeroU32::new(50).unwrap();
        const REQUESTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(1000).unwrap();
        Limit { concurrency: CONCURRENCY, requests_per_second: REQUESTS_PER_SECOND }
    }
}

keys! {
    BLOCK_STORAGE {
        /// How many volumes a node takes; `0` is no limit. If unset, it is computed.
        ATTACH_LIMIT: i64 = "node-volume-attach-limit";
        /// Tie a PersistentVolume to the zones of the request, whichever Cinder puts it in.
        IGNORE_ZONE: bool = "ignore-volume-az", default "false";
        /// Never ask Cinder to grow an attached volume.
        IGNORE_MICROVERSION: bool = "ignore-volume-microversion", default "false";
        /// No effect: a device that is too small is always rescanned.
        RESCAN_ON_RESIZE: bool = "rescan-on-resize", default "false";
    }
}

pub struct Loaded<T> {
    pub config: T,
    pub warnings: Vec<Warning>,
    /// Every file that was read.
    pub sources: Vec<PathBuf>,
}

/// What the controller service needs for one cloud.
#[derive(Debug, Clone)]
pub struct CloudConfig {
    pub client: openstack_client::config::Config,
    pub ignores_zone: bool,
    pub ignores_microversion: bool,
}

/// What the node service needs. It holds no credentials.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeConfig {
    pub attach_limit: Option<u32>,
    pub search_order: Vec<MetadataSource>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MetadataSource {
    ConfigDrive,
    Service(Url),
}

/// `name` is empty for the cloud of the plain `[Global]`.
pub fn load_cloud(
    host: &dyn Host,
    paths: &[PathBuf],
    name: &str,
) -> Result<Loaded<CloudConfig>, Problems> {
    load(host, paths, |document, files, report| {
        let client = match name {
            "" => client::read(document, files, report),
            name => client::read_named(name, document, files, report),
        };
        let block_storage = document.table(Section::BlockStorage);
        let ignores_zone = block_storage.value(&IGNORE_ZONE);
        let ignores_microversion = block_storage.value(&IGNORE_MICROVERSION);
        Some(CloudConfig { client: client?, ignores_zone, ignores_microversion })
    })
}

/// A node may lack any of the files.
pub fn load_node(host: &dyn Host, paths: &[PathBuf]) -> Result<Loaded<NodeConfig>, Problems> {
    let is_missing =
        |path: &PathBuf| host.open(path).is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound);
    let paths: Vec<_> = paths.iter().filter(|path| !is_missing(path)).cloned().collect();
    load(host, &paths, |document, _, _| {
        let limit = document.table(Section::BlockStorage).get(&ATTACH_LIMIT);
        let within_range =
            |limit| u32::try_from(limit).unwrap_or(u32::MAX).min(HIGHEST_ATTACH_LIMIT);
        let search_order = search_order(&document.table(Section::Metadata))?;
        Some(NodeConfig { attach_limit: limit.map(within_range), search_order })
    })
}

fn load<T>(
    host: &dyn Host,
    paths: &[PathBuf],
    read: impl FnOnce(&Document<Section>, &mut Files, &Diagnostics) -> Option<T>,
) -> Result<Loaded<T>, Problems> {
    let report = Diagnostics::default();
    let mut files = Files::new(host, &report);
    let mut document = Document::parse("", "cloud.conf".as_ref(), &report);
    for path in paths {
        if let Some(text) = files.text(path, &Origin::File(path.as_path().into())) {
            document.add(&text, path);
        }
    }
    let config = read(&document, &mut files, &report);
    let (config, warnings) = report.finish(config)?;
    Ok(Loaded { config, warnings, sources: files.into_sources() })
}

fn search_order(metadata: &Table) -> Option<Vec<MetadataSource>> {
    let url = metadata.get(&METADATA_URL)?;
    let source = |name: &str| match name.trim().to_ascii_lowercase().as_str() {
        "configdrive" => Some(MetadataSource::ConfigDrive),
        "metadataservice" => Some(MetadataSource::Service(url.clone())),
        _ => None,
    };
    let sources: Option<Vec<_>> = metadata.value(&SEARCH_ORDER).split(',').map(source).collect();
    if sources.is_none() {
        metadata
            .error(&SEARCH_ORDER, "expected configDrive, metadataService, or both with a comma");
    }
    sources
}

#[cfg(test)]
mod tests {
    use std::{
        io::{self, Read},
        path::Path,
    };

    use openstack_client::config::Login;

    use super::*;

    /// The files `0`, `1` and so on.
    struct Texts<'a>(&'a [&'a str]);

    impl Host for Texts<'_> {
        fn variable(&self, name: &str) -> Option<String> {
            (name == "OS_TOKEN").then(|| "of-the-environment".to_owned())
        }

        fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
            let text = self.0.get(path.to_str().unwrap().parse::<usize>().unwrap());
            Ok(Box::new(text.ok_or(io::ErrorKind::NotFound)?.as_bytes()))
        }
    }

    fn paths(count: usize) -> Vec<PathBuf> {
        (0..count).map(|index| index.to_string().into()).collect()
    }

    fn cloud(texts: &[&str], name: &str) -> Result<CloudConfig, String> {
        let loaded = load_cloud(&Texts(texts), &paths(texts.len()), name);
        let loaded = loaded.map_err(|problems| problems.to_string())?;
        assert_eq!(loaded.warnings, []);
        Ok(loaded.config)
    }

    const LOGIN: &str = "auth-url = https://a.test\nusername = u\npassword = p\nregion = one\n";

    #[test]
    fn a_later_file_wins_key_by_key() {
        let first = format!("[Global]\n{LOGIN}[BlockStorage]\nignore-volume-az\nbs-version = v2");
        let config = cloud(&[&first, "[Global]\nregion = two\n[LoadBalancer]\na = b"], "").unwrap();
        assert_eq!(config.client.region.as_deref(), Some("two"));
        assert!(config.ignores_zone && matches!(config.client.login, Login::Password { .. }));
    }

    #[test]
    fn a_named_cloud_inherits_nothing() {
        let text = format!("[Global]\n{LOGIN}[Global \"a\"]\n{LOGIN}[Global \"b\"]\nregion = two");
        assert!(cloud(&[&text], "a").is_ok());
        let incomplete = cloud(&[&text], "b").unwrap_err();
        assert!(
            incomplete.contains("auth-url is missing") && incomplete.contains("no credentials")
        );
        assert!(cloud(&[&text], "c").unwrap_err().contains("no section [Global \"c\"]"));
    }

    #[test]
    fn a_node_needs_no_file_and_no_login() {
        let node = |text| load_node(&Texts(&[text]), &paths(2)).map(|loaded| loaded.config);
        let default = load_node(&Texts(&[]), &paths(1)).unwrap().config;
        assert_eq!((default.attach_limit, default.search_order.len()), (None, 2));
        for (written, limit) in
            [("0", 0), ("20", 20), ("-1", 256), ("257", 256), ("9999999999", 256)]
        {
            let text = format!("[BlockStorage]\nnode-volume-attach-limit = {written}");
            let loaded = load_node(&Texts(&[&text]), &paths(1)).unwrap();
            assert_eq!(loaded.config.attach_limit, Some(limit));
        }
        let order = node("[Metadata]\nsearch-order = metadataService , configDrive").unwrap();
        assert_eq!(order.search_order[1], MetadataSource::ConfigDrive);
        assert!(node("[Metadata]\nsearch-order = drive").is_err());
    }

    #[test]
    fn the_reference_has_every_key_as_declared() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/volumes-reference.md");
        let page = std::fs::read_to_string(page).unwrap();
        for key in BLOCK_STORAGE {
            let is_its_row = |row: &str| row.contains(key.name) && row.contains(key.help.trim());
            assert!(page.lines().any(is_its_row), "{}:{}", key.name, key.help);
        }
    }
}
