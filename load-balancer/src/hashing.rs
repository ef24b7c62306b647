//! Hashes that tell whether something has changed. None outlives the process.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub fn in_any_order(items: impl IntoIterator<Item = impl Hash>) -> u64 {
    items.into_iter().map(hash).fold(0, u64::wrapping_add)
}
