//! Keeps the table in the chart's admission policy in step with the annotations.

use std::{collections::BTreeMap, env, fs};

use serde_json::json;

use super::{
    syntax::Syntax,
    table::{self as a, ANNOTATIONS, AnnotationInfo},
};

const TEMPLATE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../manifests/chart/templates/admission-policy.yaml");
const HEADER: &str = "{{- define \"occm.policy.annotations\" }}\n";

/// The annotations that each of a namespace's limits applies to.
const LIMITS: [(&str, &[&str]); 3] = [
    ("addresses", &[a::ADDRESS.key]),
    ("loadBalancers", &[a::ID.key]),
    (
        "networks",
        &[
            a::CLASS.key,
            a::SUBNET.key,
            a::NETWORK.key,
            a::PORT.key,
            a::MEMBER_SUBNET.key,
            a::FLOATING_NETWORK.key,
            a::FLOATING_SUBNET.key,
            a::FLOATING_SUBNET_PATTERN.key,
            a::FLOATING_SUBNET_TAGS.key,
        ],
    ),
];

/// All values are strings, because those of a CEL map must be of one type.
fn fields(row: &AnnotationInfo) -> BTreeMap<&'static str, String> {
    let name = row.key.rsplit('/').next().unwrap();
    let whole = |pattern| format!("^(?:{pattern})$");
    let mut fields = BTreeMap::from([("letters", name.replace('-', "")), ("takes", (row.takes)())]);
    let syntax = match (row.syntax)() {
        Syntax::Text { pattern, except } => {
            fields.insert("pattern", whole(pattern));
            fields.extend(except.map(|except| ("except", whole(except))));
            "text"
        }
        Syntax::Number { min, max } => {
            fields.extend([("min", min.to_string()), ("max", max.to_string())]);
            "number"
        }
        Syntax::Address => "address",
        Syntax::Ranges => "ranges",
    };
    fields.insert("syntax", syntax.into());
    fields.extend((row.accepts)("").then(|| ("mayBeEmpty", "true".into())));
    fields.extend(row.is_per_port().then(|| ("perPort", "true".into())));
    let limit = LIMITS.iter().find(|(_, keys)| keys.contains(&row.key));
    fields.extend(limit.map(|(limit, _)| ("limit", limit.to_string())));
    fields
}

#[test]
fn the_admission_policy_lists_every_annotation() {
    let rows = ANNOTATIONS.iter().map(|row| format!("{}: {}", json!(row.key), json!(fields(row))));
    let rows = Vec::from_iter(rows).join(",\n");
    let template = fs::read_to_string(TEMPLATE).unwrap();
    let (policy, _) = template.split_once(HEADER).unwrap();
    let expected = [policy, HEADER, "{\n", &rows, "\n}\n{{- end }}\n"].concat();
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(TEMPLATE, expected).unwrap();
    } else {
        assert_eq!(
            template, expected,
            "run the test with INSTA_UPDATE=always to rewrite the table"
        );
    }
}
