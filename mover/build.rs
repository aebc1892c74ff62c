//! Compiles this crate twice more: as the library that `LD_PRELOAD` names, and as the filter.
//!
//! Cargo cannot hand one target's output to another, so this runs `rustc` itself. Neither links
//! to anything, which lets the same files work under glibc and musl alike.

use std::env::{var, var_os};
use std::path::PathBuf;
use std::process::Command;

const FLAGS: &str = "--crate-name berth --edition 2024 --cfg as_library --cfg has_library \
    -C opt-level=2 -C panic=abort -C lto -C codegen-units=1 -C strip=symbols \
    -C link-arg=-nostdlib src/lib.rs";
/// A shell unloads a plugin that is none of its own, which `nodelete` prevents.
const LIBRARY: &str = "--crate-type cdylib -C target-feature=-crt-static -C force-unwind-tables \
    -C link-arg=-Wl,-z,nodelete";
const FILTER: &str = "--crate-type bin --cfg as_filter -C target-feature=+crt-static \
    -C relocation-model=static";

fn setting(name: &str) -> String {
    var(name).unwrap_or_default()
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    println!("cargo::rustc-check-cfg=cfg(as_library, as_filter, has_library)");
    let is_known = ["x86_64", "aarch64"].contains(&setting("CARGO_CFG_TARGET_ARCH").as_str());
    if setting("CARGO_CFG_TARGET_OS") != "linux" || !is_known {
        return Ok(());
    }
    println!("cargo::rustc-cfg=has_library");
    compile(LIBRARY, "libberth.so")?;
    // For musl, rustc would add start-up code of its own.
    let is_musl = setting("CARGO_CFG_TARGET_ENV") == "musl";
    let bare = if is_musl { " -C link-self-contained=no" } else { "" };
    compile(&[FILTER, bare].concat(), "berth-filter")
}

fn compile(flags: &str, name: &str) -> std::io::Result<()> {
    // Under `cargo clippy` the wrapper is the linter, which then sees the library's code too.
    let mut programs = ["RUSTC_WORKSPACE_WRAPPER", "RUSTC"].into_iter().filter_map(var_os);
    let mut rustc = Command::new(programs.find(|it| !it.is_empty()).unwrap_or("rustc".into()));
    rustc.args(programs).args(FLAGS.split(' ').chain(flags.split(' ')));
    rustc.args(["--target", &setting("TARGET")]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg("-o").arg(PathBuf::from(setting("OUT_DIR")).join(name));
    match rustc.status()?.success() {
        true => Ok(()),
        false => Err(std::io::Error::other(format!("rustc could not build {name}"))),
    }
}
