//! At which address and on which subnet each server is a member.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use openstack_client::{
    SubnetId,
    load_balancer::Member,
    network::{IpFamily, IpProtocol, Port, Subnet},
};

use super::{
    families::Vip,
    subset::{Chooser, Chosen},
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Checked, Finding, Reason},
    record::HeldSetting,
    resources::{ListenerPort, PoolTree},
    server_ports::ServerPorts,
    spec::{AddressKind, EligibleServers, Server, Setting, Unreadable},
};

/// What the members for one server and family have in common, in every pool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberTarget {
    pub name: Arc<str>,
    pub address: IpAddr,
    /// With none, an amphora reaches the member from a VIP's subnet.
    pub subnet: Option<SubnetId>,
    /// If so, it is left out of the pools that can't have backup members.
    pub is_backup: bool,
}

/// A server in one IP family.
pub struct Backend<'a> {
    pub target: MemberTarget,
    /// The subnet that it is reached on, whether or not its members name that.
    pub subnet: Option<SubnetId>,
    /// Read only where the plan depends on it.
    pub port: Option<&'a Port>,
}

impl Backend<'_> {
    pub fn is_secured(&self) -> bool {
        self.port.is_some_and(Port::is_secured)
    }

    /// Whether the server's security groups let all of `source` in. None if they aren't known.
    pub fn admits(
        &self,
        cx: Context,
        protocol: IpProtocol,
        port: u16,
        source: IpNet,
    ) -> Option<bool> {
        if !self.port?.is_secured() {
            return Some(true);
        }
        let ids = self.port?.security_groups.iter();
        let groups: Vec<_> = ids.map(|id| cx.referenced.server_group(id)).collect::<Option<_>>()?;
        let mut rules = groups.iter().flat_map(|it| &it.rules).filter_map(|it| it.ingress.as_ref());
        Some(
            rules.any(|it| {
                it.opens(protocol, port) && it.remote.is_none() && it.from.contains(&source)
            }),
        )
    }
}

/// `pools` are those that the Service has now.
pub fn backends<'a>(
    cx: Context<'a>,
    can: Capabilities,
    vips: &[Vip],
    pools: &[(ListenerPort, &PoolTree)],
) -> Checked<Vec<Backend<'a>>> {
    let present: Vec<_> = pools.iter().flat_map(|(_, pool)| &pool.members).collect();
    let (ports, manages_group) = (&*cx.cloud.server_ports, cx.manages_group());
    let in_use = present.iter().map(|member| member.address).collect();
    let servers = choose(cx, can, vips, pools, ports, &in_use);
    let (mut backends, mut findings) = (Vec::new(), Vec::new());
    for &vip in vips {
        let (chosen, problem) = chosen_subnet(cx, vip.family);
        findings.extend(problem);
        let named = named_subnet(cx, vip, chosen, &present);
        let placer = MemberPlacer { cx, can, vip, chosen, named, ports, in_use: &in_use };
        let hold = placer.hold();
        let keeps_addresses =
            hold.is_some() || chosen.is_err() || cx.spec.backends.address_kind.is_err();
        findings.extend(hold);

        let mut seen = HashSet::new();
        let active = servers.active.iter().map(|server| (server, false));
        for (server, is_backup) in active.chain(servers.backup.iter().map(|server| (server, true)))
        {
            let Some(backend) = placer.backend(server, is_backup, keeps_addresses) else {
                continue;
            };
            if !seen.insert(backend.target.address) {
                continue;
            }
            if manages_group && server.id.is_some() && backend.port.is_none() {
                findings.push(port_missing(&backend.target));
            }
            backends.push(backend);
        }
    }
    if matches!(cx.spec.backends.candidates, EligibleServers::Pending) {
        findings.push(Reason::NoMembers.because(
            "the Service's EndpointSlices can't be read yet, so its members stay as they are",
        ));
    } else if backends.is_empty() {
        findings.push(Reason::NoMembers.because(format!(
            "no node can be a member, so the pools keep those whose servers still exist; a member needs an {} address and the labels of node-selector",
            cx.spec.address.family
        )));
    }
    (backends, findings)
}

