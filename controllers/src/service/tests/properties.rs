//! What holds for every world. `PLANNER_CASES=50000` tries more of them, and `PLANNER_SEED=7`
//! tries one and prints its plans.

use std::{collections::HashSet, env, panic};

use load_balancer::{
    apply::FailureKind,
    step::{Priority, Step},
};

use super::{
    generate::Generator,
    invariants, of, reachability,
    world::{Run, World},
};
use crate::service::annotations as a;

fn for_each_seed(cases: u64, check: fn(Generator)) {
    let number = |name| env::var(name).ok().map(of::<u64>);
    let seeds = match number("PLANNER_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("PLANNER_CASES").unwrap_or(cases),
    };
    let fails = |seed: &u64| panic::catch_unwind(|| check(Generator::new(*seed))).is_err();
    let failed: Vec<_> = seeds.filter(fails).take(10).collect();
    assert!(failed.is_empty(), "failed with PLANNER_SEED set to any of {failed:?}");
}

/// Every step on the way is held to the invariants, and the last plan is empty.
#[test]
fn plans_converge_on_what_was_asked_and_break_no_invariant() {
    for_each_seed(600, |mut generator| {
        generator.live();
        generator.world.converge();
        invariants::check_end(&generator.world);
    });
}

/// A restart may write the pools in another order, and the model numbers members as they come.
fn without_member_ids(mut world: World) -> World {
    let pools = world.octavia.trees.iter_mut().flat_map(|tree| &mut tree.pools);
    pools.flat_map(|pool| &mut pool.members).for_each(|member| member.id = of("any"));
    world
}

#[test]
fn a_crash_after_any_write_ends_in_the_same_state() {
    for_each_seed(150, |mut generator| {
        generator.live();
        let mut undisturbed = generator.world.clone();
        let steps = undisturbed.converge().len();
        // A step is at most two writes.
        for writes in 1..2 * steps {
            let mut world = generator.world.clone();
            if world.run(writes).len() == steps {
                break;
            }
            world.converge();
            assert_eq!(
                without_member_ids(world),
                without_member_ids(undisturbed.clone()),
                "after a crash at write {writes}"
            );
        }
    });
}

#[test]
fn a_takeover_costs_one_write_unless_plan_announces_a_closing_and_loses_no_address() {
    for_each_seed(300, |mut generator| {
        generator.left_by_upstream();
        let world = &mut generator.world;
        let before = (world.address(), world.get(&a::ID).map(str::to_owned));
        let allocated = world.neutron.floating_ips.len();
        let is_announced = world.plan().findings.iter().any(|finding| finding.shuts_out_clients);
        let Run { taken: steps, interruptions, .. } = Run::new(world).finish();
        reachability::check_end(world);
        assert_eq!(world.neutron.floating_ips.len(), allocated);
        if is_announced {
            let asks_for_limits =
                world.asks_to_be_internal() || world.get(&a::SOURCE_RANGES).is_some();
            assert!(asks_for_limits, "an ordinary Service is closed");
        } else {
            assert_eq!(interruptions, []);
            invariants::check_takeover(world, &steps);
            assert_eq!((world.address(), world.get(&a::ID).map(str::to_owned)), before);
        }
    });
}

/// Whether each step is the refused one, or needs it directly or through others.
fn depends_on(steps: &[Step], refused: usize) -> Vec<bool> {
    let mut unmet = HashSet::new();
    let is_blocked = |(index, step): (usize, &Step)| {
        let mut needs = step.needs.iter().chain(&step.makes_room_for);
        let is_blocked = index == refused || needs.any(|goal| unmet.contains(goal));
        if is_blocked {
            unmet.extend(step.all_goals());
        }
        is_blocked
    };
    steps.iter().enumerate().map(is_blocked).collect()
}

/// Every step on the way is held to the invariants, so nothing that is done instead is unsafe.
#[test]
fn a_refused_step_holds_up_only_those_that_need_it_and_a_refused_narrowing_closes() {
    for_each_seed(300, |mut generator| {
        generator.live();
        generator.world.finish_pending_work();
        let steps = generator.world.plan().steps;
        for refused in steps.iter().filter(|it| it.action.is_in_cloud()) {
            let mut world = generator.world.clone();
            let fails = |action: &_| (*action == refused.action).then_some(FailureKind::Refused);
            world.feedback.refusals = Run::new(&mut world).failing(&fails).finish().refusals;
            if refused.narrows().is_some() && refused.priority != Priority::Close {
                reachability::check_nobody_else_is_in(&world);
            }

            let left = world.plan().steps;
            let Some(at) = left.iter().position(|step| step.action == refused.action) else {
                continue;
            };
            for (step, is_blocked) in left.iter().zip(depends_on(&left, at)) {
                assert!(is_blocked, "{} waits for {}", step.action, refused.action);
            }
        }
    });
}
