//! Guesses what a misspelt name was meant to be.

/// No known name is this long, and comparing costs the product of the lengths.
const MAX_NAME_BYTES: usize = 64;

/// The closest of `known`, if it is within two slips, or one for a short name.
pub(super) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let name = name.to_lowercase();
    let slips = if name.len() > 5 { 2 } else { 1 };
    let scored =
        known.into_iter().map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known));
    scored.filter(|(distance, _)| *distance <= slips).min().map(|(_, known)| known)
}
