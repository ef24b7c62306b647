//! How the cluster is doing: every load balancer Service, and the nodes that need attention.

use kube_support::Listing;
use serde::Serialize;

use crate::{
    PreviewError, Regions,
    cluster::Node,
    node::NodePhase,
    route::lacks_route,
    service::{self, ServiceOverview},
    settings::Settings,
};

#[derive(Debug, Default, Serialize)]
pub struct Overview {
    /// Those that need attention come first.
    pub services: Vec<ServiceOverview>,
    pub nodes: Vec<NodeProblem>,
    pub routes: Vec<NodeProblem>,
}

#[derive(Debug, Serialize)]
pub struct NodeProblem {
    pub node: String,
    pub problem: String,
}

pub async fn overview(
    client: kube::Client,
    regions: Regions,
    settings: Settings,
) -> Result<Overview, PreviewError> {
    let Listing { objects: mut nodes, unreadable } =
        kube_support::list_all::<Node>(&client).await?;
    let problems = |problem: &dyn Fn(&Node) -> Option<&'static str>| {
        let of = |node: &Node| {
            Some(NodeProblem { node: node.name().to_owned(), problem: problem(node)?.to_owned() })
        };
        nodes.iter().filter_map(|node| of(node)).collect::<Vec<_>>()
    };
    let mut overview = Overview { nodes: problems(&node_problem), ..Overview::default() };
    let unreadable = unreadable
        .iter()
        .map(|it| NodeProblem { node: it.key.to_string(), problem: it.to_string() });
    overview.nodes.extend(unreadable);
    let region_names = regions.names();
    if settings.route.is_some() {
        let problem = "its pod range has no route; its events say why";
        overview.routes = problems(&|node| lacks_route(node, &region_names).then_some(problem));
    }
    if let Some(settings) = &settings.service {
        nodes.retain(|node| region_names.counts_as_home(node));
        overview.services = service::overview(&client, &regions.home, settings, &nodes).await?;
    }
    Ok(overview)
}

fn node_problem(node: &Node) -> Option<&'static str> {
    match NodePhase::of(node) {
        NodePhase::Uninitialized => Some("it is not initialized; its events say why"),
        NodePhase::ShutDown => Some("its server is shut down"),
        NodePhase::NotReady => Some("it is not Ready"),
        NodePhase::Foreign | NodePhase::Ready => None,
    }
}
