//! Man pages.

use berth_proto::error::Cannot;
use berth_proto::{Result, wire};
use clap::Command;
use clap_mangen::Man;

use super::{EXAMPLE_HEADING, commands};
use crate::daemon::berthd;

pub struct Page {
    pub file_name: String,
    pub text: String,
}

pub fn page(command: &Command) -> Result<Page> {
    let man = Man::new(command.clone()).source(format!("berth {}", wire::version()));
    let mut roff = Vec::new();
    man.render(&mut roff).cannot("make a man page")?;
    let untitled = format!(".SH EXTRA\n{EXAMPLE_HEADING}\n");
    let text = String::from_utf8_lossy(&roff).replace(&untitled, ".SH EXAMPLES\n");
    Ok(Page { file_name: man.get_filename(), text })
}

/// A man page for each command, and one for the daemon.
pub fn all_pages(root: &Command) -> Result<Vec<Page>> {
    let daemon = berthd::ask("--man").map(|roff| Page {
        file_name: "berthd.1".into(),
        text: String::from_utf8_lossy(&roff).into(),
    });
    commands(root).into_iter().map(page).chain([daemon]).collect()
}
