//! Installing, upgrading and uninstalling berth as its users do.

#[cfg(target_os = "linux")]
mod installs;
mod moves;

/// An agent's session-start hook, as berth writes it.
const HOOK: &str = r#"PATH="${BERTH_STATE_DIR:-$HOME/.local/state/berth}/bin:$PATH" berth context --agent claude-code 2>/dev/null || true"#;
