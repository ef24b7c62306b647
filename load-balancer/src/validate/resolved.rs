//! A spec with every choice made, ready to be compared with a load balancer.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use openstack_client::{
    load_balancer::{Listener, MonitorTiming, Protocol},
    network::IpFamily,
};

use super::{
    default_monitor::{DefaultMonitor, default_monitor},
    listeners::{MAX_LISTENERS, ResolvedListener, listener},
    members::{Backend, MemberTarget, backends},
    metrics::metrics,
    source_ranges::{enforcement, everyone, source_ranges},
    target::ValidationTarget,
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Checked, Reason},
    ownership::{Ownership, Role},
    resources::{ListenerPort, PoolTree},
    spec::{ListenerSpec, MetricsSpec, MonitorSpec, Setting, Unreadable},
};

/// Checks that a member's own port is open, since a firewall may block any other.
static REPLACEMENT_MONITOR: MonitorSpec = MonitorSpec {
    timing: MonitorTiming { delay: 3, timeout: 2, max_retries: 1, max_retries_down: 2 },
    path: None,
    health_check_port: None,
    is_default: false,
};

pub struct ResolvedSpec<'a> {
    pub can: Capabilities,
    /// The IP families that the Service is served in.
    pub families: Vec<IpFamily>,
    /// The source ranges of those families.
    pub source_ranges: Setting<Vec<IpNet>>,
    pub is_ipv6_closed: bool,
    pub listeners: Vec<ResolvedListener<'a>>,
    /// Empty when the pools are to keep the members whose servers still exist.
    pub backends: Vec<Backend<'a>>,
    /// The name, address and subnet of each of `backends`, shared by all pools.
    pub targets: Arc<[MemberTarget]>,
    /// The addresses at which a member would let in more than the source ranges.
    pub excluded_addresses: HashSet<IpAddr>,
    pub default_monitor: DefaultMonitor,
    pub metrics: Setting<Option<MetricsSpec>>,
}

pub fn validate<'a>(cx: Context<'a>, target: &ValidationTarget) -> Checked<ResolvedSpec<'a>> {
    let &ValidationTarget { can, vips, ownership, is_internal, .. } = target;
    let pools: Vec<_> = ownership.into_iter().flat_map(Ownership::pools).collect();
    let present: Vec<_> = pools.iter().flat_map(|(_, pool)| &pool.members).collect();

    let (backends, of_backends) = backends(cx, can, vips, &pools);
    let (ranges, of_ranges) = source_ranges(cx, vips);
    let (enforcement, of_enforcement) = enforcement(cx, can, vips, &ranges, &backends, &present);
    let is_served = |family| family == IpFamily::V4 || !enforcement.is_ipv6_closed;
    let families: Vec<_> = vips.iter().map(|vip| vip.family).filter(|it| is_served(*it)).collect();
    let source_ranges = ranges.map(|ranges| {
        ranges.into_iter().filter(|it| is_served(IpFamily::of(it.addr()))).collect::<Vec<_>>()
    });
    let (backends, unsecured): (Vec<_>, Vec<_>) = backends.into_iter().partition(|it| {
        is_served(IpFamily::of(it.target.address))
            && (it.is_secured() || !enforcement.leaves_out_unsecured)
    });

    let (default_monitor, of_monitor) = default_monitor(cx, target, &backends);
    let (listeners, of_listeners) = listeners(cx, target, default_monitor, &pools);
    let role = ownership.map_or(Role::Owner, |it| it.role);
    let fallback = if is_internal { source_ranges.clone() } else { Ok(Vec::new()) };
    let (metrics, of_metrics) = metrics(cx.spec, can, role, &families, fallback);

    let resolved = ResolvedSpec {
        can,
        families,
        source_ranges,
        is_ipv6_closed: enforcement.is_ipv6_closed,
        listeners,
        targets: backends.iter().map(|backend| backend.target.clone()).collect(),
        backends,
        excluded_addresses: unsecured.iter().map(|backend| backend.target.address).collect(),
        default_monitor,
        metrics,
    };
    (
        resolved,
        [of_backends, of_ranges, of_enforcement, of_monitor, of_listeners, of_metrics].concat(),
    )
}

