//! Reads the configuration's files once they have settled, and notices when they change.
//!
//! Contents are compared, because the kubelet replaces a Secret's files by swapping a link above
//! them, which file notifications miss. The files are small and local, so they are read in place.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tokio::time::sleep;

use crate::files::{Host, ThisHost};

/// As much as any configuration file or CA bundle may hold.
const MAX_BYTES: u64 = 8 << 20;

const POLL: Duration = Duration::from_secs(2);

/// One reading of cloud.conf and of all that it leads to.
pub struct WatchedConfig<T> {
    pub loaded: T,
    /// Each file as it was just before it was read. Those that were looked for in vain count too.
    pub files: FileVersions,
}

impl<T> WatchedConfig<T> {
    pub fn of(load: impl FnOnce(&dyn Host) -> T) -> Self {
        let recorder = RecordingHost::default();
        let loaded = load(&recorder);
        Self { loaded, files: recorder.0.into_inner() }
    }
}

#[derive(Default)]
struct RecordingHost(RefCell<FileVersions>);

impl Host for RecordingHost {
    fn variable(&self, name: &str) -> Option<String> {
        ThisHost.variable(name)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        // A pipe can be read only once, so it isn't watched.
        if path.is_file() || !path.exists() {
            self.0.borrow_mut().0.entry(path.to_owned()).or_insert_with(|| FileVersion::of(path));
        }
        ThisHost.open(path)
    }
}

#[derive(Debug, Clone, Default)]
pub struct FileVersions(BTreeMap<PathBuf, FileVersion>);

impl FileVersions {
    pub fn has_contents_of(&self, other: &Self) -> bool {
        self.digests().eq(other.digests())
    }

    fn digests(&self) -> impl Iterator<Item = (&PathBuf, Option<u64>)> {
        self.0.iter().map(|(path, version)| (path, version.digest))
    }

    /// Whether any file now has other contents.
    fn is_outdated(&self) -> bool {
        self.digests().any(|(path, old)| digest(path) != old)
    }

    /// Returns when any file has other contents.
    pub async fn changed(&self) {
        while !self.is_outdated() {
            sleep(POLL).await;
        }
    }

    /// How long before now the last file was written. Zero if the clock can't tell.
    pub fn age(&self) -> Duration {
        let newest = self.0.values().filter_map(|version| version.modified).max();
        newest.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }

    /// Waits, and says whether every file has been left alone since the snapshot was taken.
    pub async fn is_unchanged_after(&self, period: Duration) -> bool {
        sleep(period).await;
        self.0.iter().all(|(path, version)| FileVersion::of(path) == *version)
    }
}

/// Both parts are none for a file that can't be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    /// Detects a file that is being rewritten, even if two reads find the same partial contents.
    modified: Option<SystemTime>,
    digest: Option<u64>,
}

impl FileVersion {
    fn of(path: &Path) -> Self {
        let modified = fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        Self { modified, digest: digest(path) }
    }
}

fn digest(path: &Path) -> Option<u64> {
    let mut contents = Vec::new();
    File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut contents).ok()?;
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    Some(hasher.finish())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const PERIOD: Duration = Duration::from_secs(2);

    fn directory() -> TempDir {
        let directory = TempDir::new().unwrap();
        for name in ["cloud.conf", "clouds.yaml"] {
            fs::write(directory.path().join(name), name).unwrap();
        }
        directory
    }

    /// Looks for three files, of which the last is missing.
    fn read(directory: &TempDir) -> WatchedConfig<[bool; 3]> {
        let names = ["cloud.conf", "clouds.yaml", "secure.yaml"];
        WatchedConfig::of(|host| names.map(|name| host.open(&directory.path().join(name)).is_ok()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_reading_stands_until_any_of_its_files_changes_or_appears() {
        for name in ["cloud.conf", "clouds.yaml", "secure.yaml"] {
            let directory = directory();
            let WatchedConfig { loaded, files } = read(&directory);
            assert_eq!(loaded, [true, true, false]);
            assert!(files.is_unchanged_after(PERIOD).await && !files.is_outdated());

            fs::write(directory.path().join(name), "# changed").unwrap();
            assert!(!files.is_unchanged_after(PERIOD).await && files.is_outdated(), "{name}");
        }
    }

    #[test]
    fn a_pipe_is_read_only_once() {
        let (reader, mut writer) = io::pipe().unwrap();
        io::Write::write_all(&mut writer, b"[Global]").unwrap();
        drop(writer);
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&reader));
        let read = |host: &dyn Host| io::read_to_string(host.open(path.as_ref()).unwrap()).unwrap();
        assert_eq!(WatchedConfig::of(read).loaded, "[Global]");
    }

    #[tokio::test(start_paused = true)]
    async fn a_file_that_is_caught_twice_at_the_same_point_has_not_settled() {
        let directory = directory();
        let files = read(&directory).files;

        let path = directory.path().join("clouds.yaml");
        let file = File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::now() + PERIOD).unwrap();

        assert!(!files.is_unchanged_after(PERIOD).await);
        assert!(!files.is_outdated(), "the same contents need no reload");
    }
}
