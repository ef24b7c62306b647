//! Reads the keys that we know out of clouds.yaml, each as it is written and with its line.
//!
//! Values stay text, so that `password: 007` and `project_name: no` mean what they seem to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
    sync::Arc,
};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, Location, Spanned};

use super::{CloudEntry, Regions, known_names};
use crate::{
    report::{Diagnostics, Origin},
    spelling::nearest,
    table::Setting,
};

pub(super) fn parse(
    text: &str,
    path: &Path,
    report: &Diagnostics,
) -> Option<BTreeMap<String, CloudEntry>> {
    let path: Arc<Path> = path.into();
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options::<Option<File>>(text, options) {
        Ok(file) => {
            let clouds = file.and_then(|file| file.clouds).unwrap_or_default().into_iter();
            Some(clouds.map(|(name, entry)| (name, entry.unwrap_or_default().at(&path))).collect())
        }
        Err(error) => {
            let line = error.location().as_ref().map(line);
            let origin = line.map_or(Origin::File(path.clone()), |line| Origin::Line(path, line));
            report.error(&origin, cause(&error));
            None
        }
    }
}

/// The parser's own words, except where they would quote a value.
fn cause(error: &Error) -> String {
    match error {
        Error::ExternalMessage { msg, .. } => {
            format!("not valid YAML: {}", msg.split_once(": `").map_or(&**msg, |(words, _)| words))
        }
        Error::MultipleDocuments { .. } => "expected one YAML document".to_owned(),
        _ => {
            "not valid YAML, or not laid out as clouds.yaml; check the indentation, and put values \
              that have punctuation in quotes"
                .to_owned()
        }
    }
}

fn line(location: &Location) -> usize {
    location.line().try_into().unwrap_or(usize::MAX)
}

#[derive(Deserialize)]
struct File {
    #[serde(alias = "public-clouds", alias = "Clouds", alias = "CLOUDS")]
    clouds: Option<BTreeMap<String, Option<Entry>>>,
}

/// One cloud. As in the OpenStack SDK, a key may stand under `auth` or beside it.
#[derive(Default)]
struct Entry {
    values: Vec<(&'static str, String, usize)>,
    misspelt: Vec<(&'static str, usize)>,
    regions: Option<(Value, usize)>,
}

impl Entry {
    fn at(self, path: &Arc<Path>) -> CloudEntry {
        let origin = |line| Origin::Line(path.clone(), line);
        let setting = |(name, text, line)| (name, Setting { name, text, origin: origin(line) });
        CloudEntry {
            settings: self.values.into_iter().map(setting).collect(),
            misspelt: self.misspelt.into_iter().map(|(name, line)| (name, origin(line))).collect(),
            regions: self
                .regions
                .map(|(list, line)| Regions { names: region_names(&list), origin: origin(line) }),
        }
    }
}

fn region_names(list: &Value) -> BTreeSet<Option<String>> {
    let name = |item: &Value| match item.get("name").unwrap_or(item) {
        Value::String(name) if !name.is_empty() => Some(name.clone()),
        Value::Number(name) => Some(name.to_string()),
        _ => None,
    };
    match list {
        Value::Array(items) => items.iter().map(name).collect(),
        item => [name(item)].into(),
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entry {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a cloud's settings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            let line = line(&key.defined);
            let name = key.value.trim().to_ascii_lowercase().replace('-', "_");
            if name == "auth" {
                let auth = map.next_value::<Option<Self>>()?.unwrap_or_default();
                self.values.extend(auth.values);
                self.misspelt.extend(auth.misspelt);
            } else if name == "regions" {
                self.regions = map.next_value::<Option<Value>>()?.map(|list| (list, line));
            } else if let Some(name) = known_names().find(|known| *known == name) {
                let text = map.next_value::<Option<String>>()?.filter(|text| !text.is_empty());
                self.values.extend(text.map(|text| (name, text, line)));
            } else {
                map.next_value::<IgnoredAny>()?;
                self.misspelt.extend(nearest(&name, known_names()).map(|meant| (meant, line)));
            }
        }
        Ok(self)
    }
}
