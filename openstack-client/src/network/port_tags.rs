//! A port's tags. Each is written by itself, so other people's tags are never at risk.

use super::api::Neutron;
use crate::{PortId, Result};

impl Neutron {
    pub async fn has_port_tags(&self) -> Result<bool> {
        self.has_extension("standard-attr-tag").await
    }

    pub async fn tag_port(&self, port: &PortId, tag: &str) -> Result<()> {
        self.api.put("port_tag_add", &["ports", port.as_str(), "tags", tag]).send().await
    }

    pub async fn untag_port(&self, port: &PortId, tag: &str) -> Result<()> {
        self.api.delete("port_tag_delete", &["ports", port.as_str(), "tags", tag]).remove().await
    }
}
