//! Flags that can have no effect, because the table that they apply to is absent.
//!
//! One that asks for a method is refused, since the run would not do as it was told. One that only
//! tunes gets a note, so that a script can give the same flags to every data set. A pipeline's own
//! settings are meant for any data, and get neither.

use super::job::Job;
use crate::error::{Error, Result};
use crate::import::source::Source;
use crate::input::Table;
use crate::settings::Until;

/// Flags that apply only to some tables.
struct SettingGroup {
    /// The first step that uses them.
    from: Until,
    /// Any one of these will do.
    needs: &'static [Table],
    choosing: &'static [&'static str],
    tuning: &'static [&'static str],
}

const EDGES: SettingGroup = SettingGroup {
    from: Until::Import,
    needs: &[Table::Edges],
    choosing: &[],
    tuning: &[
        "directed",
        "weighted",
        "keep-cited",
        "edge-format",
        "source-column",
        "target-column",
        "weight-column",
    ],
};
const TEXT: SettingGroup = SettingGroup {
    from: Until::Import,
    needs: &[Table::Text],
    choosing: &[],
    tuning: &["text-column"],
};
const LABELS: SettingGroup = SettingGroup {
    from: Until::Import,
    needs: &[Table::Labels],
    choosing: &[],
    tuning: &["multi-label", "keep-label", "missing-label", "split", "test-from-year"],
};
const STRUCTURE: SettingGroup = SettingGroup {
    from: Until::Walk,
    needs: &[Table::Edges],
    choosing: &["walk", "p", "q"],
    tuning: &["num-walks", "walk-length", "window-size", "dimensions", "epochs", "negatives"],
};
const CONTENT: SettingGroup = SettingGroup {
    from: Until::Embed,
    needs: &[Table::Features, Table::Text],
    choosing: &["content"],
    tuning: &["content-dimensions"],
};
const CLASSIFIER: SettingGroup = SettingGroup {
    from: Until::Run,
    needs: &[Table::Labels],
    choosing: &["classifier"],
    tuning: &[],
};

impl Job<'_> {
    /// Refuses or notes the flags of the steps up to `until` that `source` has no table for.
    pub(crate) fn check_unused_settings(&self, source: &Source, until: Until) -> Result<()> {
        let method = self.settings.method.resolve();
        let groups = [EDGES, TEXT, LABELS, CLASSIFIER]
            .into_iter()
            .chain((!method.walk.crosses_attributes()).then_some(STRUCTURE))
            .chain(method.content.map(|_| CONTENT));
        let is_given = |flag: &&&str| self.settings.flags.contains(**flag);
        for SettingGroup { from, needs, choosing, tuning } in groups {
            if until < from || needs.iter().any(|&table| source.dataset.has(table)) {
                continue;
            }
            let needs = Vec::from_iter(needs.iter().map(|table| table.name())).join("` or `");
            if let Some(flag) = choosing.iter().find(is_given) {
                return Err(Error::invalid(format!("`{flag}` needs `{needs}`")));
            }
            for flag in tuning.iter().filter(is_given) {
                self.progress.note(format!("`{flag}` has no effect without `{needs}`"));
            }
        }
        Ok(())
    }
}
