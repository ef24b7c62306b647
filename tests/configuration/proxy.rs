//! `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.

use harness::json;
use url::Url;

use crate::support::{Authority, Front, Proxy, World};

#[tokio::test]
async fn each_scheme_goes_through_its_own_proxy() {
    let (world, authority) = (World::new().await, Authority::new());
    let keystone = Front::start(world.cloud.url("keystone"), &authority.issue("127.0.0.1")).await;
    let (plain, tunnel) = (Proxy::start().await, Proxy::start().await);
    let controller = world
        .controller()
        .config(format!("auth-url = {}\nca-file = ca.pem", keystone.url()))
        .file("ca.pem", authority.certificate().pem())
        .env("HTTP_PROXY", plain.url())
        .env("HTTPS_PROXY", tunnel.url());

    world.assert_works(controller).await;

    let nova = world.cloud.url("nova");
    assert!(tunnel.has_reached(&keystone.url()) && !plain.has_reached(&keystone.url()));
    assert!(plain.has_reached(nova) && !tunnel.has_reached(nova));
}

#[tokio::test]
async fn no_proxy_exempts_the_cloud_and_the_api_server() {
    let (world, proxy) = (World::new().await, Proxy::start().await);

    for exempt in ["example.test,127.0.0.1", "127.0.0.0/8", "*.corp.test, 127.0.0.1,"] {
        let controller = world.controller().env("NO_PROXY", exempt);
        world
            .assert_works(controller.env("HTTP_PROXY", proxy.url()).env("HTTPS_PROXY", proxy.url()))
            .await;
    }

    for url in [world.cloud.url("keystone"), world.cloud.url("nova"), world.cluster.url()] {
        assert!(!proxy.has_reached(url), "{url}");
    }
}

#[tokio::test]
async fn an_entry_with_a_port_exempts_only_that_port_for_either_client() {
    let world = World::new().await;
    let (keystone, api_server) = (world.cloud.url("keystone"), world.cluster.url());

    for (exempt, other) in [(keystone, api_server), (api_server, keystone)] {
        let proxy = Proxy::start().await;
        let controller = world
            .controller()
            .env("no_proxy", Url::parse(exempt).unwrap().authority())
            .env("http_proxy", proxy.url())
            .env("https_proxy", proxy.url().replace("http://", "") + "/");
        world.assert_works(controller).await;

        assert!(!proxy.has_reached(exempt), "{exempt}");
        assert!(proxy.has_reached(other) && proxy.has_reached(world.cloud.url("nova")), "{other}");
    }
}

#[tokio::test]
async fn a_kubeconfigs_own_proxy_outranks_no_proxy_and_may_speak_tls() {
    let (world, authority, proxy) = (World::new().await, Authority::new(), Proxy::start().await);
    let front = Front::start(&proxy.url(), &authority.issue("127.0.0.1")).await;
    let roots = std::fs::read_to_string(world.cluster.ca_file()).unwrap();
    let cluster = json!({
        "server": world.cluster.url(), "proxy-url": front.url(), "certificate-authority": "ca.pem",
    });
    let controller = world
        .reaching_the_cluster_by(cluster, json!({}))
        .file("ca.pem", roots + &authority.certificate().pem());

    world.assert_works(controller.env("NO_PROXY", "*")).await;

    assert!(proxy.has_reached(world.cluster.url()));
}

#[tokio::test]
async fn a_proxy_gets_its_password_from_both_clients() {
    let (world, proxy) = (World::new().await, Proxy::start().await);
    let url = proxy.url().replace("//", "//user:p%40ss@");

    world.assert_works(world.controller().env("HTTP_PROXY", &url).env("HTTPS_PROXY", &url)).await;

    assert!(proxy.has_reached(world.cluster.url()) && proxy.has_reached(world.cloud.url("nova")));
    assert_eq!(proxy.logins(), [Some("user:p@ss".to_owned())].into());
}
