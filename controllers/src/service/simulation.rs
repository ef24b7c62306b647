//! A pass that writes only to a model of the cloud and a copy of the Service.

use load_balancer::{
    apply::{Executor, Failure, Taken},
    feedback::MonitorRollout,
    model::Model,
    observe::{Observed, ReadSurroundings},
    plan::Plan,
    resources::CloudResources,
    step::Action,
};

use super::{ingress::IngressStyle, reconcile::Environment, writes::writes};
use crate::cluster::Service;

pub struct Simulation<'a, S> {
    pub model: &'a mut Model,
    pub service: &'a mut Service,
    pub surroundings: &'a S,
    pub style: &'a IngressStyle,
    pub rollout: MonitorRollout,
    /// What the pass was planned from.
    pub observed: Option<CloudResources>,
}

impl<S: ReadSurroundings> Environment for Simulation<'_, S> {
    type Resources = Model;
    type Surroundings = S;

    fn resources(&self) -> &Model {
        self.model
    }

    fn surroundings(&self) -> &S {
        self.surroundings
    }

    fn monitor_rollout(&self) -> MonitorRollout {
        self.rollout.clone()
    }

    async fn review(&mut self, _: &Plan, _: &mut MonitorRollout) -> Result<bool, Failure> {
        Ok(false)
    }

    async fn begin(&mut self, _: &Plan, observed: Option<Observed>) -> Result<(), Failure> {
        if let Some(Observed { resources, surroundings, .. }) = observed {
            self.model.neutron.add_subnets(surroundings.subnets);
            self.observed = Some(resources);
        }
        Ok(())
    }
}

impl<S> Executor for Simulation<'_, S> {
    async fn take(&mut self, action: &Action) -> Result<Taken, Failure> {
        if let Action::Owner(change) = action {
            writes(change, self.service, self.style)
                .into_iter()
                .for_each(|it| it.apply_to(self.service));
        }
        Ok(self.model.take(action))
    }
}
