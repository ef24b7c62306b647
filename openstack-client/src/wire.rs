//! Tolerance for the several ways in which OpenStack says "nothing".

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

/// Reads `null` as the default.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads `null`, `""` and any other text that is no `T` as `None`.
pub(crate) fn if_valid<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr,
{
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.filter(|text| !text.is_empty()).and_then(|text| text.parse().ok()))
}

/// Reads `[{"id": ...}]` as the IDs.
pub(crate) fn ids<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    #[derive(Deserialize)]
    struct Reference<T> {
        id: T,
    }

    let references: Vec<Reference<T>> = or_default(deserializer)?;
    Ok(references.into_iter().map(|reference| reference.id).collect())
}

pub(crate) fn yes() -> bool {
    true
}
