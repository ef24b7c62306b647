use harness::{NodeExt, UNINITIALIZED_TAINT, ValueExt, eventually, pod_cidrs};
use simulated_cloud::Kind;

use super::{Scenario, World, survives_a_crash_at_every_step};

impl World {
    /// Whether exactly this server has routes, address pairs and tags, one for each family.
    fn routes_only_to(&self, index: Option<usize>) -> bool {
        let router = self.simulated.find(Kind::Router, self.cloud.router()).unwrap();
        let mut hops: Vec<_> = router.items("routes").iter().map(|it| it.text("nexthop")).collect();
        hops.sort_unstable();
        let server = index.map(|index| &self.servers[index]);
        let expected: Vec<_> = server.into_iter().flat_map(|it| [it.ipv4(), it.ipv6()]).collect();
        hops == expected
            && self.simulated.list(Kind::Port).iter().all(|port| {
                let routed = server.is_some_and(|server| server.port() == port.id());
                let counts = ["allowed_address_pairs", "tags"].map(|field| port.items(field).len());
                counts == [if routed { 2 } else { 0 }; 2]
            })
    }

    async fn is_routed(&self, index: usize) -> bool {
        let node = self.cluster.node(&self.servers[index].name).await;
        let available = node.condition("NetworkUnavailable").is_some_and(|it| it.status == "False");
        available && self.routes_only_to(Some(index))
    }

    async fn route_first_node(&self) {
        self.cluster.patch_node(&self.servers[0].name, pod_cidrs(0)).await;
        eventually("the routes", async || self.is_routed(0).await).await;
    }
}

#[tokio::test]
async fn initialize_and_route_a_node() {
    struct Join;
    impl Scenario for Join {
        const NAME: &str = "node initialization";

        async fn when(world: &World) {
            world.cluster.join_with(&world.servers[2], pod_cidrs(0)).await;
        }

        async fn then(world: &World) -> bool {
            let node = world.cluster.node(&world.servers[2].name).await;
            !node.has_taint(UNINITIALIZED_TAINT) && world.is_routed(2).await
        }
    }
    survives_a_crash_at_every_step::<Join>().await;
}

#[tokio::test]
async fn remove_a_nodes_routes() {
    struct Leave;
    impl Scenario for Leave {
        const NAME: &str = "route removal";

        async fn given(world: &World) {
            world.route_first_node().await;
        }

        async fn when(world: &World) {
            world.cluster.delete_node(&world.servers[0].name).await;
        }

        async fn then(world: &World) -> bool {
            world.routes_only_to(None)
        }
    }
    survives_a_crash_at_every_step::<Leave>().await;
}

#[tokio::test]
async fn move_a_range_to_another_node() {
    struct Move;
    impl Scenario for Move {
        const NAME: &str = "route move";

        async fn given(world: &World) {
            world.route_first_node().await;
        }

        async fn when(world: &World) {
            // The controller sees both changes at once, so that every run makes the same writes.
            world.controller.kill();
            world.cluster.delete_node(&world.servers[0].name).await;
            world.cluster.patch_node(&world.servers[1].name, pod_cidrs(0)).await;
            world.controller.restart();
        }

        async fn then(world: &World) -> bool {
            world.is_routed(1).await
        }
    }
    survives_a_crash_at_every_step::<Move>().await;
}
