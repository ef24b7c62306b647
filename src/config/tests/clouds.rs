use openstack_client::config::{Interface, Service, Trust};

use super::*;

/// Six lines.
const ONE: &str = "\
clouds:
  one:
    auth:
      auth_url: https://keystone.test
      username: u
      password: p
";

fn clouds_yaml(contents: impl Into<Vec<u8>>) -> Machine {
    cloud_conf("[Global]\nuse-clouds=true\nclouds-file=/c/clouds.yaml\n")
        .file("/c/clouds.yaml", contents)
}

fn with_password(password: &str) -> String {
    ONE.replace("password: p", &format!("password: {password}"))
}

#[test]
fn it_fills_only_what_cloud_conf_leaves_unset() {
    let more = "    region_name: theirs\n    interface: internalURL\n    regions: [a, {name: b}]\n    \
                load_balancer_endpoint_override: https://octavia.test\n    identity_api_version: 3\n";
    let machine = cloud_conf("[Global]\nuse-clouds\nregion=ours\npassword=\n")
        .file("/etc/openstack/clouds.yaml", format!("{ONE}{more}"));
    let client = machine.config().client;
    assert_eq!((client.region.as_deref(), client.interface), (Some("ours"), Interface::Internal));
    assert_eq!(client.endpoint_overrides[&Service::LoadBalancer].as_str(), "https://octavia.test/");
    assert_eq!((machine.secret().as_str(), machine.warnings()), ("p", vec![]));
}

#[test]
fn it_is_looked_for_in_order() {
    let places = ["/named", "/variable", "./clouds.yaml", "/h/.config/openstack/clouds.yml"];
    for (first, expected) in places.iter().enumerate() {
        let named = if first == 0 { "clouds-file=/named" } else { "" };
        let mut machine = cloud_conf(format!("[Global]\nuse-clouds\n{named}"))
            .env("HOME", "/h")
            .env("OS_CLIENT_CONFIG_FILE", if first <= 1 { "/variable" } else { "" })
            .file("/etc/openstack/clouds.yaml", ONE);
        for place in &places[first..] {
            machine = machine.file(place, ONE);
        }
        assert_eq!(machine.load().unwrap().sources, ["cloud.conf", expected].map(PathBuf::from));
    }
    let [error] = cloud_conf("[Global]\nuse-clouds").errors().try_into().unwrap();
    assert!(error.starts_with("cloud.conf:2: use-clouds: no clouds.yaml is in"), "{error}");
}

#[test]
fn one_of_several_clouds_must_be_chosen() {
    let two = format!("{ONE}{}", with_password("q").replace("clouds:\n  one", "  two"));
    let with = |keys| cloud_conf(format!("[Global]\n{keys}")).file("./clouds.yaml", two.as_str());
    assert_eq!(with("cloud=two").env("OS_CLOUD", "one").secret(), "q");
    assert_eq!(with("").env("OS_CLOUD", "two").secret(), "q");
    let has = r#""./clouds.yaml" has ["one", "two"]"#;
    assert_eq!(
        with("use-clouds").errors(),
        [format!("cloud.conf:1: cloud: none is chosen; {has}")]
    );
    assert_eq!(with("cloud=x").errors(), [format!("cloud.conf:2: cloud: \"x\" is unknown; {has}")]);
}

#[test]
fn secure_yaml_goes_over_it_and_a_profile_under_it() {
    let machine = clouds_yaml(format!("{ONE}    profile: vendor\n"))
        .file("/c/secure.yaml", "clouds: {one: {auth: {password: secure}}}")
        .file("/c/clouds-public.yaml", "public-clouds: {vendor: {region_name: r, password: x}}");
    assert_eq!(machine.secret(), "secure");
    assert_eq!(machine.config().client.region.as_deref(), Some("r"));
    assert_eq!(machine.load().unwrap().sources.len(), 4);
}

#[test]
fn values_that_look_like_numbers_or_booleans_stay_text() {
    for password in ["007", "1e5", "1.10", "0x1f", "no", "True", "2020-01-01", "a#b"] {
        assert_eq!(clouds_yaml(with_password(password)).secret(), password);
    }
}

