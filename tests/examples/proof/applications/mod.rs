//! The applications. Each file has one's generator, the commands that its makers tell a user to
//! type, and what is checked.

mod bun;
mod compose;
mod gitea;
mod nx;
mod pretalx;
mod rails;
mod todos;
mod tomcat;

pub struct Application {
    pub name: &'static str,
    pub about: &'static str,
    /// A bash script that makes the repository in `shop/`, and may put programs in `programs/bin/`.
    /// `debian` installs packages, and `$WORKSPACE` is berth's repository.
    pub install: &'static str,
    /// It panics if something crosses or fails.
    pub trial: fn(&Application),
}

pub const ALL: &[Application] = &[
    nx::APPLICATION,
    bun::APPLICATION,
    compose::APPLICATION,
    rails::APPLICATION,
    pretalx::APPLICATION,
    gitea::APPLICATION,
    tomcat::APPLICATION,
];
