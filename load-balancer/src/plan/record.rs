//! What the owner is to remember of its load balancer.

use openstack_client::load_balancer::LoadBalancer;

use super::{
    certificates,
    changes::Changes,
    exposure::{Exposure, internal_on_record},
};
use crate::{
    context::Context,
    finding::{Effect, Finding, Reason},
    ownership::is_paired_with,
    record::{HeldSetting, Record},
    step::{Goal, Priority, ServiceChange, Step},
};

fn write(record: Record, claim: bool) -> Step {
    // An address that the old record leads to has to be given up first.
    let step = Step::new(Priority::Record, ServiceChange::Record { record, claim });
    step.achieving([Goal::Recorded]).needing([Goal::AddressSet])
}

/// `record` with what must outlast a change of the settings or of the load balancer.
/// `findings` are those of the plan, among which are the settings that it holds back.
pub fn with_settings(
    cx: Context,
    record: Record,
    load_balancer: &LoadBalancer,
    exposure: Exposure,
    findings: &[Finding],
) -> Record {
    let found = findings.iter().filter_map(|finding| match finding.effect {
        Effect::Holds(setting) => Some(setting),
        _ => None,
    });
    // Unreadable protocols may turn out to disagree, and by then the takeover is over.
    let unreadable = cx.spec.listeners.iter().filter(|it| cx.is_takeover && it.protocols.is_err());
    let mut held = cx.recorded_holds();
    for setting in found.chain(unreadable.map(|it| it.held_as)) {
        held.extend(cx.spec.raw_values.get(&setting).map(|value| (setting, value.clone())));
    }
    if exposure.ends_hold {
        held.remove(&HeldSetting::Exposure);
    }
    Record {
        held,
        reserved: exposure.reserved,
        internal: internal_on_record(cx, load_balancer),
        default_certificate: cx.spec.certificates.default_reference.clone(),
        ..record
    }
}

/// Stores the record, and claims its load balancer unless a person has named another.
pub fn save(cx: Context, record: Record) -> Changes {
    let record = Record { certificates: certificates::may_exist(cx), ..record };
    let claim = &cx.spec.claim;
    let status = |id| cx.cloud.load_balancer(id).map(|it| it.provisioning_status);
    let exists = |id| status(id).is_some_and(|it| !it.is_deleting_or_deleted());
    let own = cx.cloud.load_balancer(&record.id);
    let is_of_pair = |id| own.is_some_and(|it| is_paired_with(cx.cloud, it, id));
    let edited = claim.id().filter(|id| **id != record.id && !is_of_pair(id));
    let edited = edited.filter(|id| exists(id) || claim.record_of(&record.id).is_some()).map(|id| {
        Reason::SettingImmutable.because(format!(
            "annotation {} names {id}, but the Service already uses load balancer {}; it can move only by being recreated",
            cx.spec.setting_names.id, record.id
        ))
    });
    let claims_id = edited.is_none() && claim.id.is_ok() && claim.id() != Some(&record.id);
    let is_changed = claims_id || claim.record.as_ref() != Some(&record);
    Changes::from(is_changed.then(|| write(record, claims_id))) + edited
}

/// Keeps a record that exists up to date while the load balancer can't be changed.
pub fn amend(
    cx: Context,
    load_balancer: &LoadBalancer,
    exposure: Exposure,
    findings: &[Finding],
) -> Option<Step> {
    let old = cx.spec.claim.record_of(&load_balancer.id)?;
    let record = with_settings(cx, old.clone(), load_balancer, exposure, findings);
    (record != *old).then(|| write(record, false))
}

/// A record that was restored from a backup, or outlived a transfer, must not let the Service
/// make another's load balancer again, or take its address, if that one is ever deleted.
pub fn give_up_claim(cx: Context, refusal: &Finding) -> Changes {
    let record =
        cx.spec.claim.record.clone().filter(|it| it.owner && refusal.reason == Reason::NotOwned);
    Changes::from(record.map(|it| write(Record { owner: false, ..it }, false))) + refusal.clone()
}
