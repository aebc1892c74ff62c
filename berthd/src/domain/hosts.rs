//! Shared hosts: long-lived programs that start commands for whoever asks.
//!
//! A host has the directory and the environment of whoever happened to start it, so neither says
//! anything about the commands that run under it.

use super::facts::{Ancestor, Lineage};

/// Multiplexers, process managers and terminals. A name that ends in `*` is only the start of one.
const HOSTS: &str = "abduco, alacritty, dtach, emacs, foot, ghostty, gnome-terminal*, iterm2, \
    itermserver*, kitty, konsole, nvim, pm2 v*, ptyxis*, screen, sshd, sshd-session, supervisord, \
    terminal, tmux, tmux:*, vim, wezterm*, xfce4-terminal, xterm, zellij";
/// Editors that have terminals, and that forward ports too.
const GRAPHICAL_EDITORS: &str = "code, code helper*, code-insiders, code-server, codium, cursor, \
    cursor helper*, windsurf, windsurf helper*, zed, zed-*";

/// Whether a process's name is in a list such as [`HOSTS`], whatever its case.
pub(super) fn is_listed(name: &str, list: &str) -> bool {
    list.split(", ").any(|entry| match entry.strip_suffix('*') {
        Some(start) => name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
        None => name.eq_ignore_ascii_case(entry),
    })
}

impl Ancestor {
    pub fn is_shared_host(&self) -> bool {
        is_listed(&self.name, HOSTS) || self.is_graphical_editor()
    }

    pub fn is_graphical_editor(&self) -> bool {
        is_listed(&self.name, GRAPHICAL_EDITORS)
    }
}

impl Lineage {
    /// The process, and those of its ancestors that are nearer to it than any shared host.
    pub fn below_host(&self) -> &[Ancestor] {
        let host = self.0.iter().skip(1).position(Ancestor::is_shared_host);
        &self.0[..host.map_or(self.0.len(), |above_first| above_first + 1)]
    }
}
