//! `backtrail agents`, which lists a server's agents. Only a running server knows their states.

use anyhow::Result;
use backtrail_api::{AgentList, paths};

use crate::args::Format;
use crate::store::StoreOptions;
use crate::{output, render};

pub fn run(options: &StoreOptions, format: Format) -> Result<()> {
    let list: AgentList = options.require_server()?.get(paths::AGENTS)?;
    Ok(output::print(format, &list, |list| render::agents::table(&list.agents))?)
}
