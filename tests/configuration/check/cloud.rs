use harness::{Cloud, ValueExt, json, unique};
use simulated_cloud::{Fault, Service, SimulatedCloud};

use super::{NO_SUCH_ID, check, without_cluster};
use crate::support::{Authority, Front, unresolvable_url};

#[tokio::test]
async fn the_first_failing_layer_on_the_way_to_keystone_is_the_only_failure() {
    let (cloud, authority) = (Cloud::lab().await, Authority::new());
    let closed = Front::closed(cloud.url("keystone"));
    let front = Front::start(cloud.url("keystone"), &authority.issue("127.0.0.1")).await;
    let with =
        |keys| without_cluster(&cloud).config(keys).file("ca.pem", authority.certificate().pem());

    for (keys, layer, remedy) in [
        (format!("auth-url = {}", unresolvable_url()), "DNS", "auth-url"),
        (format!("auth-url = {}", closed.url()), "TCP", "firewalls"),
        (format!("auth-url = {}", front.url()), "TLS", "ca-file"),
        (format!("auth-url = {}", cloud.url("neutron")), "login", "auth-url"),
        ("password = Zq7wrong".to_owned(), "login", "password"),
    ] {
        let checked = check(&with(keys)).await;
        checked.assert_failed(&[layer]);
        checked.assert(layer, "failed", remedy);
        checked.assert("OpenStack", "skipped", "not logged in");
        assert!(!checked.run.to_string().contains("Zq7wrong"));
    }

    let checked = check(&with(format!("auth-url = {}\nca-file = ca.pem", front.url()))).await;
    checked.assert_failed(&[]);
    checked.assert("TLS", "ok", "ca-file");
}

