//! The programs that the library and the filter know by name.

use berth_mover::treatment::Treatment;
use berth_programs::Kind;
use berth_programs::kinds::{GO_STARTERS, PROVISIONERS, UNMOVED};

/// The list, as it is installed beside the movers.
pub(super) fn known_programs() -> String {
    let of_kind = |treatment: Treatment, is_of: fn(Kind) -> bool| {
        let tools = berth_programs::all().filter(move |tool| is_of(tool.kind));
        tools.map(move |tool| treatment.line(tool.programs.iter()))
    };
    // With a filter on one of these, a whole command would have it.
    let starts_others = |kind| !matches!(kind, Kind::Server(_) | Kind::Client(_));
    of_kind(Treatment::Filter, |kind| matches!(kind, Kind::Server(_)))
        .chain(of_kind(Treatment::Spare, starts_others))
        .chain(UNMOVED.into_iter().chain([PROVISIONERS]).map(|it| Treatment::Spare.line(it.iter())))
        .chain([Treatment::Guide.line(GO_STARTERS.iter())])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_get_the_filter_and_what_starts_other_programs_does_not() {
        let list = known_programs();
        let of = |name: &str| {
            list.lines().rev().find_map(|it| Treatment::by_line(it.as_bytes(), name.as_bytes()))
        };
        assert_eq!(["hugo", "caddy"].map(of), [Some(Treatment::Filter); 2]);
        assert_eq!(["go", "task"].map(of), [Some(Treatment::Guide); 2]);
        assert_eq!(["docker", "turbo", "sh"].map(of), [Some(Treatment::Spare); 3]);
        assert_eq!(["terraform", "tsh", "limactl"].map(of), [Some(Treatment::Spare); 3]);
        assert_eq!(of("gh"), None);
    }
}
