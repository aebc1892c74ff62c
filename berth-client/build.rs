//! Shortens the start of `berth` on Linux, because shells and hooks call it all day.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        // The unwinder is linked in, because loading libgcc_s costs a twentieth of a call's time.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
