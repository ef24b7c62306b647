//! Finds typos, and invisible characters that came with pasted text.

/// No known name is this long, and comparing costs the product of the lengths.
const MAX_NAME_BYTES: usize = 64;

/// The closest of `known`, if it is within two edits, or one for a short name.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let name = name.to_lowercase();
    let slips = if name.len() > 5 { 2 } else { 1 };
    let scored =
        known.into_iter().map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known));
    scored.filter(|(distance, _)| *distance <= slips).min().map(|(_, known)| known)
}

/// The closest of `known` that is within two edits, not counting case and separators.
pub fn nearest_within_two_edits<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let name = letters(name);
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let scored =
        known.into_iter().map(|known| (strsim::osa_distance(&name, &letters(known)), known));
    scored.filter(|(distance, _)| *distance <= 2).min().map(|(_, known)| known)
}

pub fn is_odd_space(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}'))
}

/// Why a value may differ from what it looks like. It is still used as written, as upstream would.
pub fn invisible_character_warning(text: &str) -> Option<&'static str> {
    if text.contains(is_odd_space) {
        Some("the value holds a non-breaking or invisible space")
    } else if text.contains(|c| matches!(c, '\u{300}'..='\u{36f}')) {
        Some("the value holds an accent as a character of its own (NFD), unlike most names")
    } else {
        None
    }
}
