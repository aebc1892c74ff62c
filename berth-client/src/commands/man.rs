use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::rail::Tier;
use berth_proto::text::{count, printable};
use serde_json::json;

use super::{Access, Command};
use crate::context::Context;
use crate::manual::{markdown, roff};
use crate::term::output;

/// Print the man page, or write one for every command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth man --out ~/.local/share/man/man1")]
pub struct Args {
    /// Write the pages of berth, its commands and berthd into DIR
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Print the reference of every command as Markdown
    #[arg(long, conflicts_with = "out")]
    markdown: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let root = super::cli::definition();
        let text = match self.out {
            Some(directory) => return write_pages(&root, &directory, cx),
            None if self.markdown => markdown::reference(&root),
            None => roff::page(&root)?.text,
        };
        output::raw(text).map(|_| ExitCode::SUCCESS)
    }
}

fn write_pages(root: &clap::Command, directory: &Path, cx: &Context) -> Result<ExitCode> {
    let pages = roff::all_pages(root)?;
    fs::create_dir_all(directory).cannot(format_args!("create {}", directory.display()))?;
    let mut written = Vec::new();
    for page in pages {
        let path = directory.join(page.file_name);
        fs::write(&path, page.text).cannot(format_args!("write {}", path.display()))?;
        written.push(path.to_string_lossy().into_owned());
    }
    cx.out.result(&json!({ "written": written }), |_| {
        let directory = cx.paths.abbreviate(directory);
        format!("Wrote {} to {}.\n", count(written.len(), "page"), printable(&directory))
    })
}
