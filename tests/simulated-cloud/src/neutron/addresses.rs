//! Which addresses are taken.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::api::{ApiError, Fields, Result};

#[derive(Default)]
pub struct Addresses {
    subnets: HashMap<String, Usage>,
}

#[derive(Default)]
struct Usage {
    taken: HashSet<IpAddr>,
    /// Moves on with each allocation, so that a released address doesn't come straight back and
    /// hide that it was lost.
    next: u128,
}

impl Addresses {
    /// Takes `wanted`, or else any address, from the first of `subnets` that has it. Returns an
    /// entry of a port's `fixed_ips`.
    pub(super) fn take(&mut self, subnets: &[&Value], wanted: Option<&str>) -> Result<Value> {
        let Some(wanted) = wanted else {
            let network = subnets.first().map_or("", |subnet| subnet.text("network_id"));
            return subnets.iter().find_map(|subnet| self.take_any(subnet)).ok_or_else(|| {
                let message = format!("No more IP addresses available on network {network}.");
                ApiError::named(409, "IpAddressGenerationFailure", message)
            });
        };
        let invalid = || {
            let message =
                format!("IP address {wanted} is not a valid IP for the specified subnet.");
            ApiError::named(400, "InvalidIpForSubnet", message)
        };
        let address: IpAddr = wanted.parse().map_err(|_| invalid())?;
        let subnet = subnets.iter().find(|it| contains(it, wanted)).ok_or_else(invalid)?.text("id");
        if !self.subnets.entry(subnet.to_owned()).or_default().taken.insert(address) {
            let message = format!("IP address {wanted} already allocated in subnet {subnet}");
            return Err(ApiError::named(409, "IpAddressAlreadyAllocated", message));
        }
        Ok(json!({"subnet_id": subnet, "ip_address": address}))
    }

    fn take_any(&mut self, subnet: &Value) -> Option<Value> {
        let (first, size) = allocation_pool(subnet)?;
        let usage = self.subnets.entry(subnet.text("id").to_owned()).or_default();
        (0..size).find_map(|_| {
            let address = offset(first, usage.next % size);
            usage.next += 1;
            let free = usage.taken.insert(address);
            free.then(|| json!({"subnet_id": subnet["id"], "ip_address": address}))
        })
    }

    /// How many addresses of the subnet's allocation pool are left.
    pub fn free(&self, subnet: &Value) -> u128 {
        let Some((first, size)) = allocation_pool(subnet) else { return 0 };
        let pool = number(first)..number(first) + size;
        let taken = self.subnets.get(subnet.text("id")).into_iter().flat_map(|usage| &usage.taken);
        size - taken.filter(|address| pool.contains(&number(**address))).count() as u128
    }

    pub(super) fn release(&mut self, fixed_ip: &Value) {
        if let Some(usage) = self.subnets.get_mut(fixed_ip.text("subnet_id"))
            && let Ok(address) = fixed_ip.text("ip_address").parse()
        {
            usage.taken.remove(&address);
        }
    }

    pub(super) fn any_taken(&self, subnet: &str) -> bool {
        self.subnets.get(subnet).is_some_and(|usage| !usage.taken.is_empty())
    }
}

/// The first address, and how many there are.
fn allocation_pool(subnet: &Value) -> Option<(IpAddr, u128)> {
    let pool = &subnet["allocation_pools"][0];
    let first: IpAddr = pool.text("start").parse().ok()?;
    let last: IpAddr = pool.text("end").parse().ok()?;
    Some((first, number(last).checked_sub(number(first))? + 1))
}

pub fn contains(subnet: &Value, address: &str) -> bool {
    let parsed = (subnet.text("cidr").parse::<IpNet>(), address.parse::<IpAddr>());
    matches!(parsed, (Ok(range), Ok(address)) if range.contains(&address))
}

pub fn is_address_or_range(text: &str) -> bool {
    text.parse::<IpNet>().is_ok() || text.parse::<IpAddr>().is_ok()
}

pub fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

pub fn offset(base: IpAddr, by: u128) -> IpAddr {
    match base {
        IpAddr::V4(_) => Ipv4Addr::from_bits((number(base) + by) as u32).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(number(base) + by).into(),
    }
}
