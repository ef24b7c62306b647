use std::sync::LazyLock;

use harness::{KeyPair, ServiceExt, Value, ValueExt, eventually, json, merged};
use simulated_cloud::Kind;

use super::{Scenario, World, survives_a_crash_at_every_step};
use crate::{INTERNAL, annotation};

const EVERYTHING: &str = "create-monitor = true\nmanage-security-groups = true";

/// A certificate and its renewal, the same in every run.
static ISSUES: LazyLock<[KeyPair; 2]> =
    LazyLock::new(|| ["web.example.com"; 2].map(KeyPair::ecdsa));

/// With fixed node ports, so that runs can be compared.
fn ports(numbers: &[u16]) -> Value {
    let port = |n: &u16| json!({"name": format!("p{n}"), "port": n, "nodePort": 30000 + n});
    json!({"spec": {"ports": numbers.iter().map(port).collect::<Vec<_>>()}})
}

impl World {
    async fn expose(&self, name: &str, patch: Value) {
        self.cluster.create_service(name, patch).await;
        eventually("the Service", async || self.ready_address(name).await).await;
    }

    async fn ready_address(&self, name: &str) -> Option<String> {
        let service = self.cluster.service(name).await;
        service.condition("LoadBalancerReady").filter(|ready| ready.status == "True")?;
        service.address().map(String::from)
    }

    /// Whether the Service is ready, at the one address that this column has.
    async fn serves_at(&self, name: &str, kind: Kind, field: &str) -> bool {
        self.ready_address(name).await.is_some_and(|address| self.column(kind, field) == [address])
    }

    async fn serves_publicly(&self, name: &str) -> bool {
        self.serves_at(name, Kind::FloatingIp, "floating_ip_address").await
    }

    fn listens_on(&self, ports: &[&str]) -> bool {
        self.column(Kind::Listener, "protocol_port") == ports
    }

    /// Whether Barbican holds one certificate, and a listener has it.
    fn has_one_certificate(&self) -> bool {
        let stored = self.column(Kind::Secret, "secret_ref");
        matches!(&stored[..], [only] if self.column(Kind::Listener, "default_tls_container_ref").contains(only))
    }

    fn guest(&self) -> Value {
        let shared = self.column(Kind::LoadBalancer, "id").remove(0);
        merged(ports(&[81]), annotation("load-balancer-id", shared))
    }

    async fn has_cleaned_up(&self, name: &str) -> bool {
        self.cluster.find_service(name).await.is_none()
            && self.simulated.list(Kind::LoadBalancer).is_empty()
            && self.simulated.list(Kind::FloatingIp).is_empty()
            && self.simulated.list(Kind::Secret).is_empty()
            && self.column(Kind::SecurityGroup, "name") == ["default"]
    }
}

#[tokio::test]
async fn create() {
    struct Create;
    impl Scenario for Create {
        const NAME: &str = "create";
        const CONFIG: &str = EVERYTHING;

        async fn when(world: &World) {
            world.cluster.create_service("web", ports(&[80])).await;
        }

        async fn then(world: &World) -> bool {
            world.serves_publicly("web").await
                && world.simulated.list(Kind::SecurityGroup).len() == 2
        }
    }
    survives_a_crash_at_every_step::<Create>().await;
}

#[tokio::test]
async fn update() {
    struct Update;
    impl Scenario for Update {
        const NAME: &str = "update";
        const CONFIG: &str = "create-monitor = true";

        async fn given(world: &World) {
            world.expose("web", ports(&[80, 81])).await;
        }

        async fn when(world: &World) {
            let ranges = json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}});
            world.cluster.patch_service("web", merged(ports(&[80, 82]), ranges)).await;
        }

        async fn then(world: &World) -> bool {
            world.listens_on(&["80", "82"])
                && world.column(Kind::Listener, "allowed_cidrs") == [r#"["192.0.2.0/24"]"#; 2]
                && world.serves_publicly("web").await
        }
    }
    survives_a_crash_at_every_step::<Update>().await;
}

#[tokio::test]
async fn share() {
    struct Share;
    impl Scenario for Share {
        const NAME: &str = "share";

        async fn given(world: &World) {
            world.expose("web", ports(&[80])).await;
        }

        async fn when(world: &World) {
            world.cluster.create_service("guest", world.guest()).await;
        }

        async fn then(world: &World) -> bool {
            world.listens_on(&["80", "81"]) && world.serves_publicly("guest").await
        }
    }
    survives_a_crash_at_every_step::<Share>().await;
}

#[tokio::test]
async fn unshare() {
    struct Unshare;
    impl Scenario for Unshare {
        const NAME: &str = "unshare";

        async fn given(world: &World) {
            world.expose("web", ports(&[80])).await;
            world.expose("guest", world.guest()).await;
        }

        async fn when(world: &World) {
            world.cluster.delete_service("guest").await;
        }

        async fn then(world: &World) -> bool {
            world.cluster.find_service("guest").await.is_none()
                && world.listens_on(&["80"])
                && world.serves_publicly("web").await
        }
    }
    survives_a_crash_at_every_step::<Unshare>().await;
}

