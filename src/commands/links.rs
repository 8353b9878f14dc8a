//! The command `links`: link prediction, scored on held-out edges.

use super::command::Command;
use super::job::Job;
use crate::engine::publish::LINKS;

use crate::engine::driver::{Driver, Within};
use crate::error::{Error, Result};
use crate::import::{Imported, Kind};
use crate::link::{self, Citations, LinkProtocol, LinkScores};
use crate::method::Steps;
use crate::settings::check_share;

fn score<D: Driver>(driver: &mut D, steps: &Steps, protocol: LinkProtocol) -> Result<LinkScores> {
    let no_edges = || Error::invalid("links needs a graph: give `edges`");
    let edges = steps.tables.edges().ok_or_else(no_edges)?;
    let graph = Citations { both_ways: edges.both_ways(), arcs: edges.citations() };
    let years = steps.tables.get(Kind::Years).map(Imported::table);

    let rule = steps.method.walk.reads_labels().then(|| steps.tables.rule(steps.settings));
    let roles = rule.map_or(Ok(None), |rule| steps.split(driver, rule))?;
    link::evaluate(driver, &graph, years, protocol, steps.method.seed, |driver, step, rest| {
        let walked = if steps.settings.inputs.directed { &rest.arcs } else { &rest.both_ways };
        let steps = Steps { graphs: Some((walked.clone(), rest.both_ways.clone())), ..*steps };
        steps.walk_and_embed(&mut Within(step, driver), roles.as_ref().map(|roles| &roles.train))
    })
}

impl Job<'_> {
    /// Holds out some edges, embeds the rest of the graph, scores how well they are found, and
    /// writes links.json. The `protocol` may be just the share to hold out.
    pub fn links(&self, protocol: impl Into<LinkProtocol>) -> Result<LinkScores> {
        let protocol = protocol.into();
        check_share("`hold-out`", protocol.hold_out)?;
        self.session(Command::Links, |session, tables| {
            let steps = Steps::new(&self.settings, tables);
            session.admit(|driver| score(driver, &steps, protocol).map(drop))?;
            let scores = score(&mut session.runner, &steps, protocol)?;
            session.publish_json(LINKS, &scores).map(|()| scores)
        })
    }
}
