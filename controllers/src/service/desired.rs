//! What a Service asks for.

use std::sync::Arc;

use load_balancer::spec::LoadBalancerSpec;

use super::ingress::IngressStyle;
use crate::cluster::Service;

#[derive(Debug, Clone)]
pub struct Desired {
    pub service: Arc<Service>,
    pub spec: LoadBalancerSpec,
    pub style: IngressStyle,
    pub is_paused: bool,
}
