//! Opening a URL in the person's browser, or in a profile that is kept for one checkout.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use berth_disk::files::replace_unsynced;
use berth_disk::paths::Paths;
use berth_programs::browsers;
use berth_proto::error::Cannot;
use berth_proto::{Error, Result};

use crate::programs;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
/// A browser that cannot start says so within this time. One that can may never exit.
const FAILS_WITHIN: Duration = Duration::from_secs(1);
/// A browser has read the file that it was started with by this time.
const READ_WITHIN: Duration = Duration::from_secs(30);

/// Opens `url` with `$BROWSER`, else with the system's opener.
pub fn open(url: &str) -> Result<()> {
    let mut command = Command::new(chosen().unwrap_or_else(|| OPENER.into()));
    start(command.arg(url))
}

/// Opens a URL that holds a secret, and returns some time later. Any user can read a command line,
/// so the browser is given a private file that leads to the URL.
pub fn open_secret(url: &str, paths: &Paths) -> Result<()> {
    // A browser that is a snap can read no hidden directory.
    let home = paths.home.as_ref().filter(|home| home.join("snap").is_dir());
    let file = home.unwrap_or(&paths.state).join("berth-dashboard.html");
    let page = format!(
        "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={url}\"><a href=\"{url}\">berth</a>\n"
    );
    replace_unsynced(&file, page.as_bytes()).cannot(format_args!("write {}", file.display()))?;
    let address = reqwest::Url::from_file_path(&file).ok().ok_or("it is no absolute path");
    let opened = open(address.cannot(format_args!("open {}", file.display()))?.as_str());
    if opened.is_ok() {
        std::thread::sleep(READ_WITHIN);
    }
    let _ = std::fs::remove_file(file);
    opened
}

/// Opens `url` in a browser that keeps its cookies and settings in `profile`.
pub fn open_in_profile(url: &str, profile: &Path) -> Result<()> {
    let installed = || browsers::WITH_PROFILES.iter().find_map(|name| programs::find(name));
    let browser = chosen().map(PathBuf::from).or_else(installed).ok_or_else(|| {
        Error::not_found("no browser that takes a profile was found").hint(
            "Install Chrome, Chromium, Brave, Edge or Firefox, or set BROWSER to its program.",
        )
    })?;
    std::fs::create_dir_all(profile).cannot(format_args!("create {}", profile.display()))?;
    let is_root = nix::unistd::geteuid().is_root();
    start(Command::new(&browser).args(profile_flags(&browser, profile, is_root)).arg(url))
}

fn chosen() -> Option<OsString> {
    std::env::var_os("BROWSER").filter(|browser| !browser.is_empty())
}

fn profile_flags(browser: &Path, profile: &Path, is_root: bool) -> Vec<OsString> {
    if browser.file_name().is_some_and(|name| name.to_string_lossy().contains("firefox")) {
        return vec!["--profile".into(), profile.into()];
    }
    let mut directory = OsString::from("--user-data-dir=");
    directory.push(profile);
    // Chromium refuses to start as root with its sandbox on.
    let sandbox = is_root.then_some("--no-sandbox");
    let flags = ["--no-first-run", "--no-default-browser-check"].into_iter().chain(sandbox);
    flags.map(OsString::from).chain([directory]).collect()
}

/// Starts the program in a process group of its own, so that Ctrl-C here does not end the browser.
fn start(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let failed = |cause: String| {
        Error::failed(format!("cannot open a browser ({program}: {cause})"))
            .hint("Open the URL yourself, or set BROWSER to a browser's program.")
    };
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut child, started) =
        (command.spawn().map_err(|it| failed(it.to_string()))?, Instant::now());
    while started.elapsed() < FAILS_WITHIN {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => break,
            Ok(Some(status)) => return Err(failed(status.to_string())),
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_daemon_finds_the_profile_in_either_browsers_flags() {
        let profile = Path::new("/home/a b/.local/share/berth/profiles/shop-main");
        for browser in ["/usr/bin/chromium", "firefox-esr"] {
            let line = profile_flags(browser.as_ref(), profile, false).join(" ".as_ref());
            let line = format!("{} http://localhost:3000", line.display());
            assert_eq!(berth_disk::paths::profile_in(&line), Some("shop-main"));
            assert!(!line.contains("--no-sandbox"));
        }
    }
}
