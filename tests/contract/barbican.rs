use harness::{Cloud, Value, ValueExt, json, unique};

use crate::column;

contracts!(secrets_are_listed_by_the_start_of_their_name_a_page_at_a_time);

async fn secrets_are_listed_by_the_start_of_their_name_a_page_at_a_time(cloud: Cloud) {
    let (barbican, prefix) = (cloud.barbican(), unique("certificate"));
    for name in [format!("{prefix}-a"), format!("{prefix}-b"), format!("not-{prefix}")] {
        barbican.post("secrets", json!({ "name": name })).await;
    }
    let page = async |query: &str| {
        barbican.send("GET", &format!("secrets?name={prefix}%25&{query}"), Value::Null).await.body
    };
    let (first, last) = (page("limit=1").await, page("limit=1&offset=1").await);
    assert!(first.text("next").contains("offset=1") && last["next"].is_null());
    let both = [first.items("secrets"), last.items("secrets")].concat();
    assert_eq!(column(&both, "name"), [format!("{prefix}-a"), format!("{prefix}-b")]);

    let id = both[0].text("secret_ref").rsplit('/').next().unwrap();
    barbican.delete(&format!("secrets/{id}")).await;
    assert_eq!(page("limit=10").await.items("secrets"), &both[1..]);
}
