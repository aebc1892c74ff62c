//! Compiles this crate a second time, as the library that `LD_PRELOAD` names.
//!
//! Cargo cannot hand one target's output to another, so this runs `rustc` itself. The library
//! links to nothing, which lets one file load under glibc and musl alike.

use std::env::{var, var_os};
use std::path::PathBuf;
use std::process::Command;

const FLAGS: &str = "--crate-name berth --crate-type cdylib --edition 2024 --cfg as_library \
    --cfg has_library -C opt-level=2 -C panic=abort -C lto -C codegen-units=1 -C strip=symbols \
    -C target-feature=-crt-static -C link-arg=-nostdlib -C force-unwind-tables src/lib.rs";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    println!("cargo::rustc-check-cfg=cfg(as_library, has_library)");
    let setting = |name| var(name).unwrap_or_default();
    let is_known = ["x86_64", "aarch64"].contains(&setting("CARGO_CFG_TARGET_ARCH").as_str());
    if setting("CARGO_CFG_TARGET_OS") != "linux" || !is_known {
        return Ok(());
    }
    println!("cargo::rustc-cfg=has_library");

    // Under `cargo clippy` the wrapper is the linter, which then sees the library's code too.
    let mut programs = ["RUSTC_WORKSPACE_WRAPPER", "RUSTC"].into_iter().filter_map(var_os);
    let mut rustc = Command::new(programs.find(|it| !it.is_empty()).unwrap_or("rustc".into()));
    rustc.args(programs).args(FLAGS.split(' ')).args(["--target", &setting("TARGET")]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg("-o").arg(PathBuf::from(setting("OUT_DIR")).join("libberth.so"));
    match rustc.status()?.success() {
        true => Ok(()),
        false => Err(std::io::Error::other("rustc could not build the library")),
    }
}
