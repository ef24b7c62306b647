//! What a Node says about which server it is, and the choice among servers that could be it.

use openstack_client::{Error, ServerId, compute::Server};

use crate::cluster::{Node, NotAServer, ProviderId, UNINITIALIZED_TAINT};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum NodeIdentity {
    /// From the provider ID.
    Server(ServerId),
    NameAndUuid(NameAndUuid),
    /// A server ID from the provider ID or the system UUID, for a node whose region is unknown.
    Guess(ServerId),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct NameAndUuid {
    pub name: String,
    /// Nova gives a virtual machine its server's ID as its SMBIOS UUID.
    pub system_uuid: Option<ServerId>,
    /// Only a node that awaits initialization has declared itself to be in this cloud. Any other
    /// may be a machine elsewhere, whose name happens to be close to a server's.
    pub awaits_initialization: bool,
}

/// A node whose provider ID is not for this controller to look up.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotOurs {
    #[error("the node belongs to another provider")]
    Foreign,
    #[error("the node is looked up in another region")]
    OtherPartition,
    #[error("the provider ID is in region {0:?}, which is not in [Global] region or regions")]
    OtherRegion(String),
    #[error(
        "the provider ID {0:?} is not openstack:///<server ID>; \
         correct the kubelet's --provider-id and register the node again"
    )]
    Malformed(String),
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Unmatched {
    /// Nova's own answer to a request for this one server.
    #[error("Nova has no server {0} in this project; check the provider ID and the credential")]
    Missing(ServerId),
    #[error(
        "no server in this project has the name {0:?} or the node's system UUID; \
         name the node after its server, or give the kubelet --provider-id"
    )]
    NoSuchName(String),
    #[error(
        "{count} servers match the name {name:?}, and none has the node's system UUID; \
         rename all but one, or give the kubelet --provider-id"
    )]
    Ambiguous { name: String, count: usize },
    /// This region doesn't have the server of a node whose region is unknown. That proves nothing.
    #[error("the server seems to be in another region")]
    NotHere,
    #[error(transparent)]
    Cloud(#[from] Error),
}

impl NodeIdentity {
    pub fn of(node: &Node, our_region: Option<&str>) -> Result<Self, NotOurs> {
        let Some(text) = &node.provider_id else {
            return Ok(Self::NameAndUuid(NameAndUuid {
                name: node.name().to_owned(),
                system_uuid: node.firmware_server(),
                awaits_initialization: node.has_taint(UNINITIALIZED_TAINT),
            }));
        };
        match text.parse() {
            Ok(ProviderId { region: Some(region), .. }) if Some(&*region) != our_region => {
                Err(NotOurs::OtherRegion(region))
            }
            Ok(ProviderId { server, .. }) => Ok(Self::Server(server)),
            Err(NotAServer::Foreign) => Err(NotOurs::Foreign),
            Err(NotAServer::Malformed) => Err(NotOurs::Malformed(text.clone())),
        }
    }

    /// The ID that the node's server has, or probably has.
    pub fn server(&self) -> Option<&ServerId> {
        match self {
            Self::Server(id) | Self::Guess(id) => Some(id),
            Self::NameAndUuid(name_and_uuid) => name_and_uuid.system_uuid.as_ref(),
        }
    }

    /// Whether a server that was found for this identity is still the server of `node`.
    pub fn still_fits(&self, node: &Node, server: &ServerId) -> bool {
        match (self, node.server_id()) {
            (Self::Server(id), linked) => linked.as_ref() == Some(id),
            (Self::NameAndUuid(_) | Self::Guess(_), Some(linked)) => linked == *server,
            (Self::NameAndUuid(_) | Self::Guess(_), None) => node.provider_id.is_none(),
        }
    }
}

/// A name up to its first dot.
pub(super) fn short(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

impl NameAndUuid {
    /// The one server that has exactly the node's name.
    pub fn same_name<'a>(&self, servers: &[&'a Server]) -> Result<&'a Server, Unmatched> {
        self.only(servers.iter().copied().filter(|server| server.name == self.name))
    }

    /// The server of the same name, or else the one server whose name differs only by case or by a
    /// domain that one of the two lacks. Such a guess never takes a server that `is_another_nodes`.
    pub fn choose<'a>(
        &self,
        servers: &[&'a Server],
        is_another_nodes: impl Fn(&Server) -> bool,
    ) -> Result<&'a Server, Unmatched> {
        match self.same_name(servers) {
            Err(Unmatched::NoSuchName(_)) if self.awaits_initialization => {
                let close = |server: &&Server| {
                    let (ours, theirs) = (self.name.as_str(), server.name.as_str());
                    [(ours, theirs), (short(ours), theirs), (ours, short(theirs))]
                        .iter()
                        .any(|(a, b)| a.eq_ignore_ascii_case(b))
                };
                self.only(servers.iter().copied().filter(close).filter(|s| !is_another_nodes(s)))
            }
            outcome => outcome,
        }
    }

    fn only<'a>(&self, servers: impl Iterator<Item = &'a Server>) -> Result<&'a Server, Unmatched> {
        match servers.collect::<Vec<_>>()[..] {
            [] => Err(Unmatched::NoSuchName(self.name.clone())),
            [server] => Ok(server),
            ref several => {
                Err(Unmatched::Ambiguous { name: self.name.clone(), count: several.len() })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{node, parse};

    fn choose(node: &str, names: &[&str], awaits_initialization: bool) -> Option<String> {
        let servers: Vec<Server> =
            names.iter().map(|name| parse(json!({"id": "a", "name": name}))).collect();
        let name_and_uuid =
            NameAndUuid { name: node.into(), system_uuid: None, awaits_initialization };
        let chosen =
            name_and_uuid.choose(&Vec::from_iter(&servers), |server| server.name == "taken");
        chosen.ok().map(|server| server.name.clone())
    }

    #[test]
    fn a_name_matches_exactly_or_by_an_unambiguous_short_name() {
        for (node, servers, expected) in [
            ("node-1", &["node-10", "node-1"][..], Some("node-1")),
            ("a.b", &["axb", "a", "a.b"], Some("a.b")),
            ("worker.novalocal", &["worker", "worker-2"], Some("worker")),
            ("worker", &["worker.example.org"], Some("worker.example.org")),
            ("worker", &["Worker"], Some("Worker")),
            ("worker", &["worker", "worker"], None),
            ("worker", &["worker.a", "worker.b"], None),
            ("worker.a", &["worker.b"], None),
            ("taken.novalocal", &["taken"], None),
            ("taken", &["taken"], Some("taken")),
        ] {
            assert_eq!(choose(node, servers, true).as_deref(), expected, "{node} in {servers:?}");
        }
    }

    #[test]
    fn a_node_that_never_asked_for_initialization_needs_the_exact_name() {
        assert_eq!(choose("worker.example.org", &["worker"], false), None);
    }

    #[test]
    fn another_regions_server_is_not_looked_up() {
        let node = Node { provider_id: Some("openstack://two/a".into()), ..node("n") };
        assert_eq!(
            NodeIdentity::of(&node, Some("two")),
            Ok(NodeIdentity::Server("a".parse().unwrap()))
        );
        for region in [Some("one"), None] {
            assert_eq!(NodeIdentity::of(&node, region), Err(NotOurs::OtherRegion("two".into())));
        }
    }
}
