//! Brings an existing load balancer into line with its Service.

use openstack_client::load_balancer::{
    ApiVersion, LoadBalancer, LoadBalancerFields, ProvisioningStatus,
};

use super::{
    Planner, Stage, Wait, address::Exposure, families::vip_in, retagged, shape::Capabilities,
};
use crate::cluster::IpFamily;
use crate::service::{
    annotations::{ID, RECREATE_ON_ERROR},
    finding::Reason,
    names::{ADOPTED_TAG, Marks, cluster_tag},
    ownership::{Proof, Role, Standing, is_in_use, made_its_load_balancer},
    record::Record,
    step::{Change, Step, Why},
};

impl Planner<'_> {
    pub(super) fn serve(&mut self, standing: &Standing, spares: &[Standing]) {
        let (desired, tree, root) = (self.desired, standing.tree, &standing.tree.root);
        let is_recorded = desired.claim.record.as_ref().is_some_and(|record| record.id == root.id);
        self.taking_over = !is_recorded
            && match standing.proof {
                // `kubectl replace` strips the record, and the holds with it.
                Proof::Mark => Marks(&root.tags).has(ADOPTED_TAG),
                Proof::Invitation => false,
                // Without tags, our own replacement has no mark either.
                _ => self.observed.version >= ApiVersion::TAGS || desired.claim.record.is_none(),
            };

        // This much needs no Octavia, and must not wait for it.
        let exposure = self.exposure(standing);
        match root.provisioning_status {
            ProvisioningStatus::Active if tree.is_settled() => {}
            ProvisioningStatus::Active => return self.wait = Some(Wait::Parts(root.id.clone())),
            ProvisioningStatus::Error => return self.failed(standing, exposure),
            _ => return self.wait_for(root),
        }

        let can = Capabilities::new(self.observed.version, &root.provider);
        let stacks = self.stacks(root);
        let shape = self.shape(can, &stacks, &standing.members(desired));
        let is_internal = exposure == Exposure::Vip && desired.internal == Ok(true);
        let metrics = self.metrics_request(&shape, standing.role, is_internal);
        if standing.proof == Proof::Invitation && !self.may_join(standing, can) {
            return;
        }

        // A refused guest still tells its owner that it has no use for the public address.
        let internal = exposure.is_internal().or(self.is_plainly_internal().then_some(true));
        self.marks(standing, can, internal);
        self.group(&shape);
        self.store_certificates(!can.is_ovn);
        self.listeners(standing, &shape);
        self.metrics(standing, &metrics);
        self.delete_unused_certificates();
        let requested = self.address(standing, exposure);
        self.delete_spares(spares);
        self.report_unsupported(can);
        self.report_immutable(standing, can);

        let held = std::mem::take(&mut self.held);
        self.record(Record {
            owner: standing.role == Role::Owner,
            held,
            requested,
            second_vip: self.second_vip(root).address(),
            ..Record::owner_of(&root.id)
        });
        if desired.claim.adopt && standing.proof == Proof::Mark {
            self.push(Stage::Record, Step::EndTransfer);
        }
    }

    pub(super) fn record(&mut self, record: Record) {
        let record = Record { certificates: self.has_certificates(), ..record };
        let claim = &self.desired.claim;
        let is_edited = match &claim.id {
            Ok(Some(id)) if *id != record.id => {
                let exists =
                    self.observed.load_balancers.iter().any(|tree| {
                        tree.root.id == *id && !tree.root.provisioning_status.is_going()
                    });
                let is_new = claim.record.as_ref().is_none_or(|old| old.id != record.id);
                (exists || !is_new).then_some(id)
            }
            _ => None,
        };
        if let Some(id) = is_edited {
            self.report(Reason::SettingImmutable.because(format!(
                "annotation {} names {id}, but the Service already uses load balancer {}; it can move only by being recreated",
                ID.key, record.id
            )));
        }
        let write_id = is_edited.is_none()
            && claim.id.as_ref().is_ok_and(|id| id.as_ref() != Some(&record.id));
        if write_id || claim.record.as_ref() != Some(&record) {
            self.push(Stage::Record, Step::Record { record, claim: write_id });
        }
    }

    fn failed(&mut self, standing: &Standing, exposure: Exposure) {
        let (desired, root) = (self.desired, &standing.tree.root);
        let id = &root.id;
        // The ID goes on the Service when the load balancer is first ACTIVE.
        let has_served = match desired.claimed_id() {
            Some(claimed) if claimed == id => true,
            // A replacement has the published VIP from the start.
            Some(_) if made_its_load_balancer(desired, self.observed) => {
                self.observed.floating_ip_on(root).is_some()
            }
            Some(_) => is_in_use(desired, self.observed, root),
            None => !desired.service.ingress.is_empty() || is_in_use(desired, self.observed, root),
        };
        let is_alone = standing.role == Role::Owner && standing.others(desired) == 0;
        if is_alone
            && (!has_served || desired.recreate_on_error)
            && standing.proof != Proof::Network
            && self.may_replace(standing)
        {
            if has_served {
                self.note_for_replacement(root, exposure);
            }
            return self.push(
                Stage::Tidy,
                Step::Octavia(id.clone(), Change::Delete { cascade: true, why: Why::Failed }),
            );
        }
        let remedy = if is_alone {
            format!(
                ", or set {}: \"true\" to replace it and keep the address",
                RECREATE_ON_ERROR.key
            )
        } else {
            "; it is shared, so it is never replaced".to_owned()
        };
        self.report(Reason::LoadBalancerError.because(format!(
            "load balancer {id} is in ERROR and can't be changed; ask the cloud's operator to fail it over{remedy}"
        )));
    }

    /// Puts on the Service what lets the next pass make another, with the same address.
    fn note_for_replacement(&mut self, root: &LoadBalancer, exposure: Exposure) {
        let desired = self.desired;
        if exposure != Exposure::Vip {
            // The replacement won't be a takeover, so this is the last chance to record a hold.
            let present = self.observed.floating_ip_on(root).or(self.detached_address());
            if let (Some(ip), Ok(Some(asked))) = (present, desired.address_in(IpFamily::V4)) {
                self.is_move_held(ip.address, asked);
            }
            self.note_address(root);
        }
        let recorded = desired.claim.record.clone().filter(|record| record.id == root.id);
        self.record(Record {
            owner: true,
            held: self.held.clone(),
            second_vip: self.second_vip(root).address(),
            ..recorded.unwrap_or_else(|| Record::owner_of(&root.id))
        });
    }

    /// One in ERROR may still carry traffic, so it goes only if another could be made.
    fn may_replace(&mut self, standing: &Standing) -> bool {
        let (desired, root) = (self.desired, &standing.tree.root);
        let observed = self.observed;
        let provider = match &observed.site {
            Some(Ok(site)) => {
                for subnet in [&site.subnet].into_iter().chain(&site.second_subnet) {
                    self.asked_vip(subnet);
                }
                self.provider(site).1
            }
            Some(Err(problem)) => {
                self.refuse(problem.clone());
                None
            }
            None => None,
        };
        let can = Capabilities::new(observed.version, provider.unwrap_or(&root.provider));
        let stacks = self.stacks(root);
        let shape = self.shape(can, &stacks, &standing.members(desired));
        let _ = self.metrics_request(&shape, standing.role, desired.internal == Ok(true));
        self.may_open() && !shape.backends.nodes.is_empty()
    }

    fn may_join(&mut self, standing: &Standing, can: Capabilities) -> bool {
        let (root, most) = (&standing.tree.root, self.settings.max_shared);
        let id = &root.id;
        let refusal = if !can.tags() {
            Some(format!(
                "sharing load balancer {id} needs tags, which came with Octavia's API 2.5"
            ))
        } else if standing.others(self.desired) >= most {
            Some(format!(
                "load balancer {id} is full: max-shared-lb in cloud.conf allows {most} Services"
            ))
        } else if vip_in(root, self.desired.family).is_none() {
            Some(format!("load balancer {id} has no {} address", self.desired.family))
        } else {
            None
        };
        let refusal = refusal.map(|message| Reason::SharingRefused.because(message));
        if let Some(problem) = refusal.or_else(|| self.port_conflict(standing)) {
            self.refuse(problem);
        }
        self.may_open()
    }

    /// `internal` is None while the Service's exposure is unsettled.
    fn marks(&mut self, standing: &Standing, can: Capabilities, internal: Option<bool>) {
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

    pub(super) fn delete_spares(&mut self, spares: &[Standing]) {
        for spare in spares {
            let root = &spare.tree.root;
            let is_proven =
                spare.role == Role::Owner && matches!(spare.proof, Proof::Mark | Proof::Member);
            if !is_proven || is_in_use(self.desired, self.observed, root) {
                self.report(Reason::Duplicate.because(format!(
                    "load balancer {} also seems to be this Service's, but may be in use; delete it by hand if it isn't", root.id
                )));
            } else if root.provisioning_status.is_busy() {
                self.wait_for(root);
            } else {
                self.delete_load_balancer(spare.tree, Why::Spare);
            }
        }
    }
}
