//! The small languages that pick nodes and floating subnets.

use std::{fmt, str::FromStr};

use regex::{Regex, RegexBuilder};

use crate::cluster::Labels;

/// Far above any real pattern, and low enough that compiling one is instant.
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// A value that can't be read. The text says what was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSelector(String);

/// `key=value` or `key`, comma-separated. All must match.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeSelector(Vec<(String, Option<String>)>);

impl NodeSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, wanted)| {
            labels.get(key).is_some_and(|value| wanted.as_ref().is_none_or(|text| text == value))
        })
    }
}

impl FromStr for NodeSelector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let is_label = |part: &str| part.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty());
        let parsed = terms.map(|term| {
            let (key, value) = term.split_once('=').unwrap_or((term, ""));
            let (key, value) = (key.trim(), value.trim());
            if key.is_empty() || !is_label(key) || !is_label(value) {
                return Err(InvalidSelector(
                    "expected labels as key=value or key, separated by commas".to_owned(),
                ));
            }
            // As upstream reads it, `key=` matches any value.
            Ok((key.to_owned(), (!value.is_empty()).then(|| value.to_owned())))
        });
        parsed.collect::<Result<_, _>>().map(Self)
    }
}

/// A subnet's name, a glob, or `~regex`, matched against the whole name. A leading `!` negates.
#[derive(Debug, Clone)]
pub struct SubnetPattern {
    source: String,
    regex: Regex,
    negated: bool,
}

impl SubnetPattern {
    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name) != self.negated
    }
}

impl FromStr for SubnetPattern {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(InvalidSelector(format!("expected at most {MAX_PATTERN_BYTES} bytes")));
        }
        let (negated, pattern) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let expression = match pattern.strip_prefix('~') {
            Some(expression) => expression.to_owned(),
            None => format!("{}|{}", regex::escape(pattern), glob_as_regex(pattern)),
        };
        let compile = |expression: &str| {
            RegexBuilder::new(expression).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                InvalidSelector(format!("expected a name, a glob or ~regex: {cause}"))
            })
        };
        // Alone first, so that `a)|(b` can't break out of the anchors.
        compile(&expression)?;
        let regex = compile(&format!("^(?:{expression})$"))?;
        Ok(Self { source: text.to_owned(), regex, negated })
    }
}

/// `*`, `?`, `[a-c]` and `{one,two}`.
fn glob_as_regex(glob: &str) -> String {
    let (mut in_class, mut open_braces) = (false, 0_usize);
    let translate = |c: char| match c {
        '[' | ']' => {
            in_class = c == '[';
            c.to_string()
        }
        _ if in_class => c.to_string(),
        '*' => ".*".to_owned(),
        '?' => ".".to_owned(),
        '{' => {
            open_braces += 1;
            "(?:".to_owned()
        }
        ',' if open_braces > 0 => "|".to_owned(),
        '}' if open_braces > 0 => {
            open_braces -= 1;
            ")".to_owned()
        }
        _ => regex::escape(&c.to_string()),
    };
    glob.chars().map(translate).collect()
}

impl PartialEq for SubnetPattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl fmt::Display for SubnetPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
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
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let (every, text) = text.strip_prefix('&').map_or((false, text), |rest| (true, rest));
        let tags: Vec<_> = words(text).map(str::to_owned).collect();
        if tags.is_empty() {
            return Err(InvalidSelector(
                "expected tags as a,b or &a,b or !a,b or !&a,b".to_owned(),
            ));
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

/// The items of a list that is separated by commas, whitespace or both.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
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
        for pattern in ["~(", "~a)|(b", "a{b", "a[b", "~((a{999}){999}){999}", &"a".repeat(2000)] {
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

    #[test]
    fn every_term_of_a_node_selector_must_match() {
        let labels = Labels::from_iter([("env", "prod"), ("edge", "1")]);
        for (selector, expected) in [
            ("", true),
            ("env=prod, edge", true),
            ("edge=", true),
            ("env=prod,gpu", false),
            ("env=dev", false),
        ] {
            assert_eq!(
                selector.parse::<NodeSelector>().unwrap().matches(&labels),
                expected,
                "{selector}"
            );
        }
        assert!("env!=prod".parse::<NodeSelector>().is_err());
    }
}
