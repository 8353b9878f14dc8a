//! The command `plan`: a forecast from the files, or from bare counts.

use super::command::Command;
use super::job::Job;
use super::run::Outputs;
use crate::budget::Budget;
use crate::engine::forecast::{Forecast, Forecaster};
use crate::engine::manifest::RunManifest;
use crate::engine::planner::Planner;
use crate::error::{Error, Result};
use crate::import::census::Census;
use crate::import::roles::MOST_CLASSES;
use crate::import::source::Source;
use crate::import::tables::{InputTable, Tables};
use crate::import::{Kind, MOST_NODES};
use crate::method::Steps;
use crate::settings::Until;

/// The size of a graph whose files need not exist.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    /// Its nodes.
    pub nodes: usize,
    /// Its edges.
    pub edges: usize,
    /// The columns of its features.
    pub features: usize,
    /// A node's features that are not zero; all of them, up to 128, unless given.
    pub values_per_node: Option<usize>,
    /// Its labelled nodes.
    pub labels: usize,
    /// Its classes; 10 unless given.
    pub classes: Option<usize>,
}

impl Sizes {
    fn tables(&self, directed: bool, weighted: bool) -> Result<Vec<InputTable>> {
        let values = self.values_per_node.unwrap_or(128).min(self.features);
        let classes = self.classes.unwrap_or(10);
        let is_in_range = (1..=MOST_NODES).contains(&self.nodes)
            && self.edges <= 1 << 40
            && self.features <= MOST_NODES
            && values <= 1 << 16
            && self.labels <= self.nodes
            && (1..=MOST_CLASSES).contains(&classes);
        if !is_in_range {
            return Err(Error::invalid(
                "these counts are past djcane's limits, or there are more labels than nodes",
            ));
        }
        let table = |(kind, records, keys)| {
            let census = Census { weighted, ..Census::of_size(kind, self.nodes, records, keys) };
            (records > 0).then_some(InputTable { kind, files: Vec::new(), census })
        };
        let tables = [
            (Kind::Edges { directed }, self.edges, 0),
            (Kind::Content, self.nodes * values, self.features),
            (Kind::Labels, self.labels, classes),
        ];
        let tables: Vec<_> = tables.into_iter().filter_map(table).collect();
        if tables.is_empty() {
            return Err(Error::invalid("with `nodes`, give a count of `edges` or `features`"));
        }
        Ok(tables)
    }
}

impl Job<'_> {
    fn forecast_after_import(
        &self,
        wanted: &[InputTable],
        planning: (Budget, Planner),
        then: impl Fn(&mut Forecaster, &Tables) -> Result<()>,
    ) -> Result<Forecast> {
        Forecaster::run((&self.folder()?, &self.progress), planning, |driver| {
            let tables = Tables::import(driver, wanted, None)?;
            then(driver, &tables)
        })
    }

    /// Forecasts the import of `wanted`, and the steps after it.
    pub(crate) fn forecast(
        &self,
        wanted: &[InputTable],
        until: Until,
        planning: (Budget, Planner),
    ) -> Result<Forecast> {
        self.forecast_after_import(wanted, planning, |driver, tables| {
            Outputs::forecast(driver, &Steps::new(&self.settings, tables), until)
        })
    }

    /// Counts the tables in the user's files unless they are imported already, and says if it did.
    pub(crate) fn count(
        &self,
        source: &Source,
        wanted: &mut [InputTable],
        planning: (Budget, Planner),
    ) -> Result<bool> {
        let imports = self.forecast_after_import(wanted, planning, |_, _| Ok(()));
        if imports.is_ok_and(|imports| imports.stages.iter().all(|stage| stage.done)) {
            return Ok(false);
        }
        InputTable::count(wanted, source, &self.progress).map(|()| true)
    }

    /// What [`run`](Self::run) would take, on the input files or on a graph of these `sizes`.
    /// Nothing is written to the folder.
    pub fn plan(&self, until: Until, sizes: Option<Sizes>) -> Result<Forecast> {
        self.settings.check()?;
        self.settings.resources.run(|budget| {
            let folder = self.folder()?;
            let mut manifest = RunManifest::read(&folder)?.load_input_files(&folder)?;
            let inputs = &self.settings.inputs;
            if let Some(sizes) = sizes {
                if self.settings.method.encoder.is_some() {
                    return Err(Error::invalid(
                        "to plan for an `encoder`, give the files of `text`",
                    ));
                }
                let wanted = sizes.tables(inputs.directed, inputs.weighted)?;
                return self.forecast(&wanted, until, (budget, self.planner(budget, None, "")?));
            }
            let scratch = self.settings.resources.temporary_folder();
            let source = Source::open(inputs, &scratch, budget.working())?;
            InputTable::check(&source, &self.settings, until)?;
            self.check_unused_settings(&source, until)?;
            self.fetch_encoder(until)?;
            let mut wanted =
                InputTable::all(&source, &self.settings, &mut manifest, &self.progress)?;
            let planner = self.planner(
                budget,
                manifest.unfinished.get(Command::from(until).name()),
                &self.fingerprint(&wanted)?,
            )?;
            self.count(&source, &mut wanted, (budget, planner))?;
            let mut forecast = self.forecast(&wanted, until, (budget, planner))?;
            // A slightly smaller graph may get wider vectors or more stages, and so cost more.
            wanted.iter_mut().for_each(|table| table.census.nodes = table.census.fewest_nodes());
            forecast.widen(self.forecast(&wanted, until, (budget, planner))?);
            Ok(forecast)
        })
    }
}
