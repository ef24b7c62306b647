//! Finds the annotations that are misspellings of those that keep a Service safe.

use super::{
    table::{self as a, ANNOTATIONS, AnnotationInfo, SAFEGUARDS},
    values::Value,
};
use crate::{cluster::Service, spelling::edits};

/// A shorter name, such as `class`, is taken for ours only under a prefix that says OpenStack.
const DISTINCTIVE_NAME_BYTES: usize = 10;

#[derive(Debug, PartialEq, Eq)]
pub struct NearMiss<'a> {
    pub key: &'a str,
    /// The annotation that was meant, without a port.
    pub meant: &'static str,
    pub port: Option<&'a str>,
}

impl<'a> NearMiss<'a> {
    /// Some if `key` is a misspelt safeguard that asks for something, and the Service doesn't also
    /// have the correctly spelt one.
    pub fn of(service: &Service, key: &'a str, text: &str) -> Option<Self> {
        if asks_for_nothing(text) || a::split(key).is_some() {
            return None;
        }
        let candidates = ANNOTATIONS.iter().filter_map(|known| Self::against(key, known));
        let (_, nearest) = candidates.min_by_key(|(edits, _)| *edits)?;
        let is_in_spec = nearest.meant == a::SOURCE_RANGES.key
            && !service.spec.load_balancer_source_ranges.is_empty();
        let is_also_spelt_right =
            is_in_spec || service.meta.annotation(&nearest.right_key()).is_some();
        (SAFEGUARDS.contains(&nearest.meant) && !is_also_spelt_right).then_some(nearest)
    }

    fn against(key: &'a str, known: &AnnotationInfo) -> Option<(usize, Self)> {
        let (written, right) = (name(key), name(known.key));
        // Providers put their name before the common one, as in `do-load-balancer-source-ranges`.
        let is_another_providers =
            written.split_once('-').is_some_and(|(_, rest)| edits(rest, right) == Some(0));
        if is_another_providers
            || (right.len() < DISTINCTIVE_NAME_BYTES && !key.contains("openstack"))
        {
            return None;
        }
        let whole = edits(written, right).map(|edits| (edits, None));
        let suffixed = written
            .rsplit_once('.')
            .and_then(|(base, port)| Some((edits(base, right)?, Some(port))));
        let (edits, port) = whole.into_iter().chain(suffixed).min()?;
        Some((
            edits,
            Self { key, meant: known.key, port: if known.is_per_port() { port } else { None } },
        ))
    }

    pub fn right_key(&self) -> String {
        self.port.map_or_else(|| self.meant.to_owned(), |port| format!("{}.{port}", self.meant))
    }
}

/// Whether `text`, under a key with a port's suffix, asks for a safeguard that the whole Service
/// lacks. One that the whole Service has must stay in force.
pub fn guards_only_one_port(service: &Service, known: &AnnotationInfo, text: &str) -> bool {
    let listed = service.spec.load_balancer_source_ranges.join(",");
    let for_all = match service.meta.annotation(known.key) {
        _ if known.key == a::SOURCE_RANGES.key && !listed.is_empty() => &listed,
        written => written.unwrap_or_default(),
    };
    let admits_everyone = for_all.split(',').any(|range| range.trim().ends_with("/0"));
    SAFEGUARDS.contains(&known.key)
        && !asks_for_nothing(text)
        && (asks_for_nothing(for_all) || admits_everyone)
}

fn asks_for_nothing(text: &str) -> bool {
    text.trim().is_empty() || bool::parse(text.trim()) == Some(false)
}

/// The annotations that bear on the load balancer, misspelt ones among them.
pub fn settings_of(service: &Service) -> impl Iterator<Item = (&String, &String)> {
    service.meta.annotations.iter().filter(move |(key, text)| {
        let is_ours = a::WRITTEN_BY_US.contains(&key.as_str()) || *key == a::ADOPT.key;
        !is_ours && (a::split(key).is_some() || NearMiss::of(service, key, text).is_some())
    })
}

fn name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}
