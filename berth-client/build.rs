//! Links `berth` at a fixed address on Linux. Relocating it on every start costs a twentieth
//! of a call's time, and shells and hooks call it all day.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
