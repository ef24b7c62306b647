use openstack_client::config::{ApplicationCredential, Scope};

use super::*;

fn global(keys: &str) -> Machine {
    cloud_conf(format!("[Global]\nauth-url=https://keystone.test\n{}", keys.replace(' ', "\n")))
}

#[track_caller]
fn user_and_scope(machine: &Machine) -> (Named, Scope) {
    match machine.config().client.login {
        Login::Password { user, scope, .. } => (user, scope),
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_domain_falls_back_on_the_shared_one_and_then_on_default() {
    let (id, name) = (|id: &str| Domain::Id(id.into()), |name: &str| Domain::Name(name.into()));
    for (keys, of_user, of_project) in [
        ("", name("Default"), name("Default")),
        ("domain-name=", name("Default"), name("Default")),
        ("domain-id=d domain-name=n", id("d"), id("d")),
        ("user-domain-name=a tenant-domain-name=b", name("a"), name("b")),
        ("domain-id=d user-domain-name=a", name("a"), id("d")),
        ("domain-name=n tenant-domain-id=b tenant-domain-name=c", name("n"), id("b")),
    ] {
        let machine = global(&format!("username=u password=p tenant-name=t {keys}"));
        let user = Named::Name { name: "u".into(), domain: of_user };
        let project = Named::Name { name: "t".into(), domain: of_project };
        assert_eq!(user_and_scope(&machine), (user, Scope::Project(project)), "{keys}");
    }
}

#[test]
fn an_id_beats_a_name() {
    let machine = global("username=u user-id=ui password=p tenant-name=t tenant-id=ti");
    let expected = (Named::Id("ui".into()), Scope::Project(Named::Id("ti".into())));
    assert_eq!(user_and_scope(&machine), expected);
}

#[test]
fn a_trust_replaces_the_project_and_its_trustee_the_user() {
    let keys = "user-id=u password=p tenant-id=t trustee-id=e trustee-password=q";
    let trusted = global(&format!("{keys} trust-id=r"));
    assert_eq!(user_and_scope(&trusted), (Named::Id("e".into()), Scope::Trust("r".into())));
    assert_eq!(trusted.secret(), "q");
    assert_eq!(user_and_scope(&global(keys)).0, Named::Id("u".into()));
    assert_eq!(global(keys).secret(), "p");
}

#[test]
fn an_application_credential_beats_a_password_and_says_so() {
    let machine = global(
        "password=p username=u application-credential-name=c application-credential-secret=s",
    );
    let Login::ApplicationCredential { credential, .. } = machine.config().client.login else {
        panic!("not an application credential");
    };
    let expected = ApplicationCredential::Name { name: "c".into(), user: named("u", "Default") };
    assert_eq!((credential, machine.secret().as_str()), (expected, "s"));
    assert_eq!(
        machine.warnings(),
        ["cloud.conf:3: password: ignored, since application-credential-secret is set"]
    );
}

#[test]
fn half_a_login_names_the_missing_half() {
    for (keys, error) in [
        ("", "there are no credentials"),
        ("username=u", "password is missing"),
        ("password=p", "needs username or user-id"),
        ("application-credential-id=c", "application-credential-secret is missing"),
        ("application-credential-secret=s", "needs application-credential-id"),
        ("application-credential-name=c application-credential-secret=s", "needs username"),
        ("token=t auth-url=", "auth-url is missing"),
        ("token=t auth-url=https://keystone.test/v2.0/", "v2.0 API is not supported"),
        ("token=t auth-url=https://u:p@keystone.test", "without a user or a password"),
    ] {
        let [found] = global(keys).errors().try_into().unwrap();
        assert!(found.contains(error), "{keys}: {found}");
    }
}

#[test]
fn variables_are_used_only_when_no_file_has_a_secret() {
    let with_variables = |machine: Machine| {
        machine
            .env("OS_AUTH_URL", "https://other.test")
            .env("OS_USERNAME", "env-user")
            .env("OS_PASSWORD", "env-password")
            .env("OS_PROJECT_ID", "env-project")
            .env("OS_REGION_NAME", "env-region")
    };
    let empty = with_variables(cloud_conf(""));
    let project = Scope::Project(Named::Id("env-project".into()));
    assert_eq!(user_and_scope(&empty), (named("env-user", "Default"), project));
    assert_eq!(empty.config().client.region.as_deref(), Some("env-region"));

    let complete = with_variables(valid_and(""));
    assert_eq!(user_and_scope(&complete), (Named::Id("u".into()), Scope::Default));
    assert_eq!(complete.config().client.region, None);

    let partial = with_variables(global("tenant-name=t"));
    assert_eq!(user_and_scope(&partial).1, Scope::Project(named("t", "Default")));
    assert_eq!(partial.config().client.auth_url.as_str(), "https://keystone.test/");
    assert_eq!(partial.secret(), "env-password");
}

#[test]
fn a_bad_variable_is_named() {
    let machine = global("").env("OS_TOKEN", "t").env("OS_INTERFACE", "private");
    let error = "$OS_INTERFACE: os-endpoint-type: expected public, internal or admin";
    assert_eq!(machine.errors(), [error]);
}
