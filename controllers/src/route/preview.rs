//! The route controller's plan and findings, for a person.

use std::{collections::BTreeMap, sync::Arc};

use ipnet::IpNet;
use kube_support::Key;
use load_balancer::impact::{ChangeSummary, Impact};
use openstack_client::{
    Cloud,
    network::{Port, Route},
};
use serde_json::json;

use super::{
    condition,
    firewall::{Firewall, MissingRule},
    observe::{self, PassError, read_router},
    ownership::{RouteOwnership, RouteTags},
    plan::{NewTag, NodePlan, Removal, plan, unwanted},
    tagger::{Unrouted, ports_behind},
    wanted,
};
use crate::{
    cluster::Node,
    regions::{RegionNames, Regions},
    report::{Change, Kind, Preview},
    settings::RouteSettings,
};

/// One preview for each node that has pod ranges, and one for each stale route.
pub(crate) async fn preview(
    client: &kube::Client,
    cloud: &Cloud,
    region_names: &RegionNames,
    settings: &RouteSettings,
    nodes: &[Arc<Node>],
    unreadable_nodes: &[Key],
) -> Vec<Preview> {
    let previews = async {
        let neutron = cloud.network();
        let router = read_router(&neutron, &settings.router).await?;
        let route_ownership = RouteOwnership {
            tags: RouteTags::read(client, &neutron).await?,
            servers: nodes.iter().filter_map(|node| wanted::server_of(node)).collect(),
            has_unreadable_nodes: !unreadable_nodes.is_empty(),
            ..RouteOwnership::default()
        };
        let wanted_routes = wanted::wanted_routes(nodes, &router.routes, region_names);
        let mut routes = unwanted(&wanted_routes, &router.routes, &settings.cluster_cidrs);
        routes.extend(wanted_routes.iter().flat_map(|node_routes| &node_routes.routes));
        let hops = observe::hops(&neutron, &router.id, &routes, &wanted_routes).await?;
        let plan =
            plan(&wanted_routes, &router.routes, &hops, &settings.cluster_cidrs, &route_ownership);
        let mut previews = Vec::from_iter(plan.removals.iter().map(of_removal));
        if let Some(tags) = &route_ownership.tags {
            for port in ports_behind(&neutron, &router).await? {
                let former = Unrouted::on(&port, tags, &router, &wanted_routes).former;
                previews.extend(former.into_iter().map(|range| of_stale_tag(&port, range, tags)));
            }
        }
        previews.extend(plan.nodes.iter().map(of_node));
        Ok(previews)
    };
    previews.await.unwrap_or_else(|error: PassError| {
        let name = format!("router {}", settings.router);
        vec![Preview { error: Some(error.to_string()), ..Preview::new(Kind::Route, name) }]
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
    let wanted_routes = wanted::wanted_routes(nodes, &router.routes, &regions.names());
    let routes =
        Vec::from_iter(wanted_routes.iter().flat_map(|node_routes| &node_routes.routes).copied());
    if routes.is_empty() {
        return Ok(None);
    }
    let mut firewall = Firewall::default();
    firewall.observe(
        &wanted_routes,
        &observe::hops(&neutron, &router.id, &routes, &wanted_routes).await?,
    );
    let missing = firewall.missing_rules(&neutron, &settings.cluster_cidrs).await?;
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    for node_routes in &wanted_routes {
        for rule in node_routes.routes.iter().filter_map(|route| missing.get(route)) {
            by_rule.entry(rule.clone()).or_default().push(node_routes.node.name().to_owned());
        }
    }
    Ok(Some(by_rule))
}

pub(super) fn of_removal(Removal { route, pair, .. }: &Removal<'_>) -> Preview {
    let range = route.destination;
    let pair = pair.map(|port| {
        let summary = ChangeSummary::delete("address_pair", &port.id, json!({"ip_address": range}));
        Change::new(
            format!("remove address pair {range} from port {}", port.id),
            summary.with(Impact::Interrupts),
        )
    });
    let summary = ChangeSummary::delete("route", range, route).with(Impact::Interrupts);
    let changes = pair.into_iter().chain([Change::new(format!("remove route {route}"), summary)]);
    Preview { changes: changes.collect(), ..Preview::new(Kind::Route, range) }
}

fn of_stale_tag(port: &Port, range: IpNet, tags: &RouteTags) -> Preview {
    let summary = ChangeSummary::delete("port_tag", &port.id, json!({"tag": tags.of(range)}));
    let description = format!(
        "remove the tag and address pair of the former route to {range} from port {}",
        port.id
    );
    Preview { changes: vec![Change::new(description, summary)], ..Preview::new(Kind::Route, range) }
}

pub(super) fn of_node(plan: &NodePlan<'_>) -> Preview {
    let node = &plan.node_routes.node;
    let mut preview = Preview::new(Kind::Route, node.name());
    let mut add = |description, summary| preview.changes.push(Change::new(description, summary));
    for NewTag { port, text, .. } in &plan.tags {
        let new = json!({"port_id": port.id, "tag": text});
        add(format!("add tag {text} to port {}", port.id), ChangeSummary::create("port_tag", new));
    }
    for route in &plan.routes {
        add(format!("add route {route}"), ChangeSummary::create("route", route));
    }
    for (Route { destination, .. }, port) in &plan.pairs {
        let new = json!({"port_id": port.id, "ip_address": destination});
        add(
            format!("add address pair {destination} to port {}", port.id),
            ChangeSummary::create("address_pair", new),
        );
    }
    let routed = plan.problems.is_empty();
    if !plan.may_lack_routes() && !condition::is_shown(node, routed) {
        let status = if routed { "False" } else { "True" };
        let old =
            json!({"NetworkUnavailable": node.network_unavailable.as_ref().map(|it| it.status)});
        let summary =
            ChangeSummary::update("node", node.name(), old, json!({"NetworkUnavailable": status}));
        add(format!("set NetworkUnavailable to {status}"), summary);
    }
    let problems =
        plan.problems.iter().map(|(range, problem)| format!("no route to {range}: {problem}"));
    if plan.may_lack_routes() {
        preview.notes = problems.collect();
    } else {
        preview.error = problems.reduce(|first, second| format!("{first}; {second}"));
    }
    preview
}
