//! What all of Neutron's resources share.

use std::{collections::BTreeSet, fmt::Display};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Cloud, Result,
    config::Service,
    request::{Api, Request},
};

/// Keeps a query well inside the 8 KiB that servers and proxies allow a request line.
const MAX_FILTER_BYTES: usize = 4000;
const CHUNKS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Neutron {
    pub(super) cloud: Cloud,
    pub(super) api: Api,
}

impl Cloud {
    pub fn network(&self) -> Neutron {
        Neutron { cloud: self.clone(), api: self.api(Service::Network) }
    }
}

impl Neutron {
    /// The same service, with requests that don't wait behind those for load balancers.
    pub fn for_nodes(&self) -> Self {
        Self { cloud: self.cloud.clone(), api: self.api.for_nodes() }
    }

    /// Whether Neutron has the extension with this alias. The list is read once.
    pub async fn has_extension(&self, alias: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Extension {
            alias: String,
        }

        let read = || async {
            let request = self.api.get("network_extension_list", &["extensions"]);
            let extensions: Vec<Extension> = request.fetch("extensions").await?;
            Ok::<_, crate::Error>(extensions.into_iter().map(|extension| extension.alias).collect())
        };
        Ok(self.cloud.features().neutron_extensions.get_or_try_init(read).await?.contains(alias))
    }
}

/// Lists what has any of `values` in `field`, in as few requests as fit. No values match nothing,
/// where Neutron would answer with everything.
pub(super) async fn list_any<T: DeserializeOwned>(
    request: impl Fn() -> Request,
    envelope: &str,
    field: &str,
    values: impl IntoIterator<Item = impl Display>,
) -> Result<Vec<T>> {
    let values: BTreeSet<String> = values.into_iter().map(|value| value.to_string()).collect();
    let list = |chunk| request().query_all(field, chunk).list::<T>(envelope);
    let lists: Vec<_> = chunks(field, values).into_iter().map(list).collect();
    stream::iter(lists).buffered(CHUNKS_AT_ONCE).try_concat().await
}

fn chunks(field: &str, values: BTreeSet<String>) -> Vec<Vec<String>> {
    let mut chunks: Vec<Vec<String>> = Vec::new();
    let mut room = 0;
    for value in values {
        let size = field.len() + value.len() + "&=".len();
        match chunks.last_mut() {
            Some(chunk) if size <= room => chunk.push(value),
            _ => {
                room = MAX_FILTER_BYTES;
                chunks.push(vec![value]);
            }
        }
        room = room.saturating_sub(size);
    }
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_filters_are_split_and_empty_ones_ask_nothing() {
        let values: BTreeSet<_> = (0..200).map(|n| format!("{n:036}")).collect();
        let split = chunks("device_id", values.clone());
        assert_eq!(split.iter().map(Vec::len).collect::<Vec<_>>(), [85, 85, 30]);
        assert_eq!(split.concat(), Vec::from_iter(values));
        assert!(chunks("device_id", BTreeSet::new()).is_empty());
    }
}