fn choose<'a>(
    cx: Context<'a>,
    can: Capabilities,
    vips: &[Vip],
    pools: &[(ListenerPort, &PoolTree)],
    ports: &ServerPorts,
    in_use: &HashSet<IpAddr>,
) -> Chosen<'a> {
    let of_family = |pool: &PoolTree, vip: &Vip| {
        pool.members.iter().filter(|it| IpFamily::of(it.address) == vip.family).count()
    };
    let sizes = pools.iter().flat_map(|(_, pool)| vips.iter().map(|vip| of_family(pool, vip)));
    let takes_backups = cx.spec.listeners.iter().any(|it| {
        can.supports_backup_members(it.port.protocol) && !matches!(it.pool.monitor, Ok(None))
    });
    // Whether an unsecured server is left out depends on there being a secured one.
    let is_all_secured = || {
        let mut of_each = cx.spec.backends.candidates.with_pods().map(|it| ports.of(&it.id));
        of_each.all(|ports| !ports.is_empty() && ports.iter().all(Port::is_secured))
    };
    let chooser = Chooser {
        owner: &cx.spec.names.uid,
        has_address: &|server| vips.iter().any(|vip| server.usual_address(vip.family).is_some()),
        is_member: &|server| all_addresses(server, ports).any(|it| in_use.contains(&it)),
        member_addresses: in_use,
        largest_pool: sizes.max().unwrap_or(0),
        needs_idle: takes_backups || (cx.manages_group() && !is_all_secured()),
    };
    chooser.choose(&cx.spec.backends.candidates, cx.spec.backends.limit)
}

/// The spec may lack a server's address on a second network, which Neutron knows.
fn all_addresses(server: &Server, ports: &ServerPorts) -> impl Iterator<Item = IpAddr> {
    let fixed_ips = ports.of(&server.id).iter().flat_map(|port| &port.fixed_ips);
    server.addresses().chain(fixed_ips.map(|ip| ip.ip_address))
}

fn port_missing(MemberTarget { name, address, .. }: &MemberTarget) -> Finding {
    let message = format!(
        "the server in the provider ID of node {name} has no port with the address {address}, so no security group lets load balancers in; if the server was replaced, delete the Node and restart its kubelet"
    );
    Finding { server: Some(name.clone()), ..Reason::MemberPortMissing.because(message) }
}

/// The subnet of `member-subnet-id`. An error has a finding unless the spec has one already.
fn chosen_subnet(cx: Context<'_>, family: IpFamily) -> Checked<Setting<Option<&Subnet>>> {
    let id = match &cx.spec.backends.subnet {
        Ok(Some(id)) => id,
        Ok(None) => return (Ok(None), Vec::new()),
        Err(Unreadable) => return (Err(Unreadable), Vec::new()),
    };
    let fault = match cx.referenced.subnet(id) {
        Some(subnet) if subnet.family() == family => return (Ok(Some(subnet)), Vec::new()),
        Some(_) if cx.spec.address.second_family.is_some() => return (Ok(None), Vec::new()),
        Some(_) => format!("is not {family} like the Service"),
        None => "doesn't exist, or this project can't see it".to_owned(),
    };
    let message = format!("the member subnet {id} {fault}; correct member-subnet-id");
    (Err(Unreadable), vec![Reason::InvalidConfiguration.blocks(message)])
}

/// The subnet that a setting gives all members. With none, each is on its server's own.
fn named_subnet(
    cx: Context,
    vip: Vip,
    chosen: Setting<Option<&Subnet>>,
    present: &[&Member],
) -> Option<SubnetId> {
    let Ok(chosen) = chosen else {
        let mut present = present.iter().filter(|it| IpFamily::of(it.address) == vip.family);
        return present.find_map(|member| member.subnet_id.clone());
    };
    // The operator's subnet is for every Service, and so may be of the other family.
    let default = cx.spec.backends.default_subnet.as_ref().and_then(|id| cx.referenced.subnet(id));
    let default = default.filter(|subnet| subnet.family() == vip.family);
    let of_vip = cx.spec.creation.vip.as_ref().ok().and_then(|it| it.subnet.as_ref());
    let of_vip = of_vip.filter(|id| Some(*id) == vip.subnet);
    chosen.or(default).map(|subnet| &subnet.id).or(of_vip).cloned()
}

