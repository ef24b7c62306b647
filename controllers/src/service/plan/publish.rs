//! What the Service's status shows.

use std::net::IpAddr;

use openstack_client::load_balancer::{LoadBalancer, Protocol};

use super::{Planner, Stage};
use crate::service::{
    ingress::{Ingress, SecondVip, Style, is_shown, replaced},
    ownership::Standing,
    step::Step,
};

impl Planner<'_> {
    /// Makes sure that the Service names the floating IP of a load balancer that is about to go.
    pub(super) fn note_address(&mut self, root: &LoadBalancer) {
        if let Some(ip) = self
            .observed
            .floating_ip_on(root)
            .filter(|ip| self.desired.claim.address != Some(ip.address))
        {
            self.push(
                Stage::Address,
                Step::Publish {
                    address: Some(ip.address),
                    ingress: Ingress { style: Style::Vip, second: self.second_vip(root) },
                },
            );
        }
    }

    /// Goes before the step that lets `old` go, after which it may be anybody's.
    pub(super) fn unpublish(&mut self, stage: Stage, old: IpAddr, new: Option<IpAddr>) {
        let shown = &self.desired.service.ingress;
        let remaining = replaced(shown, old, new);
        if remaining != *shown {
            self.push(stage, Step::Unpublish(remaining));
        }
    }

    /// Empties the status of a Service whose addresses are about to go.
    pub(super) fn unpublish_all(&mut self) {
        let is_planned = self.steps.iter().any(|(stage, _)| *stage == Stage::Close);
        if !self.desired.service.ingress.is_empty() && !is_planned {
            self.steps.retain(|(_, step)| !matches!(step, Step::Unpublish(_)));
            self.push(Stage::Close, Step::Unpublish(Vec::new()));
        }
    }

    pub(super) fn publish(&mut self, standing: &Standing, address: Option<IpAddr>) {
        let desired = self.desired;
        // Judged by the pools as they are: steps that change them come before this one.
        let mut pools =
            standing.listeners(desired).filter_map(|listener| standing.tree.pool_of(listener));
        let proxied =
            pools.any(|tree| matches!(tree.pool.protocol, Protocol::Proxy | Protocol::ProxyV2));
        let published_name =
            || desired.service.ingress.first().and_then(|ingress| ingress.hostname.clone());
        let hostname = desired
            .hostname
            .clone()
            .map_or_else(|_| published_name(), |name| name.map(|name| name.0));
        let style = match hostname {
            Some(name) => Style::Hostname(name),
            None if proxied && desired.ingress_hostname => {
                Style::Suffixed(self.settings.ingress_hostname_suffix.clone())
            }
            None if proxied || !desired.secrets().is_empty() => Style::Proxy,
            None => Style::Vip,
        };
        let second = if self.is_ipv6_closed {
            SecondVip::None
        } else {
            self.second_vip(&standing.tree.root)
        };
        let ingress = Ingress { style, second };
        let is_published = address.is_some_and(|address| {
            desired.claim.address == Some(address)
                && is_shown(&ingress.entries(address), &desired.service.ingress)
        });
        // Once the takeover is on record, an address other than the Service's counts as drift.
        let was_swapped = self.taking_over
            && address.is_some_and(|new| desired.claim.address.is_some_and(|old| old != new))
            && self.observed.floating_ip_on(&standing.tree.root).map(|ip| ip.address) == address;
        if !is_published {
            self.push(
                if was_swapped { Stage::Record } else { Stage::Address },
                Step::Publish { address, ingress },
            );
        }
    }
}
