//! Planning against nothing: the Service is being deleted, or is no longer of type LoadBalancer.
//! None of its settings need be valid for this, and no node need exist.

use openstack_client::{
    LoadBalancerId,
    load_balancer::{ApiVersion, LoadBalancerFields, ProvisioningStatus},
};

use super::{Planner, Stage, Wait, retagged};
use crate::service::{
    finding::{Finding, Reason},
    names::{Marks, SERVICE_PREFIX, describe_one_service},
    observed::{Slot, Tree},
    ownership::{Proof, Resolution, Role, Standing, allocated_for, made_its_load_balancer},
    record::Record,
    step::{Change, Step, Why},
};

impl Planner<'_> {
    pub(super) fn remove(&mut self, resolution: Resolution) {
        let mut forget_id = made_its_load_balancer(self.desired, self.observed);
        match resolution {
            Resolution::Undecided(root) => return self.wait_for(root),
            Resolution::Absent => {
                self.note_ownership();
                self.give_up_detached();
                self.give_up_reserved();
            }
            Resolution::Refused(finding) if finding.reason == Reason::NotOwned => {
                self.findings.extend(self.desired.claimed_id().map(left_alone));
            }
            Resolution::Refused(_) => {}
            Resolution::Found { standing, .. } if standing.proof == Proof::Invitation => {}
            Resolution::Found { standing, .. } if self.may_be_a_twins(&standing) => {
                self.report(left_alone(&standing.tree.root.id));
                self.give_up_detached();
            }
            Resolution::Found { standing, spares } => {
                if standing.role == Role::Owner {
                    forget_id = self.desired.claimed_id() == Some(&standing.tree.root.id);
                    if forget_id {
                        self.note_ownership();
                    }
                    self.give_up_detached();
                    self.give_up_reserved();
                }
                self.leave(&standing);
                spares
                    .iter()
                    .filter(|spare| spare.proof != Proof::Network)
                    .for_each(|spare| self.leave(spare));
                // The status may be all that ties an unmarked load balancer to the Service.
                let is_tied_otherwise = standing.proof != Proof::Network
                    || self.desired.claimed_id() == Some(&standing.tree.root.id);
                if is_tied_otherwise && self.steps.iter().any(|(_, step)| step.is_in_cloud()) {
                    self.unpublish_all();
                }
            }
        }
        // The listeners of a busy load balancer aren't known.
        if self.wait.is_none() {
            self.delete_unused_certificates();
        }
        if self.wait.is_none() && !self.findings.iter().any(|finding| finding.reason.is_problem()) {
            self.delete_groups(self.our_groups());
            self.push(Stage::Mark, Step::Finish { forget_id });
        }
    }

    /// Whether all that speaks for a load balancer is a name and a network, which a Service in
    /// another cluster can have too. With tags, one that we made ourselves would have our mark.
    fn may_be_a_twins(&self, standing: &Standing) -> bool {
        let (desired, root) = (self.desired, &standing.tree.root);
        let floating = self.observed.floating_ip_on(root).map(|ip| ip.address);
        standing.proof == Proof::Network
            && self.observed.version >= ApiVersion::TAGS
            && desired.claimed_id() != Some(&root.id)
            && !floating.or(root.vip_address).is_some_and(|address| desired.publishes(address))
    }

    /// A Service that lives on must lose the ID that upstream wrote, but keep one that a user
    /// chose. Once the load balancer is gone, only the record can tell the two apart.
    fn note_ownership(&mut self) {
        if let Some(id) = self.desired.claimed_id().filter(|_| !self.desired.service.meta.deleting)
            && self.desired.claim.record.as_ref().is_none_or(|record| record.id != *id)
        {
            self.record(Record::owner_of(id));
        }
    }

    fn leave(&mut self, standing: &Standing) {
        let (desired, tree, root) = (self.desired, standing.tree, &standing.tree.root);
        if root.provisioning_status.is_busy() {
            return self.wait_for(root);
        }
        let floating_ip = self.observed.floating_ip_on(root);
        if self.is_last_on(standing) {
            // The address goes first: afterwards, nothing might lead to it any more.
            if let Some(ip) = floating_ip
                && !self.give_up(Stage::Address, ip)
                && standing.role == Role::Guest
                && describe_one_service(&ip.description, &root.description)
            {
                // The owner has left, and would have disowned an address that it wanted kept.
                let keep = desired.keep_floating_ip;
                self.push(
                    Stage::Address,
                    if keep {
                        Step::DetachAddress { ip: ip.clone(), disown: true }
                    } else {
                        Step::ReleaseAddress(ip.clone())
                    },
                );
            }
            return self.delete_load_balancer(tree, Why::Unwanted);
        }

        let marks = desired.names.marks();
        let is_ours = |tag: &str| {
            standing.names(desired).any(|name| name == tag) || marks.iter().any(|mark| mark == tag)
        };
        let tags = retagged(&root.tags, [], is_ours);
        if tags.is_none() && standing.listeners(desired).next().is_none() {
            return;
        }
        if root.provisioning_status == ProvisioningStatus::Error {
            return self.report(Reason::LoadBalancerError.because(format!(
                "the shared load balancer {} is in ERROR, so this Service's listeners can't be removed; ask the cloud's operator to fail it over", root.id
            )));
        }
        if !self.is_settled(tree) {
            return self.wait = Some(Wait::Parts(root.id.clone()));
        }
        // A guest may have the owner's name in another cluster, and so fit the description too.
        if standing.role == Role::Owner
            && desired.keep_floating_ip
            && let Some(ip) = floating_ip.filter(|ip| allocated_for(desired, self.observed, ip))
        {
            self.push(Stage::Withdraw, Step::DisownAddress(ip.clone()));
        }
        standing
            .listeners(desired)
            .for_each(|listener| self.delete_listener(Stage::ClosePorts, standing, listener));
        self.delete_orphan_pools(standing);
        if tags.is_some() {
            self.push(
                Stage::Tidy,
                Step::Octavia(
                    root.id.clone(),
                    Change::Update(LoadBalancerFields { tags, ..LoadBalancerFields::default() }),
                ),
            );
        }
    }

    /// Whether the load balancer goes with this Service.
    fn is_last_on(&self, standing: &Standing) -> bool {
        let (desired, root) = (self.desired, &standing.tree.root);
        let marks = Marks(&root.tags);
        let foreign: Vec<_> = standing
            .tree
            .listeners
            .iter()
            .filter(|listener| !standing.owns(desired, listener))
            .collect();
        // A guest's listeners count even if its tag on the load balancer has been lost.
        let has_guests = standing.others(desired) > 0
            || foreign.iter().any(|listener| Marks(&listener.tags).services().next().is_some());
        if has_guests || standing.role == Role::Owner {
            return !has_guests;
        }
        // A guest deletes only what a Service of this cluster made and has left.
        let made_here = marks
            .is_of_cluster(self.observed.cluster.as_ref())
            .unwrap_or_else(|| desired.names.fits_any_service(&root.name));
        made_here
            && root.name.starts_with(SERVICE_PREFIX)
            && marks.owners().next().is_none()
            && foreign.is_empty()
    }

    pub(super) fn delete_load_balancer(&mut self, tree: &Tree, why: Why) {
        // The parts of a load balancer in ERROR can't be deleted one by one.
        let cascade = self.settings.cascade_delete
            || tree.root.provisioning_status == ProvisioningStatus::Error;
        let mut changes = Vec::new();
        if !cascade {
            if !self.is_settled(tree) {
                return self.wait = Some(Wait::Parts(tree.root.id.clone()));
            }
            for pool in &tree.pools {
                let listener = tree
                    .listeners
                    .iter()
                    .find(|listener| listener.default_pool_id.as_ref() == Some(&pool.pool.id));
                let slot = listener.map(Slot::of_listener);
                changes.extend(
                    pool.monitor
                        .iter()
                        .map(|monitor| Change::DeleteMonitor(monitor.id.clone(), slot)),
                );
                changes.push(Change::DeletePool(pool.pool.id.clone(), slot));
            }
            changes.extend(tree.listeners.iter().map(|listener| {
                Change::DeleteListener(listener.id.clone(), Slot::of_listener(listener))
            }));
        }
        changes.push(Change::Delete { cascade, why });
        changes
            .into_iter()
            .for_each(|change| self.push(Stage::Tidy, Step::Octavia(tree.root.id.clone(), change)));
    }
}

fn left_alone(id: &LoadBalancerId) -> Finding {
    Reason::LeftAlone.because(format!(
        "load balancer {id} is left as it is, because nothing proves that it is this Service's"
    ))
}
