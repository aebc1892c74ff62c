//! `berthd --diagnose`, which takes no lock and writes nothing.

use berth_disk::paths::Paths;
use berth_proto::diagnosis::{Diagnosis, LostProject, Overlap, PolicyFacts};
use berth_proto::{Result, wire};

use crate::domain::policy::Policy;
use crate::domain::policy::defaults::blocks;
use crate::domain::policy::range::Range;
use crate::observe::Host;
use crate::observe::platform::Platform;
use crate::store::{self, policy_file::PolicyFile};

const RESERVATIONS: &str = "/proc/sys/net/ipv4/ip_local_reserved_ports";
/// Outgoing connections need at least this many ports.
const FEWEST_EPHEMERAL: u32 = 4000;

/// How a system keeps outgoing connections off some ports.
enum Exclusion {
    /// Linux skips the ports on a list, which holds these now.
    Reserve(Vec<Range>),
    /// macOS can only narrow its range.
    Narrow,
}

pub fn run(paths: &Paths) -> Result<Diagnosis> {
    let host = Host::default();
    let loaded = PolicyFile::read_once(paths, host.system())?;
    Ok(Diagnosis {
        version: wire::version().into(),
        scanner: host.method().into(),
        sockets: host.sockets(Range::ALL).map(|all| all.len()).map_err(|cause| cause.to_string()),
        store: store::check_format(&paths.state).err(),
        policy: loaded
            .broken
            .clone()
            .map_or_else(|| Ok(facts(&loaded.policy, loaded.exists())), Err),
    })
}

fn facts(policy: &Policy, exists: bool) -> PolicyFacts {
    let lost = policy.projects.iter().filter(|project| !project.exists);
    PolicyFacts {
        exists,
        warnings: policy.warnings.clone(),
        names_provider: policy.names_provider,
        projects: policy.projects.len(),
        lost_projects: lost
            .filter_map(|it| Some(LostProject { name: it.name.clone(), path: it.path.clone()? }))
            .collect(),
        ephemeral: policy.ephemeral.to_string(),
        overlap: overlap(policy, &exclusion()),
    }
}

fn exclusion() -> Exclusion {
    if cfg!(target_os = "macos") {
        return Exclusion::Narrow;
    }
    let listed = std::fs::read_to_string(RESERVATIONS).unwrap_or_default();
    Exclusion::Reserve(listed.split(',').filter_map(|it| it.to_owned().try_into().ok()).collect())
}

fn overlap(policy: &Policy, exclusion: &Exclusion) -> Option<Overlap> {
    let numbers = policy.projects.iter().filter_map(|project| project.number);
    let used = [
        ("the project blocks", blocks(policy.base, numbers.fold(policy.project_max, u8::max))),
        ("the dynamic pool", policy.dynamic),
        ("the overflow pool", policy.overflow),
    ];
    let reserved = match exclusion {
        Exclusion::Reserve(reserved) => &reserved[..],
        Exclusion::Narrow => &[],
    };
    let outgoing = policy.ephemeral.without(reserved);
    let (parts, exposed): (Vec<String>, Vec<Range>) = used
        .into_iter()
        .filter(|(_, range)| outgoing.iter().any(|it| it.overlaps(*range)))
        .map(|(name, range)| (format!("{name} ({range})"), range))
        .unzip();

    let kept_clear = [reserved, &exposed].concat();
    let left = policy.ephemeral.without(&kept_clear).into_iter();
    let sysctl = match exclusion {
        Exclusion::Reserve(_) => {
            (left.map(Range::size).sum::<u32>() >= FEWEST_EPHEMERAL).then(|| {
                let ranges: Vec<_> = kept_clear.iter().map(Range::to_string).collect();
                format!("net.ipv4.ip_local_reserved_ports={}", ranges.join(","))
            })
        }
        Exclusion::Narrow => {
            let widest =
                left.filter(|gap| gap.size() >= FEWEST_EPHEMERAL).max_by_key(|it| it.size());
            widest.map(|Range { first, last }| {
                format!("net.inet.ip.portrange.first={first} net.inet.ip.portrange.last={last}")
            })
        }
    };
    let sysctl = sysctl.map(|settings| format!("sudo sysctl -w {settings}"));
    (!parts.is_empty()).then_some(Overlap { parts, sysctl })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::policy::defaults::System;

    fn overlap_of(dynamic: &str, system: &System, exclusion: &Exclusion) -> Option<Overlap> {
        overlap(&Policy::parse(&format!("pools.dynamic = '{dynamic}'"), system).unwrap(), exclusion)
    }

    #[test]
    fn linux_reserves_the_pool_beside_what_is_reserved_and_is_then_content() {
        let with =
            |reserved| overlap_of("40000-40999", &System::LINUX, &Exclusion::Reserve(reserved));
        let found = with(vec![Range::new(50000, 50009)]).unwrap();
        assert_eq!(found.parts, ["the dynamic pool (40000-40999)"]);
        assert_eq!(
            found.sysctl.unwrap(),
            "sudo sysctl -w net.ipv4.ip_local_reserved_ports=50000-50009,40000-40999"
        );
        assert_eq!(with(vec![Range::new(40000, 40999)]), None);
    }

    #[test]
    fn macos_narrows_its_range_only_if_enough_is_left() {
        let with = |dynamic| overlap_of(dynamic, &System::MACOS, &Exclusion::Narrow);
        assert_eq!(with("40000-40999"), None);
        assert_eq!(
            with("61000-61999").unwrap().sysctl.unwrap(),
            "sudo sysctl -w net.inet.ip.portrange.first=49152 net.inet.ip.portrange.last=60999"
        );
        assert_eq!(with("50000-65000").unwrap().sysctl, None);
    }
}
