//! The controller manager's sections of cloud.conf, as the controllers' settings.

mod keys;
mod near_miss;
mod opt_out_keys;
mod safeguards;
mod sections;
#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use cloud_config::{
    client,
    document::Document,
    files::{Files, Host, ThisHost},
    report::{Diagnostics, Origin, Problems, Warning},
};
use controllers::settings::Networking;
use openstack_client::RouterId;

use self::{keys::Section, near_miss::NearMisses};

pub use self::{opt_out_keys::OptOutKeys, sections::LoadBalancers};

#[derive(Debug, Clone)]
pub struct Loaded {
    pub config: CloudConfig,
    pub warnings: Vec<Warning>,
    /// Every file that was read.
    pub sources: Vec<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct CloudConfig {
    pub client: openstack_client::config::Config,
    /// Without the client's own region, and without repeats.
    pub further_regions: Vec<String>,
    pub networking: Networking,
    pub router: Option<RouterId>,
    pub delete_missing: bool,
    pub out_of_service_after: Option<Duration>,
    pub load_balancers: LoadBalancers,
    pub opt_out_keys: OptOutKeys,
}

/// Reads the cloud.conf at `path`, and the files that it names.
pub fn load(path: &Path) -> Result<Loaded, Problems> {
    load_from(&ThisHost, path)
}

/// Like [`load`], with the files and variables of `host`.
pub fn load_from(host: &dyn Host, path: &Path) -> Result<Loaded, Problems> {
    let report = Diagnostics::default();
    let mut files = Files::new(host, &report);
    let config = read(&mut files, path, &report);
    let (config, warnings) = report.finish(config)?;
    Ok(Loaded { config, warnings, sources: files.into_sources() })
}

fn read(files: &mut Files, path: &Path, report: &Diagnostics) -> Option<CloudConfig> {
    let text = files.text(path, &Origin::File(path.into()))?;
    let document = Document::parse(&text, path, report);
    let near_misses = NearMisses::find(&text, &document, report);
    let client = client::read(&document, files, report);
    let further_regions =
        sections::further_regions(&document.table(Section::Global), client.as_ref());
    let networking = sections::networking(&document.table(Section::Networking));
    let router = document.table(Section::Route).get(&keys::ROUTER_ID);
    let node = document.table(Section::Node);
    let delete_missing =
        node.value(&keys::DELETE_MISSING) && near_misses.value(&keys::DELETE_MISSING.0).is_none();
    let out_of_service_after = node.period(&keys::OUT_OF_SERVICE_AFTER);
    let load_balancers = sections::load_balancers(&document, &near_misses);
    Some(CloudConfig {
        client: client?,
        further_regions,
        networking,
        router,
        delete_missing,
        out_of_service_after,
        load_balancers,
        opt_out_keys: OptOutKeys::read(&document, &near_misses),
    })
}
