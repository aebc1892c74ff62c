//! The editors in editors/, each in the real program.

mod code_server;
mod neovim;
mod variables;
mod vscode;
