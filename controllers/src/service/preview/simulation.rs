//! A pass that writes only to a model of the cloud and a copy of the Service.

use load_balancer::{
    apply::{ActionResult, Executor, Failure},
    feedback::{Feedback, MonitorRollout, ReplacementProgress},
    model::Model,
    observe::{Observed, ReadReferenced},
    plan::Plan,
    resources::CloudResources,
    step::Action,
};

use crate::{
    cluster::Service,
    service::{ingress::IngressStyle, reconcile::Environment, status::writes::writes},
};

pub struct Simulation<'a, S> {
    pub model: &'a mut Model,
    pub service: &'a mut Service,
    pub referenced: &'a S,
    pub style: &'a IngressStyle,
    pub rollout: MonitorRollout,
    /// What the pass was planned from.
    pub observed: Option<CloudResources>,
}

impl<S: ReadReferenced> Environment for Simulation<'_, S> {
    type Resources = Model;
    type ReferencedResources = S;

    fn resources(&self) -> &Model {
        self.model
    }

    fn referenced(&self) -> &S {
        self.referenced
    }

    fn add_rollout_state(&self, feedback: Feedback) -> Feedback {
        let replacement = ReplacementProgress::UNHINDERED;
        Feedback { default_monitor: self.rollout.clone(), replacement, ..feedback }
    }

    async fn update_rollouts(&mut self, _: &Plan, _: &mut Feedback) -> Result<bool, Failure> {
        Ok(false)
    }

    async fn before_apply(&mut self, _: &Plan, observed: Option<Observed>) -> Result<(), Failure> {
        if let Some(Observed { resources, referenced, .. }) = observed {
            self.model.neutron.add_subnets(referenced.subnets);
            self.observed = Some(resources);
        }
        Ok(())
    }
}

impl<S> Executor for Simulation<'_, S> {
    async fn execute(&mut self, action: &Action) -> Result<ActionResult, Failure> {
        if let Action::Service(change) = action {
            writes(change, self.service, self.style)
                .into_iter()
                .for_each(|it| it.apply_to(self.service));
        }
        Ok(self.model.execute(action))
    }
}
