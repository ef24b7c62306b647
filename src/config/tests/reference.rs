//! docs/cloud-conf.md must say what the table of keys says.

use std::fs;

use cloud_config::{
    keys::{GLOBAL, METADATA, RATE_LIMIT},
    schema::Declaration,
};

use super::*;
use crate::config::keys;

fn page() -> String {
    fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cloud-conf.md")).unwrap()
}

fn code(words: impl IntoIterator<Item = &'static str>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

fn key_table(keys: &[Declaration]) -> String {
    let row = |key: &Declaration| {
        let kind =
            format!("{:?}", key.kind).to_lowercase().replace("id", "ID").replace("url", "URL");
        format!("| `{}` | {kind} | {} |{} |\n", key.name, code(key.default), key.help)
    };
    let rows: String = keys.iter().map(row).collect();
    format!("| Key | Type | Default | Meaning |\n|---|---|---|---|\n{rows}")
}

fn yaml_table() -> String {
    let row = |key: &Declaration| {
        let [yaml, variables] = [key.yaml, key.variables].map(|names| code(names.iter().copied()));
        format!("| `{}` | {yaml} | {variables} |\n", key.name)
    };
    let rows: String = GLOBAL.iter().filter(|key| !key.yaml.is_empty()).map(row).collect();
    format!("| cloud.conf | clouds.yaml | Variable |\n|---|---|---|\n{rows}")
}

#[test]
fn the_page_has_every_table_as_declared() {
    use keys::*;
    let groups = [GLOBAL, NETWORKING, NODE, ROUTE, METADATA, LOAD_BALANCER, PLACEMENT, RATE_LIMIT];
    let page = page() + "\n";
    let tables = groups.map(key_table).into_iter().chain([yaml_table()]);
    let stale: Vec<_> = tables.filter(|table| !page.contains(&format!("{table}\n"))).collect();
    assert!(stale.is_empty(), "put these in docs/cloud-conf.md:\n\n{}", stale.join("\n"));
}

#[test]
fn the_pages_examples_load_without_a_warning() {
    let page = page();
    let examples: Vec<_> = page.split("```ini\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (example, _) = example.split_once("```").unwrap();
        let base = if example.contains("auth-url") { "" } else { VALID };
        assert_eq!(cloud_conf(format!("{base}{example}")).warnings(), [""; 0], "{example}");
    }
}
