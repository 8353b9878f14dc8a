//! The command `links`: link prediction, scored on held-out edges.

use super::job::Job;
use crate::engine::command::Command;
use crate::engine::publish::LINKS;
use crate::engine::runner::Within;
use crate::engine::stage::Driver;
use crate::error::{Error, Result};
use crate::link::{self, LinkScores};
use crate::method::Steps;
use crate::settings::check_share;

fn score<D: Driver>(driver: &mut D, steps: &Steps, share: f64) -> Result<LinkScores> {
    let no_edges = || Error::invalid("links needs a graph: give `edges`");
    let (graph, both_ways) = steps.graphs.as_ref().ok_or_else(no_edges)?;
    let method = &steps.settings.method;
    let rule = method.walk().reads_labels().then(|| steps.tables.rule(steps.settings));
    let roles = rule.map_or(Ok(None), |rule| steps.deal(driver, rule))?;
    link::evaluate(
        driver,
        graph,
        both_ways,
        share,
        method.seed(),
        |driver, step, graph, both_ways| {
            let steps = Steps { graphs: Some((graph.clone(), both_ways.clone())), ..*steps };
            steps
                .walk_and_embed(&mut Within(step, driver), roles.as_ref().map(|roles| &roles.train))
        },
    )
}

impl Job<'_> {
    /// Holds out a `share` of the edges, embeds the rest of the graph, scores how well they are
    /// told from non-edges, and writes links.json.
    pub fn links(&self, share: f64) -> Result<LinkScores> {
        check_share("`hold-out`", share)?;
        self.session(Command::Links, |session, tables| {
            let steps = Steps::new(&self.settings, tables);
            session.admit(|driver| score(driver, &steps, share).map(drop))?;
            let scores = score(&mut session.runner, &steps, share)?;
            session.publish_json(LINKS, &scores).map(|()| scores)
        })
    }
}
