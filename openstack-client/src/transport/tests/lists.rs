use super::*;
use crate::request::pages::MAX_PAGES;

fn page(ids: &[&str], marker: Option<&str>) -> Response {
    let items: Vec<_> = ids.iter().map(|id| json!({"id": id})).collect();
    // As Octavia writes it behind a proxy: another origin, and none of the request's filters.
    let href = |marker| format!("http://127.0.0.1:1/v2/pools?limit=None&marker={marker}");
    let next = marker.map(|marker| json!({"rel": "next", "href": href(marker)}));
    ok(json!({"pools": items, "pools_links": Vec::from_iter(next)}))
}

async fn list(cloud: Cloud) -> Result<Vec<String>> {
    let request = cloud.api(Service::LoadBalancer).get("x", &["pools"]).query("name", "n");
    let pools: Vec<Value> = request.list("pools").await?;
    Ok(pools.iter().map(|pool| pool["id"].as_str().unwrap().to_owned()).collect())
}

#[tokio::test]
async fn every_page_keeps_the_origin_and_the_filters_and_repeats_are_dropped() {
    let mock = Mock::start(|seen| match seen.number {
        0 => page(&["a", "b"], Some("b")),
        _ => page(&["b", "c"], None),
    })
    .await;
    assert_eq!(list(mock.cloud()).await.unwrap(), ["a", "b", "c"]);
    assert_eq!(mock.targets()[1], "/load-balancer/v2.0/lbaas/pools?name=n&marker=b");
}

#[tokio::test]
async fn cinder_names_the_links_of_volume_types_in_the_singular() {
    let next = json!([{"rel": "next", "href": "/v3/types?marker=1"}]);
    let mock = Mock::start(move |seen| match seen.number {
        0 => ok(json!({"volume_types": [1], "volume_type_links": next})),
        _ => ok(json!({"volume_types": [2]})),
    })
    .await;
    let request = mock.cloud().api(Service::LoadBalancer).get("x", &["types"]);
    assert_eq!(request.list::<u8>("volume_types").await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn barbican_pages_by_offset() {
    let mock = Mock::start(|seen| match seen.number {
        0 => ok(json!({"secrets": [1], "next": "/v1/secrets?limit=1&offset=1"})),
        _ => ok(json!({"secrets": [2]})),
    })
    .await;
    let request = mock.cloud().api(Service::KeyManager).get("x", &["secrets"]);
    assert_eq!(request.list::<u8>("secrets").await.unwrap(), [1, 2]);
    assert_eq!(mock.targets()[1], "/key-manager/v1/secrets?offset=1");
}

#[tokio::test]
async fn a_list_starts_over_when_its_marker_is_deleted() {
    let mock = Mock::start(|seen| match seen.number {
        0 => page(&["a"], Some("a")),
        1 => reply(400, json!({"faultstring": "Supplied pagination marker 'a' is not valid."})),
        _ => page(&["b"], None),
    })
    .await;
    assert_eq!(list(mock.cloud()).await.unwrap(), ["b"]);
}

#[tokio::test]
async fn a_half_read_list_is_an_error_and_never_a_not_found() {
    let mock = Mock::start(|seen| match seen.target.contains("marker") {
        false => page(&["a"], Some("a")),
        true => reply(404, json!({"faultstring": "Pool a not found."})),
    })
    .await;
    assert_eq!(list(mock.cloud()).await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn an_answer_without_the_list_is_not_an_empty_list() {
    let mock = Mock::start(|_| ok(json!({"status": "ok"}))).await;
    assert_eq!(list(mock.cloud()).await.unwrap_err().kind(), ErrorKind::Malformed);
}

#[tokio::test]
async fn an_endless_list_is_refused() {
    let circle = Mock::start(|_| page(&["a"], Some("a"))).await;
    assert_says(&list(circle.cloud()).await.unwrap_err(), &["circle"]);

    let endless = Mock::start(|seen| page(&[], Some(&seen.number.to_string()))).await;
    let unlimited = Limit { requests_per_second: u32::MAX.try_into().unwrap(), ..Limit::default() };
    let config = Config { limits: [(Service::LoadBalancer, unlimited)].into(), ..endless.config() };
    assert_says(&list(cloud(config)).await.unwrap_err(), &["over 1000 pages"]);
    assert_eq!(endless.targets().len(), MAX_PAGES);
}
