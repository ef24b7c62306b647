use futures::future::{join_all, try_join_all};

use super::*;

#[tokio::test]
async fn each_kind_of_login_is_worded_as_keystone_wants() {
    let project = Named::Name { name: "p".into(), domain: Domain::Id("d".into()) };
    let by_name = ApplicationCredential::Name { name: "n".into(), user: Named::Id("u".into()) };
    let password = |user, scope| Login::Password { user, password: PASSWORD.into(), scope };
    let cases = [
        (
            password(user(), Scope::Project(project)),
            json!({
                "identity": {"methods": ["password"], "password": {"user": {
                    "name": "user", "domain": {"name": "Default"}, "password": PASSWORD,
                }}},
                "scope": {"project": {"name": "p", "domain": {"id": "d"}}},
            }),
        ),
        (
            password(Named::Id("u".into()), Scope::Trust("t".into())),
            json!({
                "identity": {"methods": ["password"], "password": {"user": {
                    "id": "u", "password": PASSWORD,
                }}},
                "scope": {"OS-TRUST:trust": {"id": "t"}},
            }),
        ),
        (
            Login::ApplicationCredential { credential: by_name, secret: "s".into() },
            json!({"identity": {
                "methods": ["application_credential"],
                "application_credential": {"name": "n", "user": {"id": "u"}, "secret": "s"},
            }}),
        ),
        (
            Login::Token { token: "t".into(), scope: Scope::Project(Named::Id("p".into())) },
            json!({
                "identity": {"methods": ["token"], "token": {"id": "t"}},
                "scope": {"project": {"id": "p"}},
            }),
        ),
    ];
    for (login, expected) in cases {
        let mock = Mock::healthy().await;
        let project = cloud(Config { login, ..mock.config() }).project().await.unwrap();
        assert_eq!(project.as_str(), "project");
        assert_eq!(*mock.state.logins.lock(), [json!({"auth": expected})]);
    }
}

#[tokio::test]
async fn a_token_without_a_scope_is_used_as_it_is() {
    let mock = Mock::healthy().await;
    let login = Login::Token { token: "token-77".into(), scope: Scope::Default };
    get_port(&cloud(Config { login, ..mock.config() })).await.unwrap();
    assert_eq!(mock.state.requests.lock()[0].headers["x-auth-token"], "token-77");
}

#[tokio::test]
async fn a_hundred_requests_share_one_login_and_one_more_after_a_revocation() {
    let mock = Mock::healthy().await;
    let cloud = mock.cloud();
    try_join_all((0..100).map(|_| get_port(&cloud))).await.unwrap();
    assert_eq!(mock.logins(), 1);

    mock.state.revoked.store(1, SeqCst);
    try_join_all((0..100).map(|_| get_port(&cloud))).await.unwrap();
    assert_eq!(mock.logins(), 2);
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires_whatever_our_clock_says() {
    let mock = Mock::healthy().await;
    let cloud = mock.cloud();
    for (minutes, logins) in [(0, 1), (40, 1), (10, 2)] {
        skip(Duration::from_mins(minutes)).await;
        try_join_all((0..10).map(|_| get_port(&cloud))).await.unwrap();
        assert_eq!(mock.logins(), logins);
    }
}

#[tokio::test]
async fn a_good_token_outlasts_a_failed_renewal() {
    let mock = Mock::healthy().await;
    let cloud = mock.cloud();
    cloud.project().await.unwrap();
    mock.state.keystone_down.store(true, SeqCst);
    skip(Duration::from_mins(50)).await;
    assert!(get_port(&cloud).await.unwrap().is_some());
    assert!(mock.logins() > 1);
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_and_never_shown() {
    let mock = Mock::healthy().await;
    let login = Login::Password { user: user(), password: "hunter2".into(), scope: Scope::Default };
    let cloud = cloud(Config { login, ..mock.config() });
    for outcome in join_all((0..20).map(|_| get_port(&cloud))).await {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthorized);
        assert_says(&error, &["Keystone", "req-1", "check the user, password"]);
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
    assert_eq!(mock.logins(), 1);
}

#[tokio::test]
async fn the_endpoint_follows_region_interface_and_overrides() {
    let mock = Mock::healthy().await;
    let path = async |config| {
        let endpoint = cloud(config).endpoint(Service::Network).await.unwrap();
        endpoint.map(|url| url.path().to_owned())
    };
    let within = |region: &str, interface| Config {
        region: Some(region.into()),
        interface,
        ..mock.config()
    };
    assert_eq!(path(mock.config()).await.unwrap(), "/network");
    assert_eq!(path(within("two", Interface::Internal)).await.unwrap(), "/two-internal");
    assert_eq!(path(within("one", Interface::Admin)).await, None);

    let mut overridden = within("one", Interface::Admin);
    overridden.endpoint_overrides.insert(Service::Network, mock.state.url.join("mine").unwrap());
    assert_eq!(path(overridden).await.unwrap(), "/mine");

    let error = get_port(&cloud(within("three", Interface::Public))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotInCatalog);
    assert_says(&error, &["Neutron", "\"three\"", "os-endpoint-type"]);
}

#[tokio::test]
async fn a_service_is_picked_up_when_it_appears_in_the_catalog() {
    let mock = Mock::healthy().await;
    mock.state.has_octavia.store(false, SeqCst);
    let cloud = mock.cloud();
    for _ in 0..5 {
        assert_eq!(cloud.endpoint(Service::LoadBalancer).await.unwrap(), None);
    }
    assert_eq!(mock.logins(), 1);

    mock.state.has_octavia.store(true, SeqCst);
    skip(Duration::from_secs(16)).await;
    assert!(cloud.endpoint(Service::LoadBalancer).await.unwrap().is_some());
}
