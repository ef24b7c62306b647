//! The load balancer of a pair that has no clients. It follows the spec like the current one.

use super::super::{
    certificates,
    changes::{Changes, Wait},
    closing, listeners, metrics,
    update_context::UpdateContext,
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::Finding,
    ownership::Ownership,
    validate::{ClientAccess, ResolvedSpec, ValidationTarget, validate, vips_of},
};

pub struct Standby<'a> {
    pub(super) ownership: &'a Ownership,
    pub(super) wanted: ResolvedSpec<'a>,
    /// What validating has found.
    pub(super) findings: Vec<Finding>,
    access: ClientAccess,
}

impl<'a> Standby<'a> {
    pub(super) fn new(cx: Context<'a>, ownership: &'a Ownership, is_replacement: bool) -> Self {
        let it = ownership.load_balancer();
        let can = Capabilities::new(cx.cloud.version, &it.provider);
        let (vips, _) = vips_of(&cx.spec.address, it);
        let target = ValidationTarget {
            can,
            vips: &vips,
            ownership: Some(ownership),
            is_internal: false,
            is_replacement,
        };
        let (wanted, findings) = validate(cx, &target);
        Self { ownership, wanted, access: ClientAccess::new(cx.spec, &findings), findings }
    }

    pub fn update(&'a self, cx: Context<'a>) -> UpdateContext<'a> {
        UpdateContext { cx, ownership: self.ownership, wanted: &self.wanted, access: &self.access }
    }

    pub fn is_busy(&self) -> bool {
        self.ownership.load_balancer().provisioning_status.is_busy()
    }

    /// The steps on its parts. The security group is planned with the current load balancer.
    pub(super) fn changes(&self, cx: Context) -> Changes {
        let (tree, it) = (&self.ownership.tree, self.ownership.load_balancer());
        if self.is_busy() {
            return Wait::on(it).into();
        }
        if !cx.is_settled(tree) {
            return Wait::Parts(it.id.clone()).into();
        }
        let update = self.update(cx);
        let mut changes = Changes::from(self.wanted.can.http.then(|| certificates::store_new(cx)));
        changes += listeners::plan(update) + metrics::plan(update);
        let closing = closing::plan(update, &changes.steps);
        changes + closing
    }
}
