use cloud_config::{keys::FOREIGN_KEYS, schema::Section as _};
use controllers::service::settings::BlockedServices::{self, AllServices, PublicServices};

use super::*;
use crate::config::{
    keys::Section,
    safeguards::{SAFEGUARDS, Safeguard},
};

fn near_misses(more: &str) -> Vec<String> {
    let warnings = valid_and(more).load().unwrap().warnings;
    warnings.iter().filter(|it| it.is_near_miss()).map(ToString::to_string).collect()
}

fn settings(more: &str) -> LoadBalancerSettings {
    match valid_and(more).config().load_balancers {
        LoadBalancers::Enabled(settings) | LoadBalancers::Unconfigured(settings) => settings,
        LoadBalancers::Disabled => panic!("load balancers are off with {more}"),
    }
}

fn blocked(more: &str) -> Vec<BlockedServices> {
    settings(more).misspellings.iter().map(|it| it.blocks).collect()
}

#[test]
fn a_misspelt_or_misplaced_safeguard_blocks_what_it_might_have_prevented() {
    for (key, value, blocks) in [
        ("internal-lb", "true", Some(PublicServices)),
        ("floating-network-id", "n", Some(PublicServices)),
        ("floating-subnet-id", "s", Some(PublicServices)),
        ("floating-subnet", "s", Some(PublicServices)),
        ("floating-subnet-tags", "t", Some(PublicServices)),
        ("subnet-id", "s", Some(AllServices)),
        ("network-id", "n", Some(AllServices)),
        ("default-tls-container-ref", "r", Some(AllServices)),
        ("load-balancer-class", "c", Some(AllServices)),
        ("manage-security-groups", "true", None),
        ("node-selector", "dmz", None),
        ("max-shared-lb", "1", None),
    ] {
        for more in [
            format!("[LoadBalancer]\n{}={value}", &key[2..]),
            format!("[LoadBalancer]\n{}={value}", key.replace('-', "").to_uppercase()),
            format!("{key}={value}"),
            format!("[LoadBalancer]\n[Route]\n{key}={value}"),
            format!("[BlockStorage]\nbs-version=v3\n{key}={value}"),
            format!("[LoadBalancer]\n[LoadBalancr]\n{key}={value}"),
            format!("[Octavia]\nx{key}={value}"),
        ] {
            let [found] = near_misses(&more).try_into().expect(&more);
            assert!(found.contains(key), "{found}");
            let misspellings = settings(&more).misspellings.into_iter();
            let effects: Vec<_> = misspellings.map(|it| (it.message, it.blocks)).collect();
            assert_eq!(effects, Vec::from_iter(blocks.map(|blocks| (found, blocks))), "{more}");
        }
    }
}

#[test]
fn a_lost_load_balancer_header_is_one_near_miss_and_admits_no_new_service() {
    for header in [
        "[LoadBalancr]",
        "[load-balancers]",
        "[LoadBalancer \"a\"]",
        "#[LoadBalancer]",
        " ;; [loadbalancer]\n\n# Ours\n# are all internal",
    ] {
        for before in ["", "[LoadBalancerClass \"dmz\"]\n"] {
            let more = format!("{before}{header}\nsubnet-id=s\ninternal-lb=true");
            let [found] = near_misses(&more).try_into().expect(&more);
            assert!(found.contains("[LoadBalancer]"), "{found}");
            assert_eq!(blocked(&more), [AllServices]);
            let load_balancers = valid_and(&more).config().load_balancers;
            assert!(matches!(load_balancers, LoadBalancers::Unconfigured(_)), "{more}");
        }
    }
}

#[test]
fn a_class_is_guarded_like_the_section() {
    for (class, blocks) in [
        ("[LoadBalancerClass \"dmz\"]\nfloating-netwrok-id=n", &[PublicServices][..]),
        ("[LoadBalancerClass \"dmz\"]\ninternal-lb=true", &[PublicServices]),
        ("#[LoadBalancerClass \"dmz\"]\nfloating-network-id=n", &[PublicServices]),
        // A Service that names a class that isn't there is refused anyway.
        ("[LoadBalancerClas \"dmz\"]\nsubnet-id=s", &[]),
        ("[LoadBalancerClass]\nsubnet-id=s", &[]),
        ("[LoadBalancer \"dmz\"]\nsubnet-id=s", &[]),
    ] {
        let more = format!("[LoadBalancer]\nfloating-network-id=other\n{class}");
        assert_eq!(near_misses(&more).len(), 1, "{class}");
        assert_eq!(blocked(&more), blocks, "{class}");
    }
}

