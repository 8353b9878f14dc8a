//! The settings that a run folder records, to show them and to continue with them.

use serde::{Deserialize, Serialize};

use super::command::Command;
use crate::budget::Budget;
use crate::engine::folder::RunFolder;
use crate::engine::record::{self, RELEASE};
use crate::error::Result;
use crate::import::tables::Tables;
use crate::settings::Settings;

/// A command that read the user's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct RecordedCommand {
    release: String,
    command: String,
    /// The settings as they were given, with absolute paths.
    pub given: Settings,
    /// The same, with every default spelled out.
    pub resolved: Settings,
}

impl RecordedCommand {
    pub fn new(command: Command, settings: &Settings, budget: Budget) -> Result<Self> {
        let given = settings.clone().with_absolute_paths()?;
        let mut resolved = given.clone();
        resolved.method = given.method.spelled_out(None, None);
        resolved.resources = given.resources.spelled_out(budget)?;
        Ok(Self { release: RELEASE.into(), command: command.name().into(), given, resolved })
    }

    /// Adds the defaults that follow from the size of `tables`.
    pub fn settle(&mut self, tables: &Tables) {
        let graph = tables.edges().map(|edges| edges.graph().shape);
        let content_rows = tables.content().map(|content| content.features().profile.rows);
        self.resolved.method = self.given.method.spelled_out(graph, content_rows);
    }

    pub fn read(folder: &RunFolder) -> Result<Option<Self>> {
        record::read(&folder.settings())
    }

    fn is_part_of_run(&self) -> bool {
        Command::PARTS_OF_RUN.iter().any(|part| part.name() == self.command)
    }

    /// Saves it, unless it is a side command such as `evaluate`, and the folder records a run.
    pub fn save(&self, folder: &RunFolder) -> Result<()> {
        if !self.is_part_of_run() && Self::read(folder)?.is_some_and(|old| old.is_part_of_run()) {
            return Ok(());
        }
        record::write(&folder.settings(), self)
    }
}
