//! What the targets for configuration files share.

use std::{
    io::{self, Read},
    path::Path,
};

use cloud_config::files::Host;
use openstack_cloud_controller_manager::config;

/// Has only the given files, so that a path in an input never reaches the disk.
struct Files<'a>(&'a [(&'a str, &'a [u8])]);

impl Host for Files<'_> {
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        let file = self.0.iter().find(|(name, _)| Path::new(name) == path);
        Ok(Box::new(file.ok_or(io::ErrorKind::NotFound)?.1))
    }
}

/// Loads `cloud.conf` from among `files`. A refusal must have a reason.
pub fn load(files: &[(&str, &[u8])]) {
    if let Err(problems) = config::load_from(&Files(files), Path::new("cloud.conf")) {
        assert!(problems.to_string().contains("\n  error: "), "{problems}");
    }
}
