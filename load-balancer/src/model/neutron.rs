//! The effect of each write to Neutron.

use std::net::{IpAddr, Ipv4Addr};

use openstack_client::{
    FloatingIpId, PortId, SecurityGroupId, SecurityRuleId,
    network::{FloatingIp, NewFloatingIp, Port, PortRule, SecurityGroup, SecurityRule, Subnet},
};

use crate::step::Action;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NeutronModel {
    /// Those that a new VIP may go on.
    pub subnets: Vec<Subnet>,
    pub ports: Vec<Port>,
    pub floating_ips: Vec<FloatingIp>,
    pub groups: Vec<SecurityGroup>,
    /// How many things have been made.
    pub serial: usize,
}

impl NeutronModel {
    pub fn add_subnets(&mut self, mut subnets: Vec<Subnet>) {
        subnets.retain(|subnet| !self.subnets.contains(subnet));
        self.subnets.extend(subnets);
    }

    pub fn allocate(&mut self, new: &NewFloatingIp) -> IpAddr {
        let number = self.next();
        // No cloud has addresses of this range, which is kept for documentation.
        let made_up = Ipv4Addr::new(203, 0, 113, number.to_le_bytes()[0]);
        let address = new.address.unwrap_or(made_up.into());
        self.floating_ips.push(FloatingIp {
            id: FloatingIpId::placeholder("ip", number),
            address,
            network: new.network.clone(),
            port: new.port.clone(),
            project: None,
            description: new.description.clone(),
            revision_number: Some(0),
        });
        address
    }

    /// A floating IP outlives the port that it is on.
    pub fn delete_port(&mut self, id: &PortId) {
        for ip in &mut self.floating_ips {
            ip.port.take_if(|port| port == id);
        }
    }

    /// Has no effect for an action that isn't Neutron's, or that allocates an address.
    pub fn change(&mut self, action: &Action) -> Option<()> {
        match action {
            Action::AttachAddress { ip, port, disown } => {
                self.update(ip, Some(port.clone()), *disown)?
            }
            Action::MoveAddress { ip, port, .. } => self.update(ip, Some(port.clone()), false)?,
            Action::DetachAddress { ip, disown } => self.update(ip, None, *disown)?,
            Action::DisownAddress(ip) => self.update(ip, ip.port.clone(), true)?,
            Action::ReleaseAddress(ip) => self.floating_ips.retain(|other| other.id != ip.id),
            Action::CreateGroup { name, .. } => {
                // A new group lets everything out, in both families.
                let rules = vec![self.rule(None), self.rule(None)];
                let number = self.next();
                let (id, created_at) =
                    (SecurityGroupId::placeholder("group", number), format!("9{number:09}"));
                self.groups.push(SecurityGroup { id, name: name.clone(), created_at, rules });
            }
            Action::AddRules(id, wanted) => {
                let rules: Vec<_> = wanted.iter().map(|rule| self.rule(Some(*rule))).collect();
                self.groups.iter_mut().find(|group| group.id == *id)?.rules.extend(rules);
            }
            Action::DeleteRule(id) => {
                self.groups.iter_mut().for_each(|group| group.rules.retain(|rule| rule.id != *id));
            }
            Action::JoinGroup(id, ports) | Action::LeaveGroup(id, ports) => {
                let joins = matches!(action, Action::JoinGroup(..));
                for port in
                    self.ports.iter_mut().filter(|it| ports.iter().any(|port| port.id == it.id))
                {
                    port.security_groups.retain(|group| group != id);
                    port.security_groups.extend(joins.then(|| id.clone()));
                }
            }
            Action::DeleteGroup(id) => self.groups.retain(|group| group.id != *id),
            _ => {}
        }
        Some(())
    }

    fn next(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn rule(&mut self, rule: Option<PortRule>) -> SecurityRule {
        SecurityRule {
            id: SecurityRuleId::placeholder("rule", self.next()),
            ingress: rule.map(Into::into),
        }
    }

    fn update(&mut self, seen: &FloatingIp, port: Option<PortId>, disown: bool) -> Option<()> {
        let ip = self.floating_ips.iter_mut().find(|ip| ip.id == seen.id)?;
        ip.revision_number = ip.revision_number.map(|number| number.saturating_add(1));
        ip.port = port;
        if disown {
            ip.description.clear();
        }
        Some(())
    }
}
