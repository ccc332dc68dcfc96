//! The engine under virtual time, on a network whose every fault comes from a seed.
//!
//! `SIM_SEEDS=5000` lengthens the run, and `SIM_SEEDS=17..18` repeats one seed.

mod conditions;
mod kernel;
mod layout;
mod network;
mod nodes;
mod oracle;
mod reassembly;
mod trace;

mod calls;
mod garbage;
mod queues;
mod servers;
mod sweeps;
mod tables;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Runs `scenario` with each of its share of the seeds. It returns how many transactions it made.
fn for_each_seed(one_in: usize, scenario: impl Fn(u64) -> usize) {
    let wanted = std::env::var("SIM_SEEDS").unwrap_or("120".into());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let number = |text: &str| text.trim().parse::<u64>().expect("SIM_SEEDS is N or FIRST..END");
    let mut transactions = 0;
    for seed in (number(first)..number(end)).step_by(one_in) {
        transactions += catch_unwind(AssertUnwindSafe(|| scenario(seed))).unwrap_or_else(|panic| {
            println!("repeat this with SIM_SEEDS={seed}..{}", seed + 1);
            resume_unwind(panic)
        });
    }
    println!("{transactions} transactions");
    assert!(transactions > 0, "SIM_SEEDS names no seed");
}

/// Runs `work`, and checks that it gave back all the memory that it took.
fn without_leaking(work: impl FnOnce()) {
    assert_eq!(allocation_counter::measure(work).bytes_current, 0, "the engine kept memory");
}