fn listeners<'a>(
    cx: Context<'a>,
    target: &ValidationTarget,
    default_monitor: DefaultMonitor,
    pools: &[(ListenerPort, &PoolTree)],
) -> Checked<Vec<ResolvedListener<'a>>> {
    let (count, mut findings) = (cx.spec.listeners.len(), Vec::new());
    if count > MAX_LISTENERS {
        findings.push(Reason::InvalidConfiguration.blocks(format!(
            "the Service has {count} ports, and can have at most {MAX_LISTENERS}; split it into several"
        )));
    }
    let exists = |it: &ListenerSpec| {
        target.ownership.is_some_and(|own| own.tree.listener_on(it.port).is_some())
    };
    // Removing a pool would delete the others' probes, so their monitors are gone meanwhile.
    let losing_a_pool: HashSet<_> = (pools.iter().map(|(port, _)| *port))
        .filter(|port| target.can.pools_share_probes && !cx.spec.has_listener_on(*port))
        .map(|port| port.protocol)
        .collect();
    let mut listeners = Vec::new();
    for spec in cx.spec.listeners.iter().filter(|it| count <= MAX_LISTENERS || exists(it)) {
        // A monitor that Octavia has refused is not asked for again, since that rewrites members.
        let may_have_monitor = cx.feedback.refusals.monitor.is_none()
            || pools.iter().any(|(port, pool)| *port == spec.port && pool.monitor.is_some());
        // A monitor that the provider lacks is passed on too, so that `listener` reports that.
        let takes_default = (default_monitor.is_wanted() && may_have_monitor)
            || !target.can.supports_monitor(spec.port.protocol);
        let monitor = match &spec.pool.monitor {
            _ if losing_a_pool.contains(&spec.port.protocol) => Ok(None),
            Ok(Some(it)) if !it.is_default || takes_default => Ok(Some(it)),
            Ok(_) => {
                Ok((target.is_replacement && may_have_monitor).then_some(&REPLACEMENT_MONITOR))
            }
            Err(Unreadable) => Err(Unreadable),
        };
        let (resolved, found) = listener(cx, target.can, spec, monitor);
        listeners.push(resolved);
        findings.extend(found);
    }
    (listeners, findings)
}

impl ResolvedSpec<'_> {
    pub fn is_open_to_everyone(&self) -> bool {
        let is_open =
            |ranges: &Vec<_>| self.families.iter().all(|it| ranges.contains(&everyone(*it)));
        self.source_ranges.as_ref().is_ok_and(is_open)
    }

    /// Whether a listener's own `allowed_cidrs` take a client that the Service doesn't.
    pub fn is_wider_than_asked(&self, listener: &Listener) -> bool {
        let Ok(asked) = &self.source_ranges else { return false };
        let is_asked = |range: &IpNet| asked.iter().any(|outer| outer.contains(range));
        self.can.allowed_cidrs
            && listener.protocol != Protocol::Prometheus
            && match &listener.allowed_cidrs[..] {
                [] => !self.is_open_to_everyone(),
                allowed => !allowed.iter().all(is_asked),
            }
    }

    /// Whether a listener takes every client of one family now.
    pub fn admits_everyone(&self, cx: Context, listener: &Listener, family: IpFamily) -> bool {
        if self.can.allowed_cidrs {
            let allowed = &listener.allowed_cidrs;
            return allowed.is_empty() || allowed.contains(&everyone(family));
        }
        let is_guarded = self.can.keeps_client_address
            && cx.our_groups().first().is_some_and(|group| {
                group
                    .rules
                    .iter()
                    .filter_map(|it| it.port_rule())
                    .all(|it| it.from != everyone(family))
            });
        !is_guarded && !cx.spec.firewall.ignore_source_ranges
    }
}
