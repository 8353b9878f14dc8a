//! One file for each command.
//!
//! A [`Job`] writes to a folder, and continues where an earlier one stopped. [`Finished`] reads it.

mod cluster;
pub(crate) mod command;
mod copy;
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
mod recorded;
mod refit;
mod results;
pub(crate) mod run;
#[doc(hidden)]
pub mod schemas;
pub(crate) mod session;
pub(crate) mod similar;
mod status;
pub(crate) mod topics;
mod unused_settings;
pub(crate) mod update;

pub use self::cluster::{Round, order_resources, run_order};
pub use self::evaluate::{Evaluation, Part, Protocol, Spread, Trials};
pub use self::explain::{
    Explanation, LabelCount, LabelledNeighbour, LikelyClass, SourceEffect, TermEffect,
};
pub use self::finished::Finished;
pub use self::job::Job;
pub use self::pack::Packed;
pub use self::plan::Sizes;
pub use self::predict::Predicted;
pub use self::recommend::{Manuscript, Recommend, Recommendation, Recommendations};
pub use self::results::Prediction;
pub use self::run::RunSummary;
pub use self::similar::{Near, Node, Queries, Searched, Similar};
pub use self::status::{StageStatus, State, Status, StepStatus, status};
pub use self::topics::{Topic, Topics};
pub use self::update::{Drift, Updated};
pub use crate::classify::Classifier;
pub use crate::engine::cluster::{Workers, ready_orders};
pub use crate::engine::forecast::{Forecast, StageForecast};
pub use crate::engine::usage::StageUsage;
pub use crate::export::Format;
pub use crate::import::summary::ImportSummary;
pub use crate::input::{Inputs, Reading};
pub use crate::link::{LinkProtocol, LinkScores, NonEdges};
pub use crate::report::metrics::{Metrics, Scores};
pub use crate::settings::method::{Content, Method, Walk};
pub use crate::settings::resources::Resources;
pub use crate::settings::{PIPELINES, Settings, Split, Until};
pub use crate::similar::{By, Search};
pub use crate::structure::walk::Guidance;
