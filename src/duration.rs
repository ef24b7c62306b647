//! Durations as Go writes them, such as `1m30s` and `500ms`.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// Go's limit, about 292 years. It also keeps `Instant + Duration` from overflowing.
const MAX_NANOS: u64 = i64::MAX.unsigned_abs();

/// Later digits of a fraction are worth less than a nanosecond in every unit.
const FRACTION_DIGITS: usize = 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    #[error("expected a duration such as 500ms, 30s or 1m30s")]
    Malformed,
    #[error("expected a unit (ms, s, m or h) right after each number, as in 30s or 1m30s")]
    Unit,
    #[error("expected a duration that is not negative")]
    Negative,
    #[error("expected a duration under 292 years")]
    TooLong,
}

/// Reads what Go's `time.ParseDuration` reads, except that no setting can be negative.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: u64 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        total = total.saturating_add(nanos(number, unit)?);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    match total {
        1.. if text.starts_with('-') => Err(InvalidDuration::Negative),
        0..=MAX_NANOS => Ok(Duration::from_nanos(total)),
        _ => Err(InvalidDuration::TooLong),
    }
}

/// One term, saturating. `number` has only digits and points.
fn nanos(number: &str, unit: &str) -> Result<u64, InvalidDuration> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return Err(InvalidDuration::Malformed);
    }
    let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(InvalidDuration::Unit)?;
    let digit = |byte: u8| u64::from(byte - b'0');
    let whole =
        whole.bytes().fold(0_u64, |sum, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    let fraction = fraction.bytes().take(FRACTION_DIGITS);
    let part = fraction.rev().fold(0, |carry, byte| (digit(byte) * scale + carry) / 10);
    Ok(whole.saturating_mul(*scale).saturating_add(part))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::tests::seeded;

    #[test]
    fn reads_what_go_reads() {
        for (text, nanos) in [
            ("0", 0),
            ("-0", 0),
            ("-0s", 0),
            ("+5s", 5 * SECOND),
            ("1m30s", 90 * SECOND),
            ("30s1m", 90 * SECOND),
            ("1.5h", 5400 * SECOND),
            (".5s", SECOND / 2),
            ("5.s", 5 * SECOND),
            ("1.004s", 1_004_000_000),
            ("2µs3us4ns", 5_004),
            ("9223372036854775807ns", MAX_NANOS),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_nanos(nanos)), "{text}");
        }
    }

    #[test]
    fn says_why_it_refuses() {
        use InvalidDuration::*;
        for (text, error) in [
            ("", Malformed),
            ("s", Malformed),
            (".s", Malformed),
            ("1.2.3s", Malformed),
            ("--1s", Malformed),
            ("5", Unit),
            ("5 s", Unit),
            ("5S", Unit),
            ("1d", Unit),
            ("1m30", Unit),
            ("-1s", Negative),
            ("9223372036854775808ns", TooLong),
            ("99999999999999999999999h", TooLong),
        ] {
            assert_eq!(parse(text), Err(error), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_is_refused_or_within_the_limit(text in "[-+0-9.nuµmsh ]{0,40}|\\PC{0,20}") {
            if let Ok(duration) = parse(&text) {
                prop_assert!(duration <= Duration::from_nanos(MAX_NANOS));
            }
        }

        #[test]
        fn a_printed_duration_reads_back(nanos in 0..=MAX_NANOS, shift in 0..63_u32) {
            let duration = Duration::from_nanos(nanos >> shift);
            prop_assert_eq!(parse(&format!("{duration:?}")), Ok(duration));
        }
    }
}