#[test]
fn a_near_miss_of_a_restraint_is_obeyed() {
    for more in ["[Node]\ndelete-mising=false", "[Nodes]\ndelete-missing=no", "delete-missing=0"] {
        assert!(!valid_and(more).config().delete_missing, "{more}");
        assert_eq!(near_misses(more).len(), 1, "{more}");
    }
    for more in ["[LoadBalancer]\nenable=false", "[LoadBalancr]\nenabled=off", "enabled=false"] {
        assert_eq!(valid_and(more).config().load_balancers, LoadBalancers::Disabled, "{more}");
        assert_eq!(near_misses(more).len(), 1, "{more}");
    }
    for more in ["[LoadBalancer]\nloadbalancer-class=c", "[LoadBalancr]\nload-balancer-class=c"] {
        assert_eq!(settings(more).load_balancer_class.as_deref(), Some("c"), "{more}");
    }
}

#[test]
fn what_would_have_prevented_nothing_is_no_near_miss() {
    for more in [
        "[LoadBalancer]\ninternl-lb=false\nenable=true\nsubnet-idd=\n[Node]\ndelete-mising",
        "[LoadBalancer]\ninternal-lb=false\ninternl-lb=true",
        "subnet-id=s\n[LoadBalancer]\nsubnet-id=s",
        "[LoadBalancer]\nenabled=false\ninternl-lb=true\n[LoadBalancerClas \"a\"]",
        "[LoadBalancer]\nmonitor-dealy=1s\ncreate-monitr=true\n[LoadBalancr]\nlb-provider=ovn",
        "[LoadBalancer]\n[Route]\nenabled=false\n[BlockStorage]\nenabled=false",
        "[Metrics]\nenabled=false\n[Nova]\n[Router]\nrouter-id=r",
        "# [LoadBalancer]\n# internal-lb=true\nregion=r",
        "[LoadBalancer]\n#[LoadBalancerClass \"a\"]\n#floating-subnet=a\nsubnet-id=s",
        "[LoadBalancer]\n# [Route]\nsubnet-id=s\n# [LoadBalancer]\nnetwork-id=n",
        "[LoadBalancer]\nuse-octavia=true\nnode-security-group=g\nfloating-subnet=a\n\
         [BlockStorage]\nbs-version=v3\ntrust-device-path=false\nignore-volume-az=true\n\
         node-volume-attach-limit=25\nrescan-on-resize=true\n[Global \"two\"]\nregion=two",
    ] {
        assert_eq!(near_misses(more), [""; 0], "{more}");
    }
}

#[test]
fn no_other_known_key_resembles_a_safeguard() {
    let known = Section::ALL.iter().copied().flat_map(Section::keys).map(|key| key.name);
    for name in known.chain(FOREIGN_KEYS) {
        let own = SAFEGUARDS.iter().map(|it| it.key.name).find(|own| *own == name);
        assert_eq!(Safeguard::resembling(name).map(|it| it.key.name), own);
    }
}

#[test]
fn a_near_miss_is_reported_once_however_many_warnings_there_are() {
    let slip = "[LoadBalancer]\ninternl-lb=true";
    let expected = "cloud.conf:6: internl-lb is unknown and ignored; did you mean internal-lb?";
    assert_eq!(valid_and(slip).warnings(), [expected]);
    assert_eq!(near_misses(&format!("{}{slip}", "unknown=1\n".repeat(100))).len(), 1);
}

#[test]
fn a_restraint_has_gone_missing_only_if_it_was_in_force_and_is_not_written() {
    let gone = |old: &str, new: &str| {
        let [old, new] = [old, new].map(|more| valid_and(more).config().opt_out_keys);
        new.gone_missing_since(&old).count()
    };
    let (kept, lifted) = ("[Node]\ndelete-missing=false", "[Node]\ndelete-missing=true");
    let misspelt = "[Node]\ndelete-mising=false";
    assert_eq!([gone(kept, ""), gone(misspelt, "")], [1, 1]);
    assert_eq!([gone(kept, lifted), gone(lifted, ""), gone(misspelt, misspelt)], [0, 0, 0]);
}
