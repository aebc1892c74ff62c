//! berth against `lsof` and `ss`, as whole processes, side by side under load. Linux only.
//!
//! `cargo bench` runs every part; `cargo bench -- commands` runs one.

#[cfg(target_os = "linux")]
mod crowd;
#[cfg(target_os = "linux")]
mod daemon;
#[cfg(target_os = "linux")]
mod dashboard;
#[cfg(target_os = "linux")]
mod data;
#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod isolation;
#[cfg(target_os = "linux")]
mod library;
#[cfg(target_os = "linux")]
mod load;
#[cfg(target_os = "linux")]
mod measures;
#[cfg(target_os = "linux")]
mod runs;
#[cfg(target_os = "linux")]
mod strain;

fn main() {
    #[cfg(target_os = "linux")]
    measures::run();
    #[cfg(not(target_os = "linux"))]
    eprintln!("the benchmark compares with `ss`, and so runs on Linux only");
}
