//! Nothing acknowledged is lost, whatever goes wrong.
//!
//! `BERTH_FAULTS=long` runs these at full length, and `BERTH_SEED` replaces their seed.

mod clock;
mod crashes;
mod homes;
#[cfg(target_os = "linux")]
mod network;
mod socket;
mod stalls;
mod store;
mod text;

pub fn length(quick: usize, long: usize) -> usize {
    if std::env::var_os("BERTH_FAULTS").is_some_and(|it| it == "long") { long } else { quick }
}

fn rng() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("BERTH_SEED").map_or(1, |seed| seed.parse().unwrap()))
}
