//! Every way to log in, against the lab's Keystone.

use harness::{Account, Cloud, Controller, Value, ValueExt, json, unique};
use simulated_cloud::{Fault, Service, SimulatedCloud};

use crate::support::{BINARY, World, assert_has};

async fn member_role(cloud: &Cloud) -> Value {
    cloud.admin().keystone().list("roles?name=member").await.remove(0)
}

#[tokio::test]
async fn a_password_works_with_only_a_domain_id_or_with_no_domain() {
    let world = World::new().await;
    let Account { name, password, .. } = world.cloud.account();

    for domain in ["domain-id = default", ""] {
        let keys =
            format!("username = {name}\npassword = {password}\ntenant-name = {name}\n{domain}");
        world.assert_works(world.logging_in_with(&keys)).await;
    }
}

#[tokio::test]
async fn a_user_of_another_domain_with_an_awkward_password_logs_in_to_the_project() {
    let world = World::new().await;
    let (keystone, project) = (world.cloud.admin().keystone(), world.cloud.account());
    let domain = keystone.create("domains", json!({"name": unique("staff")})).await;
    let user = json!({"name": "zoë", "domain_id": domain.id(), "password": r#" a#b;c"d\é "#});
    let user = keystone.create("users", user).await;
    let role = member_role(&world.cloud).await;
    let grant = format!("projects/{}/users/{}/roles/{}", project.project_id, user.id(), role.id());
    keystone.put(&grant, Value::Null).await;

    let keys = format!(
        r#"username = zoë
           password = " a#b;c\"d\\é "
           user-domain-name = {}
           tenant-name = {}
           tenant-domain-name = Default"#,
        domain.text("name"),
        project.name,
    );
    world.assert_works(world.logging_in_with(&keys)).await;
}

#[tokio::test]
async fn an_application_credential_works_by_id_or_name_whatever_stands_beside_it() {
    let world = World::new().await;
    let account = world.cloud.account();
    let path = format!("users/{}/application_credentials", account.user_id);
    let body = json!({"application_credential": {"name": unique("controller")}});
    let made = &world.cloud.keystone().post(&path, body).await["application_credential"];
    let (id, name, secret) = (made.id(), made.text("name"), made.text("secret"));

    for keys in [
        format!("application-credential-id = {id}\nusername =\ntenant-id ="),
        format!("application-credential-id = {id}\ntenant-id = {}", account.project_id),
        format!("application-credential-name = {name}\nusername = {}", account.name),
    ] {
        let keys = format!("{keys}\napplication-credential-secret = {secret}");
        let log = world.assert_works(world.logging_in_with(&keys).flag("--v=10")).await;
        assert!(!log.contains(secret), "{log}");
    }
}

#[tokio::test]
async fn a_trustee_acts_in_the_trustors_project() {
    let world = World::new().await;
    let (trustor, trustee) = (world.cloud.account(), world.cloud.trustee());
    let Account { user_id, password, project_id, .. } = trustee.account();
    let trust = json!({"trust": {
        "trustor_user_id": trustor.user_id,
        "trustee_user_id": user_id,
        "project_id": trustor.project_id,
        "impersonation": true,
        "roles": [{"name": "member"}],
    }});
    let trust = &world.cloud.keystone().post("OS-TRUST/trusts", trust).await["trust"];

    for keys in [
        format!("user-id = {user_id}\npassword = {password}"),
        format!("trustee-id = {user_id}\ntrustee-password = {password}\ntenant-id = {project_id}"),
    ] {
        let keys = format!("{keys}\ntrust-id = {}", trust.id());
        world.assert_works(world.logging_in_with(&keys)).await;
    }
}

#[tokio::test]
async fn a_token_works_as_it_is_or_scoped_anew() {
    let world = World::new().await;
    let token = world.cloud.token().await;

    for project in ["", world.cloud.project_id()] {
        let keys = format!("token = {token}\ntenant-id = {project}");
        let log = world.assert_works(world.logging_in_with(&keys).flag("--v=10")).await;
        assert!(!log.contains(&token), "{log}");
    }
}

#[tokio::test]
async fn variables_are_used_when_cloud_conf_has_no_credentials() {
    let world = World::new().await;
    let Account { name, password, .. } = world.cloud.account();
    let controller = world
        .controller()
        .global("[Global]")
        .env("OS_AUTH_URL", world.cloud.url("keystone"))
        .env("OS_USERNAME", name)
        .env("OS_PASSWORD", password)
        .env("OS_PROJECT_NAME", name)
        .env("OS_USER_DOMAIN_NAME", "Default");

    world.assert_works(controller).await;
}

#[tokio::test]
async fn a_wrong_password_is_reported_and_not_printed() {
    let world = World::new().await;
    let controller = world.controller().config("password = Zq7wrong").flag("--v=10").start().await;

    controller.await_log("HTTP 401").await;

    assert_has(&controller.logs(), &["Keystone", "HTTP 401", "request ID req-", "password"]);
    assert!(!controller.logs().contains("Zq7wrong"));
}

/// The lab's services have no `service_type`, so they refuse every credential with access rules.
#[tokio::test]
async fn a_refused_credential_with_access_rules_is_told_the_cause() {
    let cloud = Cloud::lab().await.new_empty_project().await;
    let path = format!("users/{}/application_credentials", cloud.account().user_id);
    let rules = json!([{"service": "network", "method": "GET", "path": "/v2.0/**"}]);
    let body = json!({"application_credential": {"name": "limited", "access_rules": rules}});
    let made = &cloud.keystone().post(&path, body).await["application_credential"];
    let keys = format!(
        "[Global]\nauth-url = {}\napplication-credential-id = {}\n\
         application-credential-secret = {}",
        cloud.url("keystone"),
        made.id(),
        made.text("secret"),
    );

    let run = Controller::without_cluster(BINARY, &cloud).global(keys).run(&["check"]).await;

    assert_has(&run.stdout, &["access rules lack GET /v2.1/servers/detail", "compute"]);
    assert_has(&run.stdout, &["Neutron takes a credential with", "service_type = network"]);
}

#[tokio::test]
async fn check_names_the_role_that_barbicans_old_policy_wants() {
    let simulated = SimulatedCloud::start().await;
    let refusal = json!({"code": 403, "description": "Secret(s) retrieval attempt not allowed"});
    simulated.traffic().inject(move |request| {
        (request.service == Service::Barbican).then(|| Fault::json(403, refusal.clone()))
    });
    let setup = Controller::without_cluster(BINARY, &Cloud::simulated(&simulated));

    let run = setup.load_balancers().run(&["check"]).await;

    assert_eq!(run.code, 0, "{run}");
    assert_has(&run.stdout, &["warn", "Barbican API", "tls-secret", "HTTP 403"]);
    assert_has(&run.stdout, &["the role creator"]);
}
