//! Checks of the policy, the store and the scanner, as `berthd --diagnose` describes them.

use berth_disk::paths::Paths;
use berth_proto::diagnosis::{Diagnosis, LostProject, Overlap, PolicyFacts};
use berth_proto::text::{count, list};

use super::finding::{Check, Finding};

const STORE: Check = Check("store");
const POLICY: Check = Check("policy");
const PROJECTS: Check = Check("projects");
const EPHEMERAL: Check = Check("ephemeral");
const SCANNER: Check = Check("scanner");

pub fn check(diagnosis: &Diagnosis, paths: &Paths) -> Vec<Finding> {
    let file = paths.abbreviate(&paths.policy);
    let mut findings =
        Vec::from_iter(diagnosis.store.iter().map(|it| STORE.error(it, "Upgrade berth.")));
    match &diagnosis.policy {
        Ok(policy) => findings.extend(sound_policy(policy, &file)),
        Err(broken) => findings.push(POLICY.fail(
            broken,
            format!("Fix {file}. A person can start afresh with `berth init --force`, which keeps a backup."),
        )),
    }
    findings.push(scanner(&diagnosis.scanner, &diagnosis.sockets));
    findings
}

fn sound_policy(policy: &PolicyFacts, file: &str) -> Vec<Finding> {
    let mut findings = vec![if policy.exists {
        POLICY.ok(format!("{file}, with {}", count(policy.projects, "project")))
    } else {
        POLICY.ok(format!("the defaults; `berth project add` creates {file}"))
    }];
    findings.extend(policy.warnings.iter().map(|it| POLICY.warn(it, format!("Edit {file}."))));
    findings.extend(policy.lost_projects.iter().map(|LostProject { name, path }| {
        PROJECTS.warn(
            format!("the directory of {name} is gone: {path}"),
            format!(
                "If it moved, run `berth env` in it. If not, delete [projects.{name}] from {file}."
            ),
        )
    }));
    findings.push(ephemeral(&policy.ephemeral, policy.overlap.as_ref(), file));
    findings
}

fn ephemeral(range: &str, overlap: Option<&Overlap>, file: &str) -> Finding {
    let Some(Overlap { parts, sysctl }) = overlap else {
        return EPHEMERAL.ok(format!("outgoing connections ({range}) take none of berth's ports"));
    };
    EPHEMERAL.warn(
        format!("outgoing connections use {range}, and can take a port in {}", list(parts)),
        match sysctl {
            Some(sysctl) => format!("Run `{sysctl}`, or move those ports in {file}."),
            None => {
                format!("Move those ports in {file}: a sysctl would leave too few for connections.")
            }
        },
    )
}

fn scanner(method: &str, sockets: &Result<usize, String>) -> Finding {
    match sockets {
        Err(cause) => SCANNER.fail(
            format!("cannot list sockets through {method}: {cause}"),
            "Run berth outside any sandbox that hides the system's sockets.",
        ),
        Ok(_) if method == "/proc/net" => {
            SCANNER.info("/proc/net, which is slower; this kernel offers no sock_diag")
        }
        Ok(sockets) => {
            SCANNER.ok(format!("{method}, which sees {}", count(*sockets, "listening socket")))
        }
    }
}
