//! Compose projects, read as Compose reads them.

pub mod discovery;
pub mod generated;
pub mod mapping;
pub mod project;
pub mod resource;
pub mod roles;
pub mod service;
pub mod survey;

/// The variable that lists the files which Compose loads.
pub const FILE: &str = "COMPOSE_FILE";
/// The variable that names the project, and so its containers and volumes.
pub const PROJECT_NAME: &str = "COMPOSE_PROJECT_NAME";
