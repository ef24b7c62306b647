use cloud_config::schema::Section as _;
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::config::keys::Section;

const SECRET: &str = "Zq7Hunter2Xw";

fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', r"\n").replace('\t', r"\t"))
}

/// Real headers and keys, with values that are close to every type and often wrong.
fn plausible_file() -> impl Strategy<Value = String> {
    let section = select(Section::ALL.to_vec()).prop_flat_map(|section| {
        let names: Vec<_> = section.keys().map(|key| key.name).collect();
        let value = "|true|[-0-9.x]{1,22}[smh]?|https?://[a-z:@/]{0,9}|[\"\\\\#;~!&*(,= a-cé]{0,9}";
        let entries = vec((select(names), value), 0..6);
        (select(vec!["", "", " \"compute\""]), entries).prop_map(move |(subsection, entries)| {
            let lines = entries.iter().map(|(name, value)| format!("{name}={value}\n"));
            format!("[{}{subsection}]\n{}", section.name(), lines.collect::<String>())
        })
    });
    vec(section, 0..5).prop_map(|sections| sections.concat())
}

/// The secret amid the punctuation that both grammars give a meaning.
fn awkward_secret() -> impl Strategy<Value = String> {
    let noise = || "[\"'\\\\#;:=*&!|>%@{}\\[\\]\n\t -]{0,3}";
    (noise(), noise(), noise()).prop_map(|(a, b, c)| format!("{a}{SECRET}{b}{SECRET}{c}"))
}

fn everything_printed(machine: &Machine) -> String {
    match machine.load() {
        Ok(loaded) => format!("{loaded:?}"),
        Err(problems) => format!("{problems} {problems:?}"),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_file_loads_or_is_refused_with_a_reason(
        bytes in prop_oneof![
            vec(any::<u8>(), 0..200),
            "[\\[\\]\"\\\\#;= \r\na-cé:*&-]{0,80}".prop_map(String::into_bytes),
            plausible_file().prop_map(|more| format!("{VALID}{more}").into_bytes()),
        ],
    ) {
        let as_yaml = cloud_conf("[Global]\nuse-clouds").file("./clouds.yaml", bytes.clone());
        for machine in [cloud_conf(bytes), as_yaml] {
            prop_assert!(machine.load().err().is_none_or(|problems| !problems.errors.is_empty()));
        }
    }

    #[test]
    fn any_quoted_value_and_class_name_read_back(
        password in "[^\0\r]{1,40}|[\"\\\\#; \n\tn]{1,12}",
        class in "[^\0\r\n\t]{1,20}|[\"\\\\#;\\] ]{1,8}",
    ) {
        let more = format!("password = {}\n[LoadBalancerClass {}]", quoted(&password), quoted(&class));
        prop_assert_eq!(valid_and(&more).secret(), password);
        prop_assert!(valid_and(&more).load_balancer().classes.contains_key(&class));
    }

    #[test]
    fn case_blanks_and_line_ends_change_nothing(more in plausible_file()) {
        let plain = format!("{VALID}{more}");
        let respell = |line: &str| match line.split_once('=') {
            Some((name, value)) => format!("\t{} = {value}\r\n", name.to_uppercase()),
            None => format!(" {} ; comment\r\n", line.to_lowercase()),
        };
        prop_assume!(!plain.contains("\\\n"));
        let respelt: String = plain.lines().map(respell).collect();
        let outcome = |file| format!("{:?}", cloud_conf(file).load().map(|loaded| loaded.config).map_err(|problems| problems.errors));
        prop_assert_eq!(outcome(plain), outcome(respelt));
    }

    #[test]
    fn a_secret_in_cloud_conf_is_never_printed(
        key in select(vec!["password", "token", "application-credential-secret", "pasword", ""]),
        separator in select(vec!["=", " = ", ": ", " ", "=\n"]),
        secret in awkward_secret(),
    ) {
        let printed = everything_printed(&valid_and(&format!("{key}{separator}{secret}\n")));
        prop_assert!(!printed.contains(SECRET), "{}", printed);
    }

    #[test]
    fn a_secret_in_clouds_yaml_is_never_printed(
        key in select(vec!["password: ", "password:", "pasword: ", "auth: ", "verify: ", ""]),
        secret in awkward_secret(),
    ) {
        let file = format!(
            "clouds:\n  one:\n    auth_url: https://keystone.test\n    user_id: u\n    {key}{secret}\n"
        );
        let machine = cloud_conf("[Global]\nuse-clouds").file("./clouds.yaml", file);
        let printed = everything_printed(&machine);
        prop_assert!(!printed.contains(SECRET), "{}", printed);
    }
}