#[tokio::test]
async fn a_wrong_region_fails_at_the_catalog() {
    let setup = without_cluster(&Cloud::lab().await).config("region = Nowhere").load_balancers();

    let checked = check(&setup).await;

    checked.assert_failed(&["Nova endpoint", "Neutron endpoint", "Octavia endpoint"]);
    checked.assert("Nova endpoint", "failed", r#"no public endpoint in region "Nowhere""#);
}

#[tokio::test]
async fn everything_named_that_does_not_exist_fails_under_its_key() {
    let cloud = Cloud::lab().await;
    let barbican = cloud.url("barbican");
    let setup = without_cluster(&cloud).config(format!(
        "[Networking]\npublic-network-name = absent\n\
         [LoadBalancer]\nlb-provider = absent\nflavor-id = {NO_SUCH_ID}\navailability-zone = absent\n\
         default-tls-container-ref = {barbican}/v1/secrets/{NO_SUCH_ID}\n\
         network-id = {NO_SUCH_ID}\nsubnet-id = {NO_SUCH_ID}\nmember-subnet-id = {NO_SUCH_ID}\n\
         floating-network-id = {NO_SUCH_ID}"
    ));

    let checked = check(&setup).await;

    let expected = [
        ("[Networking] public-network-name", "no network named \"absent\""),
        ("[LoadBalancer] lb-provider", "amphora"),
        ("[LoadBalancer] flavor-id", "Octavia doesn't have it"),
        ("[LoadBalancer] availability-zone", "Octavia doesn't have it"),
        ("[LoadBalancer] default-tls-container-ref", "Barbican has no secret"),
        ("[LoadBalancer] network-id", "sees no network"),
        ("[LoadBalancer] subnet-id", "sees no subnet"),
        ("[LoadBalancer] member-subnet-id", "sees no subnet"),
        ("[LoadBalancer] floating-network-id", "sees no network"),
    ];
    checked.assert_failed(&expected.map(|(name, _)| name));
    expected.iter().for_each(|(name, text)| checked.assert(name, "failed", text));
}

#[tokio::test]
async fn things_that_exist_but_do_not_fit_together_fail() {
    let cloud = Cloud::lab().await;
    let (public, private) = (cloud.network("public"), cloud.network("private"));
    let setup = without_cluster(&cloud).load_balancers().config(format!(
        "lb-provider = ovn\nlb-method = ROUND_ROBIN\nnetwork-id = {public}\n\
         [LoadBalancerClass \"a\"]\nfloating-network-id = {private}\n\
         [LoadBalancerClass \"b\"]\nfloating-subnet-id = {}\n\
         [LoadBalancerClass \"c\"]\nfloating-subnet = dmz-*\n\
         [LoadBalancerClass \"d\"]\nfloating-subnet-tags = absent",
        cloud.subnet("private-v4"),
    ));

    let checked = check(&setup).await;

    let expected = [
        ("[LoadBalancer] lb-method", "ovn refuses ROUND_ROBIN"),
        ("[LoadBalancerClass \"a\"] floating-network-id", "not an external network"),
        ("[LoadBalancerClass \"b\"] floating-subnet-id", "is not on network"),
        ("[LoadBalancerClass \"c\"] floating-subnet", "public-a"),
        ("[LoadBalancerClass \"d\"] floating-subnet-tags", "matches none"),
    ];
    checked.assert_failed(&expected.map(|(name, _)| name));
    expected.iter().for_each(|(name, text)| checked.assert(name, "failed", text));
    // The controller goes by the subnet, and serves.
    checked.assert("[LoadBalancer] subnet-id", "warning", "not on the network");
}

#[tokio::test]
async fn a_flavor_and_a_certificate_are_found_and_a_disabled_zone_fails() {
    let cloud = Cloud::lab().await;
    let (octavia, name) = (cloud.admin().octavia(), unique("checked"));
    let profile = |data: &str| json!({"name": name, "provider_name": "amphora", data: "{}"});
    let body = json!({"flavorprofile": profile("flavor_data")});
    let made = octavia.post("flavorprofiles", body).await;
    let flavor = json!({"name": name, "flavor_profile_id": made["flavorprofile"].id()});
    let flavor = octavia.post("flavors", json!({"flavor": flavor})).await;
    let body = json!({"availability_zone_profile": profile("availability_zone_data")});
    let made = octavia.post("availabilityzoneprofiles", body).await;
    let profile_id = made["availability_zone_profile"].id();
    let zone = json!({"name": name, "availability_zone_profile_id": profile_id, "enabled": false});
    octavia.post("availabilityzones", json!({"availability_zone": zone})).await;
    let secret = cloud.barbican().post("secrets", json!({"name": name})).await;
    let setup = without_cluster(&cloud).load_balancers().config(format!(
        "flavor-id = {}\navailability-zone = {name}\ndefault-tls-container-ref = {}",
        flavor["flavor"].id(),
        secret.text("secret_ref"),
    ));

    let checked = check(&setup).await;

    checked.assert_failed(&["[LoadBalancer] availability-zone"]);
    checked.assert("[LoadBalancer] availability-zone", "failed", "is disabled");
    checked.assert("[LoadBalancer] flavor-id", "ok", &name);
    checked.assert("[LoadBalancer] default-tls-container-ref", "ok", "Barbican has the secret");
}

#[tokio::test]
async fn a_spent_quota_fails_only_if_load_balancers_would_need_it() {
    let cloud = Cloud::lab().await.new_empty_project().await;
    cloud.set_network_quota(json!({"floatingip": 1, "port": 20, "security_group": 0})).await;
    cloud.set_load_balancer_quota(json!({"loadbalancer": 0, "listener": 5})).await;
    cloud.create_floating_ip(json!({})).await;
    let with = |keys| without_cluster(&cloud).config("[LoadBalancer]").config(keys);

    let checked = check(&with("")).await;
    checked.assert_failed(&["quota of load balancers", "quota of floating IPs"]);
    checked.assert("quota of floating IPs", "failed", "0 of 1 left");
    checked.assert("quota of listeners", "ok", "5 of 5 left");
    checked.assert("quota of ports", "ok", "of 20 left");

    let checked = check(&with("internal-lb\nmanage-security-groups")).await;
    checked.assert_failed(&["quota of load balancers", "quota of security groups"]);
}

#[tokio::test]
async fn a_catalog_without_octavia_fails_only_if_load_balancers_are_configured() {
    let simulator = SimulatedCloud::start().await;
    simulator.configure(|settings| settings.hidden_services = [Service::Octavia].into());
    let setup = || without_cluster(&Cloud::simulated(&simulator));

    check(&setup().load_balancers()).await.assert_failed(&["Octavia endpoint"]);
    check(&setup().load_balancers().config("enabled = false")).await.assert_failed(&[]);
    check(&setup()).await.assert_failed(&[]);
}

#[tokio::test]
async fn old_apis_get_warnings_that_say_what_they_lack() {
    let simulator = SimulatedCloud::start().await;
    simulator.configure(|settings| {
        settings.octavia_minor_version = 11;
        settings.hidden_extensions = ["extraroute-atomic"].into();
    });

    let checked =
        check(&without_cluster(&Cloud::simulated(&simulator)).load_balancers().routes()).await;

    checked.assert_failed(&[]);
    checked.assert("Octavia API", "warning", "2.11, which lacks source ranges");
    checked.assert("Neutron API", "warning", "without extraroute-atomic");
}

#[tokio::test]
async fn a_refusal_or_a_proxys_page_is_reported_as_such_and_not_as_an_absence() {
    let simulator = SimulatedCloud::start().await;
    simulator.traffic().inject(|request| {
        let refused = request.is("GET", "/loadbalancers").then(|| Fault::status(403));
        refused.or_else(|| request.is("GET", "/subnets/").then(|| Fault::html(404)))
    });

    let checked = check(&without_cluster(&Cloud::simulated(&simulator)).load_balancers()).await;

    checked.assert_failed(&["Octavia API", "[LoadBalancer] subnet-id"]);
    checked.assert("Octavia API", "failed", "the credential's roles");
    checked.assert("[LoadBalancer] subnet-id", "failed", "isn't Neutron's own");
}
