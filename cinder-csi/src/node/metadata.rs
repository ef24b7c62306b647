//! What Nova tells a server about itself, through the config drive or the metadata service.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use openstack_client::VolumeId;
use rustix::mount::MountFlags;
use serde::Deserialize;
use url::Url;

use super::{
    contents::{self, Contents},
    disks::Disks,
    mount_options::MountOptions,
    mounts, tools,
};
use crate::{
    about::USER_AGENT,
    config::MetadataSource,
    error::{Code, Result},
    marks::parse_handle,
};

const DOCUMENT: &str = "openstack/latest/meta_data.json";
/// The label is in capitals on vfat.
const DRIVES: [&str; 2] = ["/dev/disk/by-label/config-2", "/dev/disk/by-label/CONFIG-2"];
/// Where there is no service, packets to its address vanish.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Nova builds the document afresh, which is slow on a busy cloud.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Metadata {
    search_order: Vec<MetadataSource>,
    server: OnceLock<Server>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Server {
    pub uuid: String,
    #[serde(rename = "availability_zone", default, deserialize_with = "or_empty")]
    pub zone: String,
    #[serde(default)]
    devices: Vec<TaggedDevice>,
}

#[derive(Debug, Clone, Deserialize)]
struct TaggedDevice {
    serial: Option<String>,
    bus: Option<String>,
    address: Option<String>,
}

impl Metadata {
    pub fn new(search_order: Vec<MetadataSource>) -> Self {
        Self { search_order, server: OnceLock::new() }
    }

    pub fn server(&self, disks: &Disks) -> Result<Server> {
        if let Some(server) = self.server.get() {
            return Ok(server.clone());
        }
        let mut failures = Vec::new();
        for source in &self.search_order {
            let outcome = match source {
                MetadataSource::ConfigDrive => from_config_drive(disks).context("the config drive"),
                MetadataSource::Service(url) => from_service(url).context("the metadata service"),
            };
            match outcome {
                Ok(server) => return Ok(self.server.get_or_init(|| server).clone()),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        Err(Code::Unavailable
            .error(format_args!(
                "can't learn this server's ID from {}",
                failures.join("; nor from ")
            ))
            .and("boot it with a config drive, or check [Metadata] search-order"))
    }

    /// As in `scsi-0:0:0:1`. A config drive is as old as the boot, so only the service is asked.
    pub fn disk_address(&self, volume: &VolumeId) -> Result<Option<String>> {
        let url = self.search_order.iter().find_map(|source| match source {
            MetadataSource::Service(url) => Some(url),
            MetadataSource::ConfigDrive => None,
        });
        let server = url.map(from_service).transpose().map_err(|error| {
            Code::Unavailable
                .error(format_args!("can't ask the metadata service for the disk: {error:#}"))
        })?;
        Ok(server.and_then(|server| server.disk_address(volume.as_str())))
    }
}

impl Server {
    fn disk_address(self, serial: &str) -> Option<String> {
        let device = self.devices.into_iter().find(|it| it.serial.as_deref() == Some(serial))?;
        Some(format!("{}-{}", device.bus?, device.address?))
    }
}

fn from_config_drive(disks: &Disks) -> anyhow::Result<Server> {
    let linked = DRIVES.iter().map(PathBuf::from).find(|drive| drive.exists());
    // A node need not run udev.
    let own_disks = disks.all().into_iter().flatten().filter(|disk| !disk.may_be_a_claim());
    let is_labelled =
        |path: &PathBuf| tools::label(path).is_ok_and(|it| it.eq_ignore_ascii_case("config-2"));
    let drive = linked
        .or_else(|| own_disks.map(|disk| Path::new("/dev").join(disk.name)).find(is_labelled));
    let drive = &drive.context("there is none")?;
    let Some(Contents::Filesystem(fs_type)) = contents::signature(drive)? else {
        bail!("{} holds no filesystem", drive.display());
    };
    let directory = tempfile::tempdir().context("can't make a directory to mount it on")?;
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mounts::mount(drive, directory.path(), &fs_type, &MountOptions { flags, data: Vec::new() })?;
    let document = fs::read(directory.path().join(DOCUMENT));
    mounts::unmount(directory.path())?;
    parse(&document.with_context(|| format!("can't read {DOCUMENT}"))?)
}

fn from_service(url: &Url) -> anyhow::Result<Server> {
    let tls = rustls::ClientConfig::builder_with_provider(connection::tls::provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    // A proxy would be answered with its own server's metadata.
    let client = reqwest::Client::builder()
        .no_proxy()
        .use_preconfigured_tls(tls)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .build()?;
    let url = url.join(DOCUMENT)?;
    let fetch = async { client.get(url).send().await?.error_for_status()?.bytes().await };
    parse(&tokio::runtime::Handle::current().block_on(fetch)?)
}

fn parse(document: &[u8]) -> anyhow::Result<Server> {
    // The parser's message may quote the document, which can hold the server's password.
    let server: Server =
        serde_json::from_slice(document).map_err(|_| anyhow!("it is not Nova's {DOCUMENT}"))?;
    let uuid = parse_handle(&server.uuid).context("its uuid is no UUID")?;
    Ok(Server { uuid, ..server })
}

fn or_empty<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disks_address_is_that_of_the_device_with_its_serial() {
        let document = br#"{
            "uuid": "5d1f3a52-0c4e-4f0b-8a61-7be2c9d4e803", "availability_zone": null,
            "devices": [
                {"type": "nic", "bus": "pci", "address": "0000:00:02.0"},
                {"type": "disk", "bus": "scsi", "address": "0:0:0:1", "serial": "one"},
                {"type": "disk", "bus": "none", "serial": "two"}
            ]
        }"#;
        let address = |serial| parse(document).unwrap().disk_address(serial);
        assert_eq!(["one", "two", "on"].map(address), [Some("scsi-0:0:0:1".into()), None, None]);
    }
}
