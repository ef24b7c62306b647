//! A Node's labels. They are most of what is cached of it, and a map would take twice the memory.

/// Each as `key=value`, which is unambiguous because the API server allows no `=` in a key.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels(Box<[Box<str>]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    #[cfg(test)]
    pub fn set(&mut self, key: &str, value: &str) {
        let others = self.0.iter().filter_map(|label| label.split_once('='));
        *self = others.filter(|(other, _)| *other != key).chain([(key, value)]).collect();
    }
}

impl<S: AsRef<str>> FromIterator<(S, S)> for Labels {
    fn from_iter<I: IntoIterator<Item = (S, S)>>(pairs: I) -> Self {
        let join = |(key, value): (S, S)| [key.as_ref(), value.as_ref()].join("=").into();
        let mut labels: Box<[_]> = pairs.into_iter().map(join).collect();
        labels.sort_unstable();
        Self(labels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_key_matches() {
        let labels = Labels::from_iter([("zone-group", "a"), ("zone", "b"), ("edge", "")]);
        let found = ["zone", "edge", "zon", "zone-group", ""].map(|key| labels.get(key));
        assert_eq!(found, [Some("b"), Some(""), None, Some("a"), None]);
    }
}
