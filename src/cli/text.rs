//! Results as people read them.

use std::borrow::Cow;
use std::path::PathBuf;

use bytesize::ByteSize;
use serde_json::Value;

use super::flags::with_flags;
use crate::commands::{
    Evaluation, Forecast, Round, RunSummary, Spread, StageForecast, State, Status, StepStatus,
    Trials,
};
pub(crate) use crate::progress::printable;
use crate::progress::steers;

/// A result that can be shown without `--json`.
pub trait Text {
    /// Whole lines.
    fn text(&self) -> String;
}

/// Output with what could still steer a terminal written as in JSON, where it keeps its meaning.
pub fn escaped(text: &str) -> Cow<'_, str> {
    let is_unsafe = |letter: char| letter != '\n' && letter != '\t' && steers(letter);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |letter| match is_unsafe(letter) {
        true => format!("\\u{:04x}", u32::from(letter)),
        false => letter.into(),
    };
    text.chars().map(spell).collect()
}

/// Whole lines that are safe to print.
pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line) + "\n").collect()
}

/// Rows under a header. The first column is aligned left, and the others right.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> =
        [header.iter().map(|&name| name.into()).collect()].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    lines(rows.iter().map(|row| {
        let others =
            row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("{:width$}{}", row[0], others.collect::<String>(), width = widths[0])
            .trim_end()
            .into()
    }))
}

fn time(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{seconds:.1} s"),
        ..6000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

impl Text for RunSummary {
    fn text(&self) -> String {
        let metrics = &self.metrics;
        let mut said = Vec::new();
        let hashed = metrics
            .content
            .as_ref()
            .map(|content| content.hashed_columns)
            .filter(|&hashed| hashed > 0);
        said.extend(hashed.map(|hashed| {
            format!("{hashed} rare features share hashed columns, to fit the budget; a rerun with more --memory redoes them")
        }));
        said.extend((!metrics.protocol.is_empty()).then(|| metrics.protocol.clone()));
        for (name, scores) in &metrics.scores {
            let [micro, macro_] = [scores.micro_f1, scores.macro_f1].map(|score| 100.0 * score);
            let [low, high] = scores.interval.map(|end| 100.0 * end);
            said.push(format!(
                "{}: micro-F1 {micro:.1} ({low:.1} to {high:.1}), macro-F1 {macro_:.1} on {} nodes",
                name.replace('_', "-"),
                scores.nodes
            ));
        }
        said.push(format!("{} holds {}", self.out.display(), self.files.join(", ")));
        self.import.text() + &lines(said)
    }
}

impl Text for Forecast {
    fn text(&self) -> String {
        let row = |name: &str, memory, disk, seconds| {
            vec![
                name.into(),
                ByteSize(memory).to_string(),
                ByteSize(disk).to_string(),
                time(seconds),
            ]
        };
        let stage = |stage: &StageForecast| match stage.done {
            true => vec![stage.name.clone(), String::new(), String::new(), "done".into()],
            false => row(&stage.name, stage.memory, stage.disk, stage.seconds),
        };
        let rows = self.stages.iter().map(stage).chain([row(
            "whole run",
            self.memory,
            self.disk,
            self.seconds,
        )]);
        table(&["stage", "memory", "disk", "time"], rows)
            + "Memory and disk are upper bounds; times are estimates.\n"
    }
}

impl Status {
    fn headline(&self) -> String {
        let outlook = match self.share_done.zip(self.seconds_left) {
            Some((share, left)) => {
                format!("{:.0}% done, about {} left", (100.0 * share).floor(), time(left))
            }
            None => "the time left is not known yet".into(),
        };
        let again = "run the same command again";
        let state = match self.state {
            State::Running => {
                format!("{outlook}; running in {}", self.owner.as_deref().unwrap_or_default())
            }
            State::Finished => "finished".into(),
            State::Interrupted => format!("{outlook}; interrupted: {again} to continue"),
            State::Failed => {
                format!("failed: {}", with_flags(self.error.as_deref().unwrap_or_default()))
            }
            State::Incomplete => {
                format!("finished, but files are missing: {again} to restore them")
            }
        };
        format!("djcane {}: {state}", self.command)
    }

    /// The method's settings, as flags.
    fn method_flags(&self) -> Option<String> {
        let method = serde_json::to_value(&self.settings.as_ref()?.method).ok()?;
        let flags = method.as_object()?.iter().filter_map(|(name, value)| match value {
            Value::String(text) => Some(format!("--{name} {text}")),
            Value::Number(number) => Some(format!("--{name} {number}")),
            _ => None,
        });
        Some(Vec::from_iter(flags).join(" "))
    }
}

impl Text for Status {
    fn text(&self) -> String {
        let step = |step: &StepStatus| {
            let (done, seconds) = match step.share_done {
                ..=0.0 => ("waiting".into(), String::new()),
                share => (format!("{:.0}%", (100.0 * share).floor()), time(step.seconds)),
            };
            vec![step.name.clone(), done, seconds]
        };
        let outdated = |command| format!("the results of `djcane {command}` come from other files");
        let mut said: Vec<_> = self.outdated.iter().map(outdated).collect();
        said.extend(self.score.iter().map(|(name, score)| {
            format!("{}: micro-F1 {:.1}", name.replace('_', "-"), 100.0 * score)
        }));
        said.push(format!("files: {}", self.files.join(", ")));
        said.push(format!("release: {}", self.release));
        said.extend(self.method_flags().map(|flags| format!("method: {flags}")));
        said.extend(self.log.iter().map(|log| format!("log: {}", log.display())));
        let steps = (!self.steps.is_empty())
            .then(|| table(&["step", "done", "time"], self.steps.iter().map(step)));
        lines([self.headline()]) + &steps.unwrap_or_default() + &lines(said)
    }
}

impl Text for Evaluation {
    fn text(&self) -> String {
        let spread =
            |score: &Spread| format!("{:.1} ± {:.1}", 100.0 * score.mean, 100.0 * score.deviation);
        let row = |trials: &Trials| {
            let scores = [&trials.micro_f1, &trials.macro_f1]
                .into_iter()
                .chain(&trials.top_k_micro_f1)
                .chain(&trials.top_k_macro_f1);
            let mut row = Vec::from_iter(
                [trials.part.name().into(), trials.ratio.to_string()]
                    .into_iter()
                    .chain(scores.map(spread)),
            );
            row.resize(6, String::new());
            row
        };
        let header = ["part", "ratio", "micro-F1", "macro-F1", "top-k micro", "top-k macro"];
        let has_top_k = self.results.iter().any(|trials| trials.top_k_micro_f1.is_some());
        let top_k =
            has_top_k.then(|| "Under top-k, each test node is told how many labels it has.".into());
        table(&header[..if has_top_k { 6 } else { 4 }], self.results.iter().map(row))
            + &lines([self.protocol.clone()].into_iter().chain(top_k))
    }
}

impl Text for Vec<PathBuf> {
    fn text(&self) -> String {
        lines(self.iter().map(|path| path.display().to_string()))
    }
}

/// Nothing but orders, so that a script can loop until there are none.
impl Text for Round {
    fn text(&self) -> String {
        if let Self::Orders(orders) = self { orders.text() } else { String::new() }
    }
}