/// Places servers in the family of one VIP.
struct MemberPlacer<'a, 'b> {
    cx: Context<'a>,
    can: Capabilities,
    vip: Vip<'b>,
    chosen: Setting<Option<&'a Subnet>>,
    named: Option<SubnetId>,
    ports: &'a ServerPorts,
    /// The addresses of the present members.
    in_use: &'b HashSet<IpAddr>,
}

impl<'a> MemberPlacer<'a, '_> {
    fn all_addresses(&self, server: &Server) -> impl Iterator<Item = IpAddr> {
        all_addresses(server, self.ports)
            .filter(|address| IpFamily::of(*address) == self.vip.family)
    }

    fn asked_address(&self, server: &Server) -> Option<IpAddr> {
        let subnet = self.chosen.ok().flatten();
        let on_subnet =
            subnet.and_then(|it| self.all_addresses(server).find(|ip| it.cidr.contains(ip)));
        let kind = self.cx.spec.backends.address_kind.ok();
        on_subnet.or_else(|| server.address_of_kind(kind?, self.vip.family))
    }

    /// Set if a held setting would move a member from its server's usual address.
    fn hold(&self) -> Option<Finding> {
        let backends = &self.cx.spec.backends;
        let would_move = |server: &Server| {
            let present =
                server.usual_address(self.vip.family).filter(|it| self.in_use.contains(it));
            present.is_some() && self.asked_address(server).is_some_and(|new| Some(new) != present)
        };
        let is_readable = self.chosen.is_ok() && backends.address_kind.is_ok();
        let hold = self
            .cx
            .hold(HeldSetting::MemberSubnet, format_args!("change the members' addresses"))?;
        // All servers count, since the candidates may be unknown at the takeover.
        let mut members = self.in_use.iter().flat_map(|address| backends.all.having(*address));
        (is_readable && members.any(would_move)).then_some(hold)
    }

    fn backend(
        &self,
        server: &Server,
        is_backup: bool,
        keeps_address: bool,
    ) -> Option<Backend<'a>> {
        let (backends, usual) = (&self.cx.spec.backends, server.usual_address(self.vip.family)?);
        let preferred = if keeps_address {
            self.all_addresses(server).find(|address| self.in_use.contains(address))
        } else {
            self.asked_address(server)
        };
        let address = preferred.unwrap_or(usual);
        if backends.selection.is_err() && !self.in_use.contains(&address) {
            return None;
        }
        let port_with = |ip| self.ports.of(&server.id).iter().find(|it| it.has_address(ip));
        let port = match port_with(address) {
            // A floating IP is on no port, but leads to that of the usual address.
            None if backends.address_kind == Ok(AddressKind::External) => port_with(usual),
            port => port,
        };
        let fixed_ip = port.and_then(|it| it.fixed_ips.iter().find(|ip| ip.ip_address == address));
        let subnet = self.named.as_ref().or(fixed_ip.map(|ip| &ip.subnet_id)).or(self.vip.subnet);
        let named = subnet.filter(|subnet| !self.should_omit_subnet(subnet, port)).cloned();
        let target = MemberTarget { name: server.name.clone(), address, subnet: named, is_backup };
        Some(Backend { target, subnet: subnet.cloned(), port })
    }

    /// Whether naming the subnet would cost the additional VIP, and isn't needed to reach it.
    fn should_omit_subnet(&self, subnet: &SubnetId, port: Option<&Port>) -> bool {
        let network = self.cx.referenced.subnet(subnet).map(|it| &it.network_id);
        let network = network.or(port.map(|it| &it.network_id));
        // Nothing says that a router joins the subnet of member-subnet-id to the VIP's.
        let is_reachable = Some(subnet) == self.vip.subnet || !matches!(self.chosen, Ok(Some(_)));
        let shared = self.vip.shared_network.zip(network);
        self.can.plugs_member_subnets
            && is_reachable
            && shared.is_some_and(|(shared, network)| shared.loses_vip_to(subnet, network))
    }
}