#[tokio::test]
async fn switch_to_internal() {
    struct Switch;
    impl Scenario for Switch {
        const NAME: &str = "switch to internal";

        async fn given(world: &World) {
            world.expose("web", ports(&[80])).await;
        }

        async fn when(world: &World) {
            world.cluster.patch_service("web", annotation(INTERNAL, "true")).await;
        }

        async fn then(world: &World) -> bool {
            world.simulated.list(Kind::FloatingIp).is_empty()
                && world.serves_at("web", Kind::LoadBalancer, "vip_address").await
        }
    }
    survives_a_crash_at_every_step::<Switch>().await;
}

#[tokio::test]
async fn move_the_address() {
    struct Move;
    impl Scenario for Move {
        const NAME: &str = "address move";

        async fn given(world: &World) {
            world.expose("web", ports(&[80])).await;
        }

        async fn when(world: &World) {
            let floating = world.cloud.create_floating_ip(json!({"description": "mine"})).await;
            let patch = json!({"spec": {"loadBalancerIP": floating.text("floating_ip_address")}});
            world.cluster.patch_service("web", patch).await;
        }

        async fn then(world: &World) -> bool {
            world.column(Kind::FloatingIp, "description") == ["mine"]
                && world.serves_publicly("web").await
        }
    }
    survives_a_crash_at_every_step::<Move>().await;
}

#[tokio::test]
async fn delete() {
    struct Delete;
    impl Scenario for Delete {
        const NAME: &str = "delete";
        const CONFIG: &str = EVERYTHING;

        async fn given(world: &World) {
            world.cluster.put_tls_secret("web", &ISSUES[0]).await;
            world.expose("web", merged(ports(&[443]), annotation("tls-secret", "web"))).await;
        }

        async fn when(world: &World) {
            world.cluster.delete_service("web").await;
        }

        async fn then(world: &World) -> bool {
            world.has_cleaned_up("web").await
        }
    }
    survives_a_crash_at_every_step::<Delete>().await;
}

#[tokio::test]
async fn create_with_what_upstream_lacks() {
    struct Create;
    impl Scenario for Create {
        const NAME: &str = "create with a class, two families, TLS and metrics";
        const CONFIG: &str = "load-balancer-class = example.com/octavia";

        async fn when(world: &World) {
            world.cluster.put_tls_secret("web", &ISSUES[0]).await;
            let spec = json!({"spec": {"loadBalancerClass": "example.com/octavia", "ipFamilyPolicy": "RequireDualStack"}});
            let annotations = [
                ("lb-provider", "amphora"),
                ("tls-secret.443", "web"),
                ("x-forwarded-proto", "true"),
                ("metrics-enable", "true"),
                ("metrics-allow-cidrs", "192.0.2.0/24"),
            ];
            let annotations = annotations.into_iter().map(|(name, value)| annotation(name, value));
            world
                .cluster
                .create_service("web", annotations.fold(merged(ports(&[80, 443]), spec), merged))
                .await;
        }

        async fn then(world: &World) -> bool {
            world.serves_publicly("web").await
                && world.listens_on(&["443", "80", "9100"])
                && world.simulated.list(Kind::Member).len() == 8
                && world.has_one_certificate()
        }
    }
    survives_a_crash_at_every_step::<Create>().await;
}

#[tokio::test]
async fn renew_a_certificate() {
    struct Renew;
    impl Scenario for Renew {
        const NAME: &str = "certificate renewal";

        async fn given(world: &World) {
            world.cluster.put_tls_secret("web", &ISSUES[0]).await;
            world.expose("web", merged(ports(&[443]), annotation("tls-secret", "web"))).await;
        }

        async fn when(world: &World) {
            world.cluster.put_tls_secret("web", &ISSUES[1]).await;
        }

        async fn then(world: &World) -> bool {
            let requests = world.simulated.traffic().requests();
            requests.iter().any(|it| it.request.is("DELETE", "secrets"))
                && world.has_one_certificate()
        }
    }
    survives_a_crash_at_every_step::<Renew>().await;
}

/// Each run waits for the new load balancer's probes, so the disturbances are tests of their own.
mod replace {
    use super::*;
    use crate::crash::{Disturbance, survives};

    struct Replace;

    impl Scenario for Replace {
        const NAME: &str = "replacement";
        const CONFIG: &str = "manage-security-groups = true\nreplacement-keep-period = 0s\n\
            create-monitor = true\nmonitor-delay = 1s\nmonitor-timeout = 1s\nmonitor-max-retries-down = 1";

        async fn given(world: &World) {
            world
                .expose("web", merged(ports(&[80]), annotation("allow-replacement", "true")))
                .await;
        }

        async fn when(world: &World) {
            world.cluster.patch_service("web", annotation("lb-provider", "ovn")).await;
        }

        async fn then(world: &World) -> bool {
            assert_ne!(
                world.column(Kind::FloatingIp, "port_id"),
                ["null"],
                "the address is detached"
            );
            world.column(Kind::LoadBalancer, "provider") == ["ovn"]
                && world.serves_publicly("web").await
        }
    }

    #[tokio::test]
    async fn killed_before_each_write() {
        survives::<Replace>(&[Disturbance::KillBefore]).await;
    }

    #[tokio::test]
    async fn killed_after_each_write() {
        survives::<Replace>(&[Disturbance::KillAfter]).await;
    }

    #[tokio::test]
    async fn losing_each_reply() {
        survives::<Replace>(&[Disturbance::LoseReply]).await;
    }
}
