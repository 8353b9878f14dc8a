//! One file for each command.
//!
//! A [`Job`] writes to a folder, and continues where an earlier one stopped. [`Finished`] reads it.

pub(crate) mod evaluate;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod finished;
pub(crate) mod job;
pub(crate) mod links;
pub(crate) mod pack;
pub(crate) mod plan;
pub(crate) mod predict;
pub(crate) mod recommend;
pub(crate) mod run;
pub mod schemas;
pub(crate) mod similar;
mod status;
pub(crate) mod topics;
mod unused_settings;
pub(crate) mod update;

pub use self::evaluate::{Evaluation, Part, Protocol, Spread, Trials};
pub use self::finished::Finished;
pub use self::job::Job;
pub use self::plan::Sizes;
pub use self::predict::Predicted;
pub use self::run::{RunSummary, Until};
pub use self::similar::{Near, Node, Queries, Similar};
pub use self::status::{StageStatus, State, Status, status};
pub use crate::engine::cluster::{Round, Workers, ready_orders, run_order};
pub use crate::engine::forecast::{Forecast, StageForecast};
pub use crate::settings::method::{Content, Method, Walk};
pub use crate::settings::resources::Resources;
pub use crate::settings::{PIPELINES, Settings, Split};
