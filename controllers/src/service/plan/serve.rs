//! Brings an existing load balancer into line with its Service.

use openstack_client::load_balancer::{ApiVersion, LoadBalancer, ProvisioningStatus};

use super::{
    DefaultMonitor, Planner, Stage, Wait, exposure::Exposure, families::vip_in, shape::Capabilities,
};
use crate::cluster::IpFamily;
use crate::service::{
    annotations::{ID, RECREATE_ON_ERROR},
    finding::Reason,
    names::{ADOPTED_TAG, Marks},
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
        let can = Capabilities::new(self.observed.version, &root.provider);
        match root.provisioning_status {
            ProvisioningStatus::Active | ProvisioningStatus::Error
                if self.lacks_first_vip(standing) =>
            {
                let change = Change::Delete { cascade: true, why: Why::LacksVip };
                return self.push(Stage::Tidy, Step::Octavia(root.id.clone(), change));
            }
            ProvisioningStatus::Active if tree.is_consistent() => {}
            ProvisioningStatus::Error => return self.failed(standing, exposure),
            status => {
                if can.is_ovn {
                    self.narrow_group(root);
                }
                self.amend_record(root);
                return match status {
                    ProvisioningStatus::Active => self.wait = Some(Wait::Parts(root.id.clone())),
                    _ => self.wait_for(root),
                };
            }
        }

        let is_settled = self.is_settled(tree);
        let stacks = self.stacks(root);
        let shape = self.shape(can, &stacks, &standing.pools(desired));
        let is_internal = exposure == Exposure::Vip && desired.internal == Ok(true);
        let metrics = self.metrics_request(&shape, standing.role, is_internal);
        if standing.proof == Proof::Invitation && !self.may_join(standing, can) {
            return;
        }

        // A refused guest still tells its owner that it has no use for the public address.
        let internal = exposure.is_internal().or((desired.internal == Ok(true)).then_some(true));
        self.marks(standing, can, internal);
        self.group(root, &shape, &standing.members(desired));
        self.store_certificates(!can.is_ovn);
        self.listeners(standing, &shape);
        self.metrics(standing, &metrics);
        self.close_or_reopen(standing, &shape);
        self.delete_unused_certificates();
        let requested = self.address(standing, exposure);
        self.review_reservation(root, exposure);
        self.delete_spares(spares);
        self.report_unsupported(can);
        self.report_dropped_vip(tree, can);
        self.report_immutable(standing, can);
        self.report_private_ipv6(&stacks, &shape, standing.listeners(desired));
        if !is_settled {
            self.wait = Some(Wait::Parts(root.id.clone()));
        }

        self.record(Record {
            owner: standing.role == Role::Owner,
            requested,
            second_vip: self.second_vip(root).address(),
            monitor_failed: self.default_monitor == Some(DefaultMonitor::Failed),
            ..self.with_settings(Record::owner_of(&root.id), root)
        });
        if desired.claim.adopt && standing.proof == Proof::Mark {
            self.push(Stage::Record, Step::EndTransfer);
        }
    }

    /// The record with what must outlast a change of cloud.conf or of the load balancer.
    fn with_settings(&self, record: Record, root: &LoadBalancer) -> Record {
        Record {
            held: self.held.clone(),
            reserved: self.reserved,
            internal: self.internal_on_record(root),
            default_certificate: self.desired.default_certificate.clone(),
            ..record
        }
    }

    /// Keeps a record that there is up to date while the load balancer can't be changed.
    fn amend_record(&mut self, root: &LoadBalancer) {
        let Some(old) = self.desired.claim.record.as_ref().filter(|it| it.id == root.id) else {
            return;
        };
        let record = self.with_settings(old.clone(), root);
        if record != *old {
            self.push(Stage::Record, Step::Record { record, claim: false });
        }
    }

    /// The OVN provider of 2023.1 and 2023.2 takes a second VIP and gives it no address. If that is
    /// the Service's first family, a load balancer that nobody uses yet is made again with only it.
    fn lacks_first_vip(&self, standing: &Standing) -> bool {
        let (desired, root) = (self.desired, &standing.tree.root);
        root.additional_vips.iter().any(|vip| vip.ip_address.is_none())
            && vip_in(root, desired.family).is_none()
            && (standing.role, standing.proof) == (Role::Owner, Proof::Mark)
            && !is_in_use(desired, self.observed, root)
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
        // Neutron's part goes on, since it may still carry traffic.
        if has_served && standing.proof != Proof::Invitation {
            let can = Capabilities::new(self.observed.version, &root.provider);
            let stacks = self.stacks(root);
            let shape = self.shape(can, &stacks, &standing.pools(desired));
            if can.is_ovn {
                self.narrow_group(root);
            }
            self.close_by_detaching(standing, &shape, exposure);
            self.amend_record(root);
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
                // At the end of a move, the annotation is about to lose the old address.
                if ip.address == asked {
                    self.give_up_previous(Stage::Address, Some(asked));
                }
            }
            self.note_address(root);
        }
        let recorded = desired.claim.record.clone().filter(|record| record.id == root.id);
        let record =
            self.with_settings(recorded.unwrap_or_else(|| Record::owner_of(&root.id)), root);
        self.record(Record { owner: true, second_vip: self.second_vip(root).address(), ..record });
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
        let shape = self.shape(can, &stacks, &standing.pools(desired));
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
