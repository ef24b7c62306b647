//! A Node's labels, packed into one string. They are most of what is cached of a Node, and a map
//! would take several times the memory.

use std::sync::Arc;

/// Sorted by key. Copies share their contents.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels {
    /// Each key and then its value, end to end.
    text: Arc<str>,
    /// The lengths of each key and value. They rule out most keys without a look at the text.
    lengths: Arc<[(usize, usize)]>,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut start = 0;
        for &(key_length, value_length) in &*self.lengths {
            let (middle, end) = (start + key_length, start + key_length + value_length);
            if key_length == key.len() && self.text.get(start..middle) == Some(key) {
                return self.text.get(middle..end);
            }
            start = end;
        }
        None
    }

    #[cfg(test)]
    pub fn set(&mut self, key: &str, value: &str) {
        let mut rest = &*self.text;
        let pairs = self.lengths.iter().map(|&(key_length, value_length)| {
            let pair;
            (pair, rest) = rest.split_at(key_length + value_length);
            pair.split_at(key_length)
        });
        *self = pairs.filter(|(other, _)| *other != key).chain([(key, value)]).collect();
    }
}

impl<S: AsRef<str>> FromIterator<(S, S)> for Labels {
    fn from_iter<I: IntoIterator<Item = (S, S)>>(pairs: I) -> Self {
        let owned = Vec::from_iter(pairs);
        let mut pairs: Vec<_> =
            owned.iter().map(|(key, value)| [key.as_ref(), value.as_ref()]).collect();
        pairs.sort_unstable();
        Self {
            text: pairs.as_flattened().concat().into(),
            lengths: pairs.iter().map(|[key, value]| (key.len(), value.len())).collect(),
        }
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

    #[test]
    fn labels_are_equal_in_any_order_but_not_when_split_differently() {
        let labels = Labels::from_iter([("a", "bc"), ("d", "e")]);
        assert_eq!(labels, Labels::from_iter([("d", "e"), ("a", "bc")]));
        assert_ne!(labels, Labels::from_iter([("ab", "c"), ("d", "e")]));
    }
}
