//! What holds for every world. `PLANNER_CASES=50000` tries more of them, and `PLANNER_SEED=7`
//! tries one and prints its plans.

use std::{env, panic};

use super::{generate::Generator, invariants, of, reachability};
use crate::service::{annotations as a, step::Step};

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
            assert_eq!(world, undisturbed, "after a crash at write {writes}");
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
        let is_announced = world.plan().findings.iter().any(|finding| finding.closes);
        let steps = world.converge();
        reachability::check_end(world);
        assert_eq!(world.neutron.floating_ips.len(), allocated);
        if is_announced {
            let asks_for_limits =
                world.asks_to_be_internal() || world.get(&a::SOURCE_RANGES).is_some();
            assert!(asks_for_limits, "an ordinary Service is closed");
        } else {
            invariants::check_takeover(world, &steps);
            assert_eq!((world.address(), world.get(&a::ID).map(str::to_owned)), before);
        }
    });
}

/// Whatever the cloud refuses, nothing that is done instead lets in more than was asked for.
#[test]
fn a_refused_step_makes_no_later_one_unsafe() {
    for_each_seed(300, |mut generator| {
        generator.live();
        generator.world.finish_pending_work();
        let steps = generator.world.plan().steps;
        let reached = steps.iter().position(Step::ends_the_pass).map_or(steps.len(), |end| end + 1);
        for refused in (0..reached).filter(|index| steps[*index].is_in_cloud()) {
            generator.world.clone().run_past_refusal(&steps, refused);
        }
    });
}
