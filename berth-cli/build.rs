//! Shortens the start of `berth` on Linux, because shells and hooks call it all day.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| std::env::var(name).unwrap_or_default();
    let is_static = setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if setting("TARGET").ends_with("-linux-gnu") && !is_static {
        // The unwinder is linked in, because loading libgcc_s costs a twentieth of a call's time.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        // Relocating the client costs a tenth. The daemon keeps its random address, because it may
        // listen to the network.
        println!("cargo::rustc-link-arg-bin=berth=-no-pie");
    }
}
