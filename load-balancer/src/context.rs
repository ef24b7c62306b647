//! All that validating and planning may look at. Nothing in it changes while they do.

use std::collections::BTreeMap;

use openstack_client::network::{FloatingIp, SecurityGroup};

use crate::{
    feedback::Feedback,
    finding::{Effect, Finding, Reason},
    naming::{ADOPTED_TAG, OwnershipTags},
    observe::{Observed, ReferencedResources},
    ownership::{Ownership, Proof, Resolution, allocated_for, is_paired_with},
    record::HeldSetting,
    resources::{CloudResources, LoadBalancerTree},
    spec::{Intent, LoadBalancerSpec},
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub spec: &'a LoadBalancerSpec,
    pub cloud: &'a CloudResources,
    pub referenced: &'a ReferencedResources,
    pub feedback: &'a Feedback,
    /// Whether this is our first look at a load balancer that something else made.
    pub is_takeover: bool,
}

impl<'a> Context<'a> {
    pub fn new(spec: &'a LoadBalancerSpec, observed: &'a Observed, feedback: &'a Feedback) -> Self {
        let (cloud, referenced) = (&observed.resources, &observed.referenced);
        let is_takeover = spec.intent == Intent::Serve
            && matches!(&observed.resolution, Resolution::Found { ownership, .. } if is_takeover(spec, cloud, ownership));
        Self { spec, cloud, referenced, feedback, is_takeover }
    }

    pub fn manages_group(self) -> bool {
        self.spec.manages_group(self.cloud)
    }

    /// The Service's security groups. The first is kept, and any others are duplicates.
    pub fn our_groups(self) -> Vec<&'a SecurityGroup> {
        self.cloud.groups_named(&self.spec.names.group())
    }

    pub fn allocated(self, ip: &FloatingIp) -> bool {
        allocated_for(self.spec, self.cloud, ip)
    }

    /// The floating IP that clients know, if it is on no port.
    pub fn detached_address(self) -> Option<&'a FloatingIp> {
        let claim = &self.spec.claim;
        self.cloud.detached_ip_at(claim.address.filter(|address| claim.publishes(*address)))
    }

    /// Whether the parts can be changed. Those that stay pending are waited for only so long.
    pub fn is_settled(self, tree: &LoadBalancerTree) -> bool {
        tree.is_consistent() && (!tree.has_pending_parts() || self.feedback.parts_are_overdue)
    }

    /// The settings that have been held back since the takeover. Only an edit of a setting ends its
    /// hold, even if the current plan doesn't need it.
    pub fn recorded_holds(self) -> BTreeMap<HeldSetting, String> {
        let mut held =
            self.spec.claim.record.as_ref().map(|it| it.held.clone()).unwrap_or_default();
        held.retain(|setting, value| self.spec.raw_values.get(setting) == Some(value));
        held
    }

    /// Whether a setting is as it was when the load balancer was taken over.
    pub fn is_held(self, setting: HeldSetting) -> bool {
        self.is_takeover || self.recorded_holds().contains_key(&setting)
    }

    /// The finding to report in place of a step that would interrupt traffic, if it is held back.
    pub fn hold(self, setting: HeldSetting, step: std::fmt::Arguments) -> Option<Finding> {
        self.is_held(setting).then(|| {
            let message = format!(
                "{} disagreed with the load balancer when it was taken over; following it would {step}, so that waits until the setting is edited",
                setting.names()
            );
            Reason::HeldAtTakeover.because(message).with(Effect::Holds(setting))
        })
    }
}

fn is_takeover(spec: &LoadBalancerSpec, cloud: &CloudResources, ownership: &Ownership) -> bool {
    let load_balancer = ownership.load_balancer();
    let is_on_record = spec.claim.record.as_ref().is_some_and(|it| {
        it.id == load_balancer.id
            || it.replaced.as_ref() == Some(&load_balancer.id)
            || is_paired_with(cloud, load_balancer, &it.id)
    });
    !is_on_record
        && match ownership.proof {
            // `kubectl replace` strips the record, and the holds with it.
            Proof::Tag => OwnershipTags(&load_balancer.tags).has(ADOPTED_TAG),
            Proof::Joining => false,
            // An Octavia without tags can't mark a replacement that we made. So there it is a
            // takeover only if the Service has no record.
            _ => cloud.has_tags() || spec.claim.record.is_none(),
        }
}
