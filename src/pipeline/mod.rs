//! From settings to a finished run folder, and what can be done with one.
//!
//! A [`Job`] writes to a folder, and continues where an earlier one stopped. [`Finished`] reads it.

mod cluster;
mod command;
mod deliveries;
mod document;
mod evaluate;
mod export;
mod finished;
mod folder;
mod forecast;
mod idle;
mod job;
mod ledger;
mod links;
mod method;
mod newcomers;
mod outcome;
mod page;
mod plan;
mod predict;
mod publish;
mod resources;
mod run;
mod runner;
mod saved;
pub mod schemas;
mod settings;
mod sheets;
mod similar;
mod status;
mod steps;
mod tables;
mod usage;

pub use self::cluster::{Round, Workers, ready_orders, run_order};
pub use self::evaluate::{Evaluation, Part, Protocol, Spread, Trials};
pub use self::finished::Finished;
pub use self::forecast::{Forecast, StageForecast};
pub use self::job::Job;
pub use self::method::{Content, Method, Walk};
pub use self::plan::Sizes;
pub use self::predict::Predicted;
pub use self::resources::Resources;
pub use self::run::{RunSummary, Until};
pub use self::settings::{PIPELINES, Settings, Split};
pub use self::similar::{Near, Node, Queries, Similar};
pub use self::status::{StageStatus, State, Status, status};
