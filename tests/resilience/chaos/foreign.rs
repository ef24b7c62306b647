//! Other people's resources, placed where a careless controller would take them for its own.

use harness::{Cloud, Server, Value, ValueExt, eventually, json};

use super::inventory::Inventory;

pub struct Foreign {
    pub balancer: Value,
    pub floating_ip: Value,
    pub group: Value,
    pub route: Value,
    /// A node's port that carries the group, and the route's range as an address pair.
    port: String,
}

impl Foreign {
    pub async fn create(cloud: &Cloud, cluster_name: &str, node: &Server) -> Self {
        let (neutron, octavia) = (cloud.neutron(), cloud.octavia());
        // What another cluster of the same name would have made for its own `public-0`.
        let name = format!("kube_service_{cluster_name}_default_public-0");
        let service =
            format!("Kubernetes external service default/public-0 from cluster {cluster_name}");
        let stranger =
            neutron.create("ports", json!({"network_id": cloud.network("private")})).await;
        let fields = json!({
            "name": name,
            "description": service,
            "tags": [name],
            "vip_subnet_id": cloud.create_subnet(&cloud.create_network("other").await, "other", "10.9.0.0/24").await,
        });
        let path = format!("loadbalancers/{}", octavia.create("loadbalancers", fields).await.id());
        let balancer = eventually("the foreign load balancer", async || {
            Some(octavia.get(&path).await).filter(|it| it["provisioning_status"] == "ACTIVE")
        })
        .await;
        let fields =
            json!({"description": format!("Floating IP for {service}"), "port_id": stranger["id"]});
        let floating_ip = cloud.create_floating_ip(fields).await;

        let group = neutron.create("security-groups", json!({"name": "lb-sg-foreign"})).await;
        // It contains the cluster's range, and so isn't inside it.
        let route = json!({"destination": "10.0.0.0/8", "nexthop": node.ipv4()});
        neutron.update(&format!("routers/{}", cloud.router()), json!({"routes": [route]})).await;
        let pairs = json!([{"ip_address": route["destination"]}]);
        let fields = json!({"security_groups": [group["id"]], "allowed_address_pairs": pairs});
        neutron.update(&format!("ports/{}", node.port()), fields).await;
        Self { balancer, floating_ip, group, route, port: node.port().to_owned() }
    }

    pub fn check_untouched(&self, cloud: &Inventory) -> Result<(), String> {
        let unchanged = |all: &[Value], original: &Value, fields: &[&str]| {
            let now = all.iter().find(|it| it["id"] == original["id"]);
            match now {
                Some(now) if fields.iter().all(|field| now[field] == original[field]) => Ok(()),
                _ => Err(format!("the foreign {original} became {now:?}")),
            }
        };
        let fields = ["name", "description", "tags", "listeners", "pools", "provisioning_status"];
        unchanged(&cloud.balancers, &self.balancer, &fields)?;
        unchanged(&cloud.floating_ips, &self.floating_ip, &["port_id", "description"])?;
        unchanged(&cloud.groups, &self.group, &["name", "revision_number"])?;
        if !cloud.routes.contains(&self.route) {
            return Err("the foreign route is gone".into());
        }
        let port = cloud.port(&self.port);
        let is_the_pair = |pair: &Value| pair["ip_address"] == self.route["destination"];
        if port.items("allowed_address_pairs").iter().any(is_the_pair)
            && port.items("security_groups").contains(&self.group["id"])
        {
            Ok(())
        } else {
            Err(format!("a port lost its foreign address pair or group: {port}"))
        }
    }
}
