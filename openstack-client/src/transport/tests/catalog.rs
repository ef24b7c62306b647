use futures::future::join_all;

use super::*;

const A_WHILE: Duration = Duration::from_secs(16);

async fn list_pools(cloud: &Cloud) -> Result<Vec<Value>> {
    cloud.api(Service::LoadBalancer).get("pool_list", &["pools"]).list("pools").await
}

/// A catalog is read in the background, so this asks until `cloud` has `url` for Octavia.
async fn await_octavia_at(cloud: &Cloud, url: &Url) {
    let arrival = async {
        while cloud.endpoint(Service::LoadBalancer).await.unwrap().as_ref() != Some(url) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(240), arrival).await.expect("the new address");
}

#[tokio::test]
async fn a_moved_service_is_followed_however_its_old_address_fails() {
    let statuses = [502, 503, 500, 404, 403, 301, 200];
    for status in statuses.map(Some).into_iter().chain([None]) {
        let mock = Mock::start(move |seen| match status {
            Some(status) if seen.target.starts_with("/load-balancer") => {
                (StatusCode::from_u16(status).unwrap(), "<html>").into_response()
            }
            _ => ok(json!({"pools": []})),
        })
        .await;
        // A port that is bound and doesn't listen refuses connections.
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        if status.is_none() {
            let url = format!("http://{}", closed.local_addr().unwrap()).parse().unwrap();
            *mock.state.octavia_moved_to.lock() = Some(url);
        }
        let cloud = mock.cloud();
        cloud.project().await.unwrap();
        let moved = mock.state.url.join("moved").unwrap();
        *mock.state.octavia_moved_to.lock() = Some(moved.clone());
        skip(A_WHILE).await;

        list_pools(&cloud).await.unwrap_err();

        await_octavia_at(&cloud, &moved).await;
        list_pools(&cloud).await.unwrap();
    }
}

#[tokio::test]
async fn many_failures_lead_to_one_reading_of_the_catalog_in_a_while() {
    let mock = Mock::healthy().await;
    let cloud = mock.cloud();
    let grant = cloud.identity().grant(cloud.transport()).await.unwrap();
    for _ in 0..3 {
        skip(A_WHILE).await;
        let claims =
            (0..100).filter(|_| cloud.identity().should_reread_catalog(Service::Network, &grant));
        assert_eq!(claims.count(), 1);
    }
}

#[tokio::test]
async fn the_token_stays_in_use_when_the_catalog_cannot_be_read_again() {
    let mock = Mock::start(|seen| match seen.target.contains("pools") {
        true => StatusCode::NOT_FOUND.into_response(),
        false => ok(json!({"port": {}})),
    })
    .await;
    let cloud = mock.cloud();
    let grant = cloud.identity().grant(cloud.transport()).await.unwrap();
    mock.state.keystone_down.store(true, SeqCst);
    skip(A_WHILE).await;

    list_pools(&cloud).await.unwrap_err();
    // This waits for the login that is under way, if there is one.
    assert!(cloud.identity().replace(cloud.transport(), Some(&grant)).await.is_err());

    assert!(get_port(&cloud).await.unwrap().is_some());
}

/// An Octavia that enforces a credential's one rule, which allows reading under `prefix`.
async fn with_access_rule(prefix: &'static str) -> Mock {
    let mock = Mock::start(move |seen| {
        match seen.target.strip_prefix("/load-balancer").is_some_and(|it| it.starts_with(prefix)) {
            true => ok(json!({"pools": []})),
            false => StatusCode::UNAUTHORIZED.into_response(),
        }
    })
    .await;
    let rule = json!({"service": "load-balancer", "method": "GET", "path": format!("{prefix}**")});
    *mock.state.access_rules.lock() = json!([rule]);
    mock
}

#[tokio::test]
async fn access_rules_may_name_either_of_octavias_paths() {
    for prefix in ["/v2.0/", "/v2/"] {
        let mock = with_access_rule(prefix).await;
        list_pools(&mock.cloud()).await.unwrap();
        assert_eq!(mock.targets(), [format!("/load-balancer{prefix}lbaas/pools")]);
    }
}

#[tokio::test]
async fn a_path_that_the_access_rules_lack_is_named_and_holds_up_no_other() {
    let mock = with_access_rule("/v2.0/lbaas/pools").await;
    let cloud = mock.cloud();
    let api = cloud.api(Service::LoadBalancer);
    cloud.project().await.unwrap();
    skip(A_WHILE).await;

    let denied = (0..20).map(|_| api.get("listener_list", &["listeners"]).send());
    for outcome in join_all(denied).await {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Forbidden);
        assert_says(&error, &["access rules lack GET /load-balancer/v2.0/lbaas/listeners"]);
    }

    assert_eq!(mock.logins(), 2);
    assert!(!cloud.transport().throttle(Service::LoadBalancer).breaker.is_open());
    // The list of providers is optional, and upstream never asks for it.
    let providers = cloud.octavia_if_listed().await.unwrap().unwrap().providers().await;
    assert_eq!(providers.unwrap(), [""; 0]);
}
