//! Five runs of each measure, and the rows that report them.

use crate::measures::{medians, row};

pub const RUNS: usize = 5;

/// One figure from each run.
#[derive(Clone, Copy)]
pub struct Runs(pub [f64; RUNS]);

impl Runs {
    /// Each run gives the medians of `rounds` rounds, which are numbered through all the runs.
    pub fn of<const N: usize>(
        rounds: usize,
        mut round: impl FnMut(usize) -> [f64; N],
    ) -> [Self; N] {
        Self::each(|run| medians(rounds, |index| round(run * rounds + index)))
    }

    pub fn each<const N: usize>(run: impl FnMut(usize) -> [f64; N]) -> [Self; N] {
        let runs: [[f64; N]; RUNS] = std::array::from_fn(run);
        std::array::from_fn(|measure| Self(runs.map(|run| run[measure])))
    }

    fn sorted(mut self) -> [f64; RUNS] {
        self.0.sort_by(f64::total_cmp);
        self.0
    }

    fn median(self) -> f64 {
        self.sorted()[RUNS / 2]
    }

    /// Each run's figure over the other's from the same run.
    fn over(self, other: Self) -> Self {
        Self(std::array::from_fn(|run| self.0[run] / other.0[run]))
    }

    /// The median, then the range.
    fn show(self, digits: usize, unit: &str) -> String {
        let [least, .., most] = self.sorted();
        format!("{:.digits$}{unit} ({least:.digits$}–{most:.digits$})", self.median())
    }

    pub fn faster(self, measure: &str, lsof: Self, target: f64) {
        let (ours, ratio) = (self.median(), lsof.over(self));
        let result = format!(
            "{ours:.1} ms: {} faster than `lsof` at {:.0} ms",
            ratio.show(0, "×"),
            lsof.median()
        );
        row(measure, result, format!("{target}× faster"), ratio.median() >= target);
    }

    pub fn at_most(self, measure: &str, (name, other): (&str, Self), target: f64) {
        let (ours, ratio) = (self.median(), self.over(other));
        let result =
            format!("{ours:.2} ms: {} of {name} at {:.2} ms", ratio.show(2, ""), other.median());
        row(measure, result, format!("at most {target}"), ratio.median() <= target);
    }

    pub fn within(self, measure: &str, digits: usize, unit: &str, target: f64) {
        row(
            measure,
            self.show(digits, unit),
            format!("at most {target}{unit}"),
            self.median() <= target,
        );
    }
}
