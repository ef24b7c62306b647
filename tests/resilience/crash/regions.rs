use harness::{NodeExt, SHUTDOWN_TAINT, Server, UNINITIALIZED_TAINT, json, pod_cidrs};
use simulated_cloud::{Kind, SecondRegion};

use super::{Scenario, World, survives_a_crash_at_every_step};

impl World {
    fn second(&self) -> &SecondRegion {
        self.second_region.as_ref().unwrap()
    }

    fn far_server(&self, name: &str) -> Server {
        self.second().add_server(name).into()
    }
}

#[tokio::test]
async fn initialize_a_node_of_a_second_region() {
    struct Join;
    impl Scenario for Join {
        const NAME: &str = "node initialization in a second region";
        const HAS_SECOND_REGION: bool = true;

        async fn given(world: &World) {
            let port = json!({"port": 80, "nodePort": 30080});
            world.cluster.create_service("web", json!({"spec": {"ports": [port]}})).await;
            world.cluster.await_address("web").await;
            world.await_nothing_planned().await;
            // The next one has an address that no node of the first region has.
            world.second().add_servers("unused", 2);
        }

        async fn when(world: &World) {
            world.cluster.join_with(&world.far_server("far"), pod_cidrs(0)).await;
        }

        async fn then(world: &World) -> bool {
            assert_eq!(world.column(Kind::Member, "name"), ["node-0", "node-1"]);
            let node = world.cluster.node("far").await;
            !node.has_taint(UNINITIALIZED_TAINT)
                && node.label("topology.kubernetes.io/region") == Some(SecondRegion::NAME)
        }
    }
    survives_a_crash_at_every_step::<Join>().await;
}

#[tokio::test]
async fn taint_and_delete_nodes_of_a_second_region() {
    struct Lose;
    impl Scenario for Lose {
        const NAME: &str = "node loss in a second region";
        const HAS_SECOND_REGION: bool = true;

        async fn given(world: &World) {
            let [stopped, deleted] = ["stopped", "deleted"].map(|name| world.far_server(name));
            // With bare provider IDs, which the first region would answer with "not found".
            for server in [&stopped, &deleted] {
                world.cluster.join_initialized(server).await;
            }
            world.await_nothing_planned().await;
            world.second().set_server_status(&stopped.id, "SHUTOFF");
            world.second().delete_server(&deleted.id);
        }

        async fn when(world: &World) {
            for name in ["stopped", "deleted", "node-0"] {
                world.cluster.set_ready(name, false).await;
            }
        }

        async fn then(world: &World) -> bool {
            assert!(world.cluster.find_node("node-0").await.is_some());
            world.cluster.node("stopped").await.has_taint(SHUTDOWN_TAINT)
                && world.cluster.find_node("deleted").await.is_none()
        }
    }
    survives_a_crash_at_every_step::<Lose>().await;
}
