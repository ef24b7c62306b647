//! The name and tags that say whose a load balancer is.

use openstack_client::load_balancer::LoadBalancerFields;

use super::{Planner, Stage, retagged, shape::Capabilities};
use crate::service::{
    names::{ADOPTED_TAG, Marks, cluster_tag},
    ownership::{Proof, Role, Standing},
    step::{Change, Step},
};

impl Planner<'_> {
    /// `internal` is None while the Service's exposure is unsettled.
    pub(super) fn marks(&mut self, standing: &Standing, can: Capabilities, internal: Option<bool>) {
        let (names, root) = (&self.desired.names, &standing.tree.root);
        let present = Marks(&root.tags);
        let mut add = vec![names.service.clone()];
        let mut remove: Vec<String> = standing.former_name.into_iter().map(str::to_owned).collect();
        let is_adoption = matches!(standing.proof, Proof::Name | Proof::Member | Proof::Network);
        match standing.role {
            Role::Owner => {
                add.push(names.owner_tag());
                remove.extend(present.owners().map(str::to_owned));
                add.extend(self.observed.cluster.as_ref().map(cluster_tag));
                if self.observed.cluster.is_some() || standing.proof == Proof::Transfer {
                    remove.extend(present.clusters().map(str::to_owned));
                }
                add.extend(self.desired.tags.iter().cloned());
            }
            Role::Guest => {
                add.push(
                    names
                        .guest_tag(internal.unwrap_or_else(|| present.has(&names.guest_tag(true)))),
                );
                remove.extend(names.marks());
            }
        }
        add.extend(self.desired.keep_floating_ip.then(|| names.keep_tag()));
        remove.push(names.keep_tag());
        if is_adoption {
            add.push(ADOPTED_TAG.to_owned());
        }
        let is_renamed = standing.role == Role::Owner && standing.former_name.is_some();
        let mut fields = LoadBalancerFields {
            name: is_renamed.then(|| names.service.clone()),
            description: is_renamed.then(|| names.description()),
            tags: retagged(&root.tags, &add, |tag| remove.iter().any(|removed| removed == tag))
                .filter(|_| can.tags()),
        };
        let (stage, change): (_, fn(_) -> _) = match standing.proof {
            Proof::Invitation | Proof::Transfer => {
                // The old name is what finds the listeners that still carry it, so it goes last.
                if standing.former_name.is_some() {
                    add.retain(|tag| *tag != names.service);
                    let stale = |tag: &str| {
                        Some(tag) != standing.former_name
                            && remove.iter().any(|removed| removed == tag)
                    };
                    fields = LoadBalancerFields {
                        tags: retagged(&root.tags, &add, stale),
                        ..LoadBalancerFields::default()
                    };
                }
                (Stage::Claim, Change::Update)
            }
            _ if is_adoption && can.tags() => (Stage::Mark, Change::Adopt),
            _ => (Stage::Mark, Change::Update),
        };
        if fields != LoadBalancerFields::default() {
            self.push(stage, Step::Octavia(root.id.clone(), change(fields)));
        }
    }
}
