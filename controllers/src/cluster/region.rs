//! Which region a Node says that it is in.

use super::{Node, ProviderId};

pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// The region in which the server of the node's provider ID was seen.
pub const REGION_ANNOTATION: &str = "node.openstack.org/region";
/// The project in which the node's server was last seen.
pub const PROJECT_ANNOTATION: &str = "node.openstack.org/project-id";

impl Node {
    /// Whether `region` is its proven region or, if it has none, the one that its label names.
    pub fn is_in(&self, region: &str) -> bool {
        match self.proven_region() {
            Some(proven) => proven == region,
            None => self.labels.get(REGION_LABEL) == Some(&label_value(region)),
        }
    }

    /// Whether it names a region, and not `region`.
    pub fn is_outside(&self, region: &str) -> bool {
        let names_one = self.proven_region().is_some() || self.labels.get(REGION_LABEL).is_some();
        names_one && !self.is_in(region)
    }

    /// The one that its provider ID names, or else the one in which its server was seen.
    pub(crate) fn proven_region(&self) -> Option<String> {
        let recorded = || self.meta.annotation(REGION_ANNOTATION).map(str::to_owned);
        self.provider_region().or_else(recorded)
    }

    pub(crate) fn provider_region(&self) -> Option<String> {
        self.provider_id.as_ref()?.parse::<ProviderId>().ok()?.region
    }
}

/// `text` as a label's value. Cinder's CSI driver spells zones the same way, and must agree.
pub(crate) fn label_value(text: &str) -> String {
    const MAX_LENGTH: usize = 63;
    const PUNCTUATION: [char; 3] = ['-', '_', '.'];
    let allowed = |c: char| c.is_ascii_alphanumeric() || PUNCTUATION.contains(&c);
    let parts: Vec<_> = text.split(|c| !allowed(c)).filter(|part| !part.is_empty()).collect();
    let cut: String = parts.join("-").trim_matches(PUNCTUATION).chars().take(MAX_LENGTH).collect();
    cut.trim_end_matches(PUNCTUATION).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::node;

    #[test]
    fn the_provider_id_outranks_the_label() {
        for (id, label, inside, outside) in [
            ("openstack:///a", None, false, false),
            ("openstack:///a", Some("Region-1"), true, false),
            ("openstack:///a", Some("two"), false, true),
            ("openstack://Region 1/a", Some("two"), true, false),
            ("openstack://two/a", Some("Region-1"), false, true),
        ] {
            let mut node = Node { provider_id: Some(id.into()), ..node("n") };
            label.into_iter().for_each(|label| node.labels.set(REGION_LABEL, label));
            assert_eq!((node.is_in("Region 1"), node.is_outside("Region 1")), (inside, outside));
        }
    }

    #[test]
    fn any_text_becomes_a_valid_value() {
        let long = "a".repeat(62);
        for (text, expected) in [
            ("nova", "nova"),
            ("Zone A", "Zone-A"),
            ("a :/ b", "a-b"),
            ("a- b", "a--b"),
            ("_(zürich 1).", "z-rich-1"),
            ("北京", ""),
            (&format!("{long}bc"), &format!("{long}b")),
            (&format!("{long} c"), &long),
        ] {
            assert_eq!(label_value(text), expected);
        }
    }
}
