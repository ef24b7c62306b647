//! `--controllers`.

use std::str::FromStr;

use super::ControllerFlags;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Controller {
    Node,
    Lifecycle,
    Service,
    Route,
}

/// One entry of the list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    All,
    On(Controller),
    Off(Controller),
}

impl ControllerFlags {
    /// The first entry that names a controller decides, and `*` covers the rest.
    pub fn enables(&self, controller: Controller) -> bool {
        let named = self.selection.iter().find_map(|entry| match *entry {
            Selection::On(named) if named == controller => Some(true),
            Selection::Off(named) if named == controller => Some(false),
            _ => None,
        });
        named.unwrap_or_else(|| self.selection.contains(&Selection::All))
    }
}

impl FromStr for Selection {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        match text.strip_prefix('-') {
            Some(name) => name.parse().map(Self::Off),
            None if text == "*" => Ok(Self::All),
            None => text.parse().map(Self::On),
        }
    }
}

impl FromStr for Controller {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "cloud-node" | "cloud-node-controller" => Ok(Self::Node),
            "cloud-node-lifecycle" | "cloud-node-lifecycle-controller" => Ok(Self::Lifecycle),
            "service" | "service-lb-controller" => Ok(Self::Service),
            "route" | "node-route-controller" => Ok(Self::Route),
            _ => Err("the controllers are cloud-node, cloud-node-lifecycle, service and route"),
        }
    }
}
