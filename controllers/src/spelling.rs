//! Tells a misspelling of a name from another name.

const MAX_EDITS: usize = 2;

/// Whether `written` is within two edits of `right`, whatever their case and separators.
pub fn is_near_miss(written: &str, right: &str) -> bool {
    edits(written, right).is_some()
}

/// How far apart the two are, if they are that near.
pub fn edits(written: &str, right: &str) -> Option<usize> {
    let (written, right) = (letters(written), letters(right));
    if written.len().abs_diff(right.len()) > MAX_EDITS {
        return None;
    }
    Some(strsim::osa_distance(&written, &right)).filter(|edits| *edits <= MAX_EDITS)
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
