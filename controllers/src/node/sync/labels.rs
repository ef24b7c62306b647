//! The labels that describe a node's server.

use super::observe::Machine;
use crate::node::REGION_LABEL;

const INSTANCE_TYPE: [&str; 2] =
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"];
const ZONE: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
const REGION: [&str; 2] = [REGION_LABEL, "failure-domain.beta.kubernetes.io/region"];
const HOST: &str = "topology.openstack.org/host-id";
const MAX_LENGTH: usize = 63;

type Label = (&'static str, String);

/// Set once: volumes and pods are placed by them.
pub(super) fn initial(machine: &Machine, region: Option<&str>) -> Vec<Label> {
    let server = &machine.server;
    let name = machine.flavor_name.as_deref().filter(|name| label_value(name) == *name);
    let flavor = name.or(server.flavor.id.as_deref()).or(machine.flavor_name.as_deref());
    [(INSTANCE_TYPE, flavor), (ZONE, Some(&*server.zone)), (REGION, region)]
        .into_iter()
        .flat_map(|(keys, text)| keys.map(|key| label(key, text?)))
        .flatten()
        .collect()
}

/// Follows the server when it migrates.
pub(super) fn host(machine: &Machine) -> Option<Label> {
    label(HOST, &machine.server.host_id)
}

fn label(key: &'static str, text: &str) -> Option<Label> {
    Some((key, label_value(text))).filter(|(_, value)| !value.is_empty())
}

/// `text` as a label's value. Cinder's CSI driver spells zones the same way, and must agree.
pub(in crate::node) fn label_value(text: &str) -> String {
    const PUNCTUATION: [char; 3] = ['-', '_', '.'];
    let allowed = |c: char| c.is_ascii_alphanumeric() || PUNCTUATION.contains(&c);
    let parts: Vec<_> = text.split(|c| !allowed(c)).filter(|part| !part.is_empty()).collect();
    let cut: String = parts.join("-").trim_matches(PUNCTUATION).chars().take(MAX_LENGTH).collect();
    cut.trim_end_matches(PUNCTUATION).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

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
