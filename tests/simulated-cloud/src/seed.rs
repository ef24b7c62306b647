//! What the lab starts with.

use serde_json::{Value, json};

use crate::api::{Fields, Result};
use crate::keystone::{PASSWORD, REGION};
use crate::state::State;
use crate::{Kind, Service, neutron};

/// Returns the manifest.
pub fn seed(state: &mut State) -> Result<Value> {
    let (admin, tenant) = (state.identity.account("admin"), state.identity.account("tenant"));
    let mut create = |caller, kind, fields| neutron::create(state, caller, kind, &fields);
    let public = create(&admin, Kind::Network, json!({"name": "public", "router:external": true}))?;
    let private = create(&tenant, Kind::Network, json!({"name": "private"}))?;
    let mut subnets = json!({});
    for (owner, network, name, cidr, version) in [
        (&admin, &public, "public-a", "203.0.113.0/24", 4),
        (&admin, &public, "public-b", "198.51.100.0/24", 4),
        (&tenant, &private, "private-v4", "10.0.0.0/20", 4),
        (&tenant, &private, "private-v6", "2001:db8:1::/64", 6),
    ] {
        let fields =
            json!({"name": name, "network_id": network, "cidr": cidr, "ip_version": version});
        subnets[name] = create(owner, Kind::Subnet, fields)?.into();
    }
    let fields = json!({"name": "router", "external_gateway_info": {"network_id": public}});
    let router = create(&tenant, Kind::Router, fields)?;
    for name in ["private-v4", "private-v6"] {
        let path = format!("/v2.0/routers/{router}/add_router_interface");
        state.call(
            &tenant,
            Service::Neutron,
            "PUT",
            &path,
            &json!({"subnet_id": subnets[name]}),
        )?;
    }
    let flavor = json!({"name": "m1.small", "vcpus": 1, "ram": 512, "disk": 1});

    let urls = Service::ALL.map(|service| (service.name(), state.catalog_url(service)));
    let accounts = ["service", "tenant", "trustee"].map(|name| {
        let account = state.identity.account(name);
        let ids = json!({"project_id": account.project, "user_id": account.user});
        (name, json!({"name": name, "password": PASSWORD}).with(ids))
    });
    Ok(Value::from_iter(accounts).with(json!({
        "region": REGION,
        "urls": Value::from_iter(urls),
        "networks": {"public": public, "private": private},
        "subnets": subnets,
        "router_id": router,
        "image_id": state.store.new_id(),
        "flavor_id": state.store.insert(Kind::Flavor, flavor),
        "availability_zones": ["az1", "az2"],
    })))
}
