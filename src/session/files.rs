//! Noticing that files have changed.
//!
//! Contents are compared, because the kubelet replaces a Secret's files by swapping a link above
//! them, which file notifications miss. The files are small and local, so they are read in place.

use std::{
    collections::BTreeMap,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::Read,
    path::{Path, PathBuf},
};

/// More than any configuration file or CA bundle.
const MAX_BYTES: u64 = 4 << 20;

/// A digest of each file, or none for one that can't be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot(BTreeMap<PathBuf, Option<u64>>);

impl Snapshot {
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self(paths.into_iter().map(|path| (path.clone(), digest(path))).collect())
    }

    /// The same files as they are now.
    pub fn retake(&self) -> Self {
        Self::of(self.0.keys())
    }

    /// Adds the files that are not covered yet, and says whether there were any.
    pub fn extend(&mut self, paths: &[PathBuf]) -> bool {
        let known = self.0.len();
        for path in paths {
            self.0.entry(path.clone()).or_insert_with(|| digest(path));
        }
        self.0.len() > known
    }
}

fn digest(path: &Path) -> Option<u64> {
    let mut contents = Vec::new();
    File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut contents).ok()?;
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    Some(hasher.finish())
}
