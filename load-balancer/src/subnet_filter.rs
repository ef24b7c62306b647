//! The two small languages that pick the subnet of a floating IP.

use std::{fmt, str::FromStr};

use derive_more::Display;
use globset::{Glob, GlobMatcher};
use regex::{Regex, RegexBuilder};

/// Far above any real pattern, and low enough that compiling one is instant.
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// `globset` panics on braces that are nested too deeply for its regex.
const MAX_BRACES: usize = 32;

/// The text says what was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidFilter(String);

/// A subnet's name, a glob, or `~regex`, matched against the whole name. A leading `!` negates.
#[derive(Debug, Clone, Display)]
#[display("{source}")]
pub struct SubnetPattern {
    source: String,
    matcher: Matcher,
    negated: bool,
}

#[derive(Debug, Clone)]
enum Matcher {
    Glob(GlobMatcher),
    Regex(Regex),
}

impl SubnetPattern {
    pub fn matches(&self, name: &str) -> bool {
        let is_match = match &self.matcher {
            Matcher::Glob(glob) => glob.glob().glob() == name || glob.is_match(name),
            Matcher::Regex(regex) => regex.is_match(name),
        };
        is_match != self.negated
    }
}

impl FromStr for SubnetPattern {
    type Err = InvalidFilter;

    fn from_str(text: &str) -> Result<Self, InvalidFilter> {
        if text.len() > MAX_PATTERN_BYTES || text.matches('{').count() > MAX_BRACES {
            let limits = format!("at most {MAX_PATTERN_BYTES} bytes and {MAX_BRACES} braces");
            return Err(InvalidFilter(format!("expected {limits}")));
        }
        let invalid = |error: &dyn fmt::Display| {
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            InvalidFilter(format!("expected a name, a glob or ~regex: {cause}"))
        };
        let compile = |expression: &str| {
            let regex = RegexBuilder::new(expression).size_limit(MAX_COMPILED_BYTES).build();
            regex.map_err(|error| invalid(&error))
        };
        let (negated, pattern) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let matcher = match pattern.strip_prefix('~') {
            // The expression is compiled alone first, so that `a)|(b` can't escape the anchors.
            Some(expression) => {
                Matcher::Regex(compile(expression).and(compile(&format!("^(?:{expression})$")))?)
            }
            None => Matcher::Glob(
                Glob::new(pattern).map_err(|it| invalid(it.kind()))?.compile_matcher(),
            ),
        };
        Ok(Self { source: text.to_owned(), matcher, negated })
    }
}

impl PartialEq for SubnetPattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

/// `a,b`: either tag; `&a,b`: both; `!a,b`: not both; `!&a,b`: neither.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SubnetTags {
    tags: Vec<String>,
    negated: bool,
    every: bool,
}

impl SubnetTags {
    pub fn matches(&self, present: &[String]) -> bool {
        let holds = |tag: &String| present.contains(tag) != self.negated;
        if self.every { self.tags.iter().all(holds) } else { self.tags.iter().any(holds) }
    }
}

impl FromStr for SubnetTags {
    type Err = InvalidFilter;

    fn from_str(text: &str) -> Result<Self, InvalidFilter> {
        let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let (every, text) = text.strip_prefix('&').map_or((false, text), |rest| (true, rest));
        let words = text.split(|c: char| c == ',' || c.is_whitespace());
        let tags: Vec<_> = words.filter(|word| !word.is_empty()).map(str::to_owned).collect();
        if tags.is_empty() {
            return Err(InvalidFilter("expected tags as a,b or &a,b or !a,b or !&a,b".to_owned()));
        }
        Ok(Self { tags, negated, every })
    }
}

impl fmt::Display for SubnetTags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let negated = if self.negated { "!" } else { "" };
        let every = if self.every { "&" } else { "" };
        write!(f, "{negated}{every}{}", self.tags.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subnet_patterns_match_the_whole_name() {
        for (pattern, name, expected) in [
            ("public-a", "public-a", true),
            ("public", "public-a", false),
            ("public.a", "public-a", false),
            ("public-*", "public-a", true),
            ("public-?", "public-ab", false),
            ("!public-*", "dmz", true),
            ("public-[a-c]", "public-b", true),
            ("public-[^a]", "public-a", false),
            ("public [dmz]", "public [dmz]", true),
            ("!dmz-{a,b*}", "dmz-b2", false),
            ("!dmz-{a,b*}", "dmz-c", true),
            ("a,b", "a", false),
            ("~public-[ab]", "public-b", true),
            ("~public|dmz", "public-b", false),
            ("!~public-[ab]", "public-b", false),
        ] {
            let matches = pattern.parse::<SubnetPattern>().unwrap().matches(name);
            assert_eq!(matches, expected, "{pattern} against {name}");
        }
    }

    #[test]
    fn broken_and_huge_patterns_are_refused() {
        for pattern in [
            "~(",
            "~a)|(b",
            "a{b",
            "a[b",
            "~((a{999}){999}){999}",
            &"a".repeat(2000),
            &format!("{}{}", "{".repeat(500), "}".repeat(500)),
        ] {
            assert!(pattern.parse::<SubnetPattern>().is_err(), "{pattern}");
        }
    }

    #[test]
    fn subnet_tags_have_four_forms() {
        let subnets = [vec![], vec!["a".to_owned()], vec!["a".to_owned(), "b".to_owned()]];
        for (filter, expected) in [
            ("a,b", [false, true, true]),
            ("&a,b", [false, false, true]),
            ("!a,b", [true, true, false]),
            ("!&a, b", [true, false, false]),
        ] {
            let tags: SubnetTags = filter.parse().unwrap();
            assert_eq!(subnets.each_ref().map(|subnet| tags.matches(subnet)), expected, "{filter}");
        }
    }
}
