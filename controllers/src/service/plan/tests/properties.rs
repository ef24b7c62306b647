//! What holds for every world. `PLANNER_CASES=50000` tries more of them, and `PLANNER_SEED=7`
//! tries one and prints its plans.

use std::{env, panic};

use super::{generate::Generator, invariants, of};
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
fn a_takeover_costs_one_write_and_interrupts_nothing() {
    for_each_seed(300, |mut generator| {
        generator.left_by_upstream();
        let world = &mut generator.world;
        let before = (world.address(), world.get(&a::ID).map(str::to_owned));
        let steps = world.converge();
        invariants::check_takeover(world, &steps);
        assert_eq!((world.address(), world.get(&a::ID).map(str::to_owned)), before);
    });
}
