//! The route controller's plan and findings, for a person.

use std::{collections::BTreeMap, sync::Arc};

use openstack_client::Cloud;

use super::{
    Fault, condition,
    firewall::{Firewall, MissingRule},
    observe,
    ownership::{Evidence, RouteTags},
    plan::{NodePlan, Removal, plan, unwanted},
    read, read_router,
};
use crate::{
    Change, Kind, Preview, Regions,
    cluster::{Key, Node},
    regions::Atlas,
    settings::RouteSettings,
};

/// One preview for each node that has pod ranges, and one for each stale route.
pub(crate) async fn preview(
    client: &kube::Client,
    cloud: &Cloud,
    atlas: &Atlas,
    settings: &RouteSettings,
    nodes: &[Arc<Node>],
    unreadable_nodes: &[Key],
) -> Vec<Preview> {
    let previews = async {
        let neutron = cloud.network();
        let router = read_router(&neutron, &settings.router).await?;
        let evidence = Evidence {
            tags: RouteTags::read(client, &neutron).await?,
            servers: nodes.iter().filter_map(|node| read::server_of(node)).collect(),
            has_unreadable_nodes: !unreadable_nodes.is_empty(),
            ..Evidence::default()
        };
        let wishes = read::wishes(nodes, &router.routes, atlas);
        let mut routes = unwanted(&wishes, &router.routes, &settings.cluster_cidrs);
        routes.extend(wishes.iter().flat_map(|wish| &wish.routes));
        let hops = observe::hops(&neutron, &router.id, &routes, &wishes).await?;
        let plan = plan(&wishes, &router.routes, &hops, &settings.cluster_cidrs, &evidence);
        Ok(plan.removals.iter().map(of_removal).chain(plan.nodes.iter().map(of_node)).collect())
    };
    previews.await.unwrap_or_else(|fault: Fault| {
        let name = format!("router {}", settings.router);
        vec![Preview { error: Some(fault.to_string()), ..with_changes(name, [], false) }]
    })
}

/// The rules without which pods can't reach each other, and the names of the nodes that lack each.
/// None if there is no such router, or no node has pod ranges.
pub async fn missing_rules(
    regions: &Regions,
    settings: &RouteSettings,
    nodes: &[Arc<Node>],
) -> openstack_client::Result<Option<BTreeMap<MissingRule, Vec<String>>>> {
    let neutron = regions.home.network();
    let Some(router) = neutron.router(&settings.router).await? else { return Ok(None) };
    let wishes = read::wishes(nodes, &router.routes, &regions.atlas());
    let routes = Vec::from_iter(wishes.iter().flat_map(|wish| &wish.routes).copied());
    if routes.is_empty() {
        return Ok(None);
    }
    let mut firewall = Firewall::default();
    firewall.observe(&wishes, &observe::hops(&neutron, &router.id, &routes, &wishes).await?);
    let missing = firewall.missing_rules(&neutron, &settings.cluster_cidrs).await?;
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    for wish in &wishes {
        for rule in wish.routes.iter().filter_map(|route| missing.get(route)) {
            by_rule.entry(rule.clone()).or_default().push(wish.node.name().to_owned());
        }
    }
    Ok(Some(by_rule))
}

pub(super) fn of_removal(Removal { route, pair, .. }: &Removal<'_>) -> Preview {
    let range = route.destination;
    let pair = pair.map(|port| format!("remove address pair {range} from port {}", port.id));
    with_changes(range.to_string(), pair.into_iter().chain([format!("remove route {route}")]), true)
}

pub(super) fn of_node(plan: &NodePlan<'_>) -> Preview {
    let node = &plan.wish.node;
    let routed = plan.problems.is_empty();
    let tags = plan.tags.iter().map(|tag| format!("add tag {} to port {}", tag.text, tag.port.id));
    let routes = plan.routes.iter().map(|route| format!("add route {route}"));
    let pairs = (plan.pairs.iter())
        .map(|(route, port)| format!("add address pair {} to port {}", route.destination, port.id));
    let condition = (!plan.is_excused() && !condition::says(node, routed))
        .then(|| format!("set NetworkUnavailable to {}", if routed { "False" } else { "True" }));
    let mut preview =
        with_changes(node.name().into(), tags.chain(routes).chain(pairs).chain(condition), false);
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
