//! The route controller's plan, for a person.

use std::sync::Arc;

use openstack_client::Cloud;

use super::{
    Fault, condition, observe,
    plan::{NodePlan, Removal, plan, stale},
    read, read_router,
};
use crate::{Change, Kind, Preview, cluster::Node, regions::Atlas, settings::RouteSettings};

/// One preview for each node that has pod ranges, and one for each stale route.
pub(crate) async fn preview(
    cloud: &Cloud,
    atlas: &Atlas,
    settings: &RouteSettings,
    nodes: &[Arc<Node>],
) -> Vec<Preview> {
    let previews = async {
        let neutron = cloud.network();
        let router = read_router(&neutron, &settings.router).await?;
        let wishes = read::wishes(nodes, &router.routes, atlas);
        let mut routes = stale(&wishes, &router.routes, &settings.cluster_cidrs);
        routes.extend(wishes.iter().flat_map(|wish| &wish.routes));
        let hops = observe::hops(&neutron, &router.id, &routes, &wishes).await?;
        let plan = plan(&wishes, &router.routes, &hops, &settings.cluster_cidrs);
        Ok(plan.removals.iter().map(of_removal).chain(plan.nodes.iter().map(of_node)).collect())
    };
    previews.await.unwrap_or_else(|fault: Fault| {
        let name = format!("router {}", settings.router);
        vec![Preview { error: Some(fault.to_string()), ..with_changes(name, [], false) }]
    })
}

pub(super) fn of_removal(Removal { route, pair }: &Removal<'_>) -> Preview {
    let range = route.destination;
    let pair = pair.map(|port| format!("remove address pair {range} from port {}", port.id));
    with_changes(range.to_string(), pair.into_iter().chain([format!("remove route {route}")]), true)
}

pub(super) fn of_node(plan: &NodePlan<'_>) -> Preview {
    let node = &plan.wish.node;
    let routed = plan.problems.is_empty();
    let routes = plan.routes.iter().map(|route| format!("add route {route}"));
    let pairs = (plan.pairs.iter())
        .map(|(route, port)| format!("add address pair {} to port {}", route.destination, port.id));
    let condition = (!plan.is_excused() && !condition::says(node, routed))
        .then(|| format!("set NetworkUnavailable to {}", if routed { "False" } else { "True" }));
    let mut preview = with_changes(node.name().into(), routes.chain(pairs).chain(condition), false);
    let problems =
        plan.problems.iter().map(|(range, problem)| format!("no route to {range}: {problem}"));
    if plan.is_excused() {
        preview.notes = problems.collect();
    } else {
        preview.error = problems.reduce(|first, second| format!("{first}; {second}"));
    }
    preview
}

fn with_changes(
    name: String,
    changes: impl IntoIterator<Item = String>,
    interrupts_traffic: bool,
) -> Preview {
    let changes = changes.into_iter().map(|description| Change { description, interrupts_traffic });
    Preview {
        kind: Kind::Route,
        name,
        closings: Vec::new(),
        changes: changes.collect(),
        notes: Vec::new(),
        error: None,
    }
}