#[test]
fn a_hidden_character_in_a_value_is_kept_with_a_warning() {
    let machine = clouds_yaml(with_password("a\u{200b}b"));
    assert_eq!(machine.secret(), "a\u{200b}b");
    assert!(machine.warnings()[0].starts_with("/c/clouds.yaml:6: password: the value holds"));
}

#[test]
fn anchors_and_merge_keys_work() {
    let file = "base: &base {auth_url: 'https://keystone.test', user_id: u, password: p}\n\
                clouds: {one: {auth: {<<: *base, password: q}}}";
    assert_eq!(clouds_yaml(file).secret(), "q");
}

#[test]
fn verify_false_in_any_spelling_is_honoured_with_a_warning() {
    for line in ["verify: false", "verify: \"False\"", "Verify: no", "insecure: true"] {
        let machine = clouds_yaml(format!("{ONE}    {line}\n"));
        assert_eq!(machine.config().client.tls.trust, Trust::Anyone, "{line}");
        let [warning] = machine.warnings().try_into().unwrap();
        assert!(warning.starts_with("/c/clouds.yaml:7: ") && warning.contains("not checked"));
    }
    let overruled = cloud_conf("[Global]\ncloud=one\ntls-insecure=false")
        .file("./clouds.yaml", format!("{ONE}    verify: false\n"));
    assert_eq!(overruled.config().client.tls.trust, Trust::SystemRoots);
}

#[test]
fn problems_have_the_line_and_the_name_used_in_that_file() {
    let more = "    interface: private\n    verify: maybe\n    region_nmae: r\n";
    insta::assert_snapshot!(clouds_yaml(format!("{ONE}{more}")).load().unwrap_err(), @r"
    the cloud configuration can't be used:
      error: /c/clouds.yaml:7: interface: expected public, internal or admin
      error: /c/clouds.yaml:8: verify: expected true or false
      warning: /c/clouds.yaml:9: this key is ignored; did you mean region_name?
    ");
    for (file, error) in [
        (with_password("*hunter2"), ":6: not valid YAML"),
        (with_password("@hunter2"), ":6: not valid YAML: unexpected character"),
        (with_password("[hunter2]"), ":6: not valid YAML"),
        (ONE.replace("  ", "\t"), ":2: not valid YAML: tabs disallowed"),
        (ONE.replace("username: ", "username:\u{a0}"), "not valid YAML"),
        (format!("```yaml\n{ONE}```"), ":1: not valid YAML"),
        (String::new(), "expected a cloud under the key clouds"),
        ("clouds: {one: {auth_type: v3oidcaccesstoken}}".into(), ":1: auth_type: expected"),
    ] {
        let [found] = clouds_yaml(file).errors().try_into().unwrap();
        assert!(found.contains(error) && !found.contains("hunter2"), "{found}");
        assert!(!found.contains('@'), "{found}");
    }
}

#[test]
fn a_list_of_one_region_is_that_region() {
    for list in
        ["[One]", "\n    - One", "[{name: One, values: {networks: []}}]", "[One, One]", "One"]
    {
        let machine = clouds_yaml(format!("{ONE}    regions: {list}\n"));
        assert_eq!(machine.config().client.region.as_deref(), Some("One"), "{list}");
        assert_eq!(machine.warnings(), [""; 0]);
    }
    for list in ["", "[]"] {
        assert_eq!(clouds_yaml(format!("{ONE}    regions: {list}\n")).config().client.region, None);
    }
}

#[test]
fn one_of_several_regions_must_be_chosen() {
    let several = format!("{ONE}    regions: [One, {{name: Two}}]\n");
    let [error] = clouds_yaml(several.as_str()).errors().try_into().unwrap();
    let expected = r#"/c/clouds.yaml:7: regions: there are several, ["One", "Two"]; choose one"#;
    assert!(error.starts_with(expected), "{error}");

    let chosen = clouds_yaml(format!("{several}    region_name: Two\n"));
    assert_eq!(chosen.config().client.region.as_deref(), Some("Two"));
    let unnamed = clouds_yaml(format!("{ONE}    regions: [One, {{nmae: Two}}]\n"));
    assert!(unnamed.errors()[0].contains("an item has no name"));
}
