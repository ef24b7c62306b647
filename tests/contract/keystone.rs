use harness::{Cloud, Value, ValueExt, json, unique};

use crate::{column, http};

contracts!(
    a_password_login_has_the_project_and_the_catalog,
    a_wrong_password_or_token_is_refused,
    an_application_credential_logs_in_without_a_scope,
);

async fn log_in(cloud: &Cloud, auth: Value) -> reqwest::Response {
    let url = format!("{}/auth/tokens", cloud.url("keystone"));
    http().post(url).json(&json!({"auth": auth})).send().await.unwrap()
}

fn by_password(cloud: &Cloud, password: &str) -> Value {
    let user = json!({"name": "tenant", "domain": {"name": "Default"}, "password": password});
    json!({
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"id": cloud.project_id()}},
    })
}

async fn a_password_login_has_the_project_and_the_catalog(cloud: Cloud) {
    let response = log_in(&cloud, by_password(&cloud, &cloud.account().password)).await;

    assert_eq!(response.status(), 201);
    assert!(response.headers().contains_key("x-subject-token"));
    assert!(response.headers()["x-openstack-request-id"].to_str().unwrap().starts_with("req-"));
    let token = &response.json::<Value>().await.unwrap()["token"];
    assert_eq!(token["project"]["id"], cloud.project_id());
    assert_eq!(token.text("expires_at").len(), "2026-01-01T00:00:00.000000Z".len());
    for (kind, name) in [("compute", "nova"), ("network", "neutron"), ("load-balancer", "octavia")]
    {
        let entry = token.items("catalog").iter().find(|entry| entry["type"] == kind).unwrap();
        let endpoints = entry.items("endpoints");
        assert_eq!(column(endpoints, "interface"), ["internal", "public"]);
        assert_eq!(column(endpoints, "url"), [cloud.url(name); 2]);
        assert_eq!(column(endpoints, "region_id"), [cloud.region(); 2]);
    }
}

async fn a_wrong_password_or_token_is_refused(cloud: Cloud) {
    let login = log_in(&cloud, by_password(&cloud, "wrong")).await;
    let ports = format!("{}/v2.0/ports", cloud.url("neutron"));
    let request = http().get(ports).header("x-auth-token", "wrong").send().await.unwrap();

    let message = "The request you have made requires authentication.";
    for response in [login, request] {
        assert_eq!(response.status(), 401);
        let expected = json!({"error": {"code": 401, "title": "Unauthorized", "message": message}});
        assert_eq!(response.json::<Value>().await.unwrap(), expected);
    }
}

async fn an_application_credential_logs_in_without_a_scope(cloud: Cloud) {
    let path = format!("users/{}/application_credentials", cloud.account().user_id);
    let credential = cloud.keystone().create(&path, json!({"name": unique("contract")})).await;
    let proof = json!({"id": credential["id"], "secret": credential["secret"]});
    let identity = json!({"methods": ["application_credential"], "application_credential": proof});
    let scope = json!({"project": {"id": cloud.project_id()}});

    let unscoped = log_in(&cloud, json!({"identity": identity})).await;
    let scoped = log_in(&cloud, json!({"identity": identity, "scope": scope})).await;

    let token = &unscoped.json::<Value>().await.unwrap()["token"];
    assert_eq!(token["project"]["id"], cloud.project_id());
    assert_eq!(scoped.status(), 401);
    cloud.keystone().delete(&format!("{path}/{}", credential.id())).await;
}
