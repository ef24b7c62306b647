//! `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.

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

    for exempt in ["example.test,127.0.0.1", "127.0.0.0/8"] {
        let controller = world.controller().env("NO_PROXY", exempt);
        world
            .assert_works(controller.env("HTTP_PROXY", proxy.url()).env("HTTPS_PROXY", proxy.url()))
            .await;
    }

    for url in [world.cloud.url("keystone"), world.cloud.url("nova"), world.cluster.url()] {
        assert!(!proxy.has_reached(url), "{url}");
    }
}
