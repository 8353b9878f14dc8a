//! The topics as people read them.

use crate::cli::text::{Text, lines};
use crate::commands::topics::{Topic, Topics};

const SHOWN_NODES: usize = 3;

impl Topics {
    fn lines(&self, topic: &Topic) -> Vec<String> {
        let Topic { topic, name, size, words, central_nodes, trend, .. } = topic;
        let share = 100.0 * *size as f64 / self.nodes as f64;
        let trend = trend
            .zip(self.recent_from)
            .map(|(trend, year)| format!(", {trend:.2} times its earlier share since {year}"));
        let mut said = vec![format!(
            "{topic:>3}  {name}: {size} nodes ({share:.1}%){}",
            trend.unwrap_or_default()
        )];
        said.extend((!words.is_empty()).then(|| format!("     {}", words.join(" "))));
        said.extend(central_nodes.iter().take(SHOWN_NODES).map(|node| {
            format!("     {}  {}", node.node, node.title.as_deref().unwrap_or_default())
                .trim_end()
                .into()
        }));
        said
    }
}

impl Text for Topics {
    fn text(&self) -> String {
        Vec::from_iter(self.topics.iter().map(|topic| lines(self.lines(topic)))).join("\n")
    }
}
