//! Everything that a user can set, from a pipeline file and from flags.

pub(crate) mod method;
pub(crate) mod resolved;
pub(crate) mod resources;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::method::Method;
pub(crate) use self::resolved::Resolved;
use self::resources::Resources;
use crate::error::{Error, Result};
use crate::input::Inputs;
use crate::storage::file::folder_of;

/// The pipelines that are known by name.
pub const PIPELINES: [(&str, &str); 6] = [
    ("default", include_str!("../../pipelines/default.toml")),
    ("paper", include_str!("../../pipelines/paper.toml")),
    ("fast", include_str!("../../pipelines/fast.toml")),
    ("gat2vec", include_str!("../../pipelines/gat2vec.toml")),
    ("gat2vec-bip", include_str!("../../pipelines/gat2vec-bip.toml")),
    ("gat2vec-wl", include_str!("../../pipelines/gat2vec-wl.toml")),
];

/// A pipeline. Each key is named as its flag is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// The files to read. In a pipeline file, paths are relative to that file.
    #[command(flatten, next_help_heading = "Inputs")]
    pub inputs: Inputs,
    /// Which labels train, if no file says so.
    #[command(flatten, next_help_heading = "Split")]
    pub split: Split,
    /// How nodes are embedded and classified.
    #[command(flatten, next_help_heading = "Method")]
    pub method: Method,
    /// What the run may use.
    #[command(flatten, next_help_heading = "Resources")]
    pub resources: Resources,
    /// Drop the pipeline's value of a setting, such as directed; may be repeated
    #[arg(long, value_name = "SETTING", help_heading = "Method")]
    #[serde(skip)]
    pub unset: Vec<String>,
    /// The names of the settings that came from flags, and not from a pipeline.
    #[arg(skip)]
    #[serde(skip)]
    pub flags: BTreeSet<String>,
}

/// The last step of a run.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Until {
    /// Read the files
    Import,
    /// Write the walks
    Walk,
    /// Write the embeddings
    Embed,
    /// Classify, score and report
    Run,
}

/// A split by rule. It replaces a data set's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Split {
    /// Train on this share of the labelled nodes, drawn by the seed, and test on the rest
    #[arg(long, value_name = "SHARE")]
    pub train_ratio: Option<f64>,
    /// Train on the nodes from before this year, and test on the rest
    #[arg(long, value_name = "YEAR")]
    pub test_from_year: Option<i32>,
}

fn sections(settings: &Settings) -> Result<Map<String, Value>> {
    serde_json::to_value(settings).and_then(serde_json::from_value).map_err(Error::invalid)
}

impl Settings {
    /// The built-in pipeline of that name, or else the one in that TOML file.
    pub fn pipeline(name: impl AsRef<Path>) -> Result<Self> {
        let path = name.as_ref();
        if let Some((_, text)) = PIPELINES.iter().find(|(name, _)| path == Path::new(name)) {
            return Self::parse(path, text);
        }
        let text = fs::read_to_string(path).map_err(|error| {
            let names = PIPELINES.map(|(name, _)| name).join(", ");
            Error::in_file(path, format!("{error}; the built-in pipelines are {names}"))
        })?;
        let mut settings = Self::parse(path, &text)?;
        settings.paths().for_each(|file| *file = folder_of(path).join(&file));
        settings.find_encoder_in(folder_of(path));
        Ok(settings)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let before = &text[..error.span().unwrap_or_default().start];
            Error::at_line(path, 1 + before.matches('\n').count() as u64, error.message())
        })
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Inputs { folder, edges, features, text, labels, split, years, ids, .. } =
            &mut self.inputs;
        let single = [folder, ids, &mut self.resources.scratch].into_iter().flatten();
        [edges, features, text, labels, split, years].into_iter().flatten().chain(single)
    }

    /// Takes the encoder for a path from `folder`, if one leads to a folder. Else it is a name.
    fn find_encoder_in(&mut self, folder: &Path) {
        if let Some(encoder) = self.method.encoder.as_mut().filter(|it| folder.join(it).is_dir()) {
            *encoder = folder.join(&encoder);
        }
    }

    /// Whether they name any file to read.
    pub fn has_inputs(&self) -> bool {
        Self { inputs: self.inputs.clone(), ..Self::default() }.paths().next().is_some()
    }

    /// The same settings for any working directory.
    pub(crate) fn with_absolute_paths(mut self) -> Result<Self> {
        for path in self.paths().filter(|path| *path != Path::new("-")) {
            *path = std::path::absolute(&path).map_err(|error| Error::in_file(path, error))?;
        }
        self.find_encoder_in(&std::env::current_dir().unwrap_or_default());
        Ok(self)
    }

    /// These settings, with each one that `flags` sets in its place.
    pub fn overridden_by(mut self, flags: &Self) -> Result<Self> {
        self.method.give_way_to(&flags.method);
        if flags.splits() > 0 {
            (self.split, self.inputs.split) = <_>::default();
        }
        let mut merged = sections(&self)?;
        let unset = sections(&Self::default())?;
        for name in &flags.unset {
            let holder = unset.iter().find(|(_, values)| values.get(name).is_some());
            let unknown =
                || Error::invalid(format!("`unset` takes the name of a setting, not {name:?}"));
            let (section, values) = holder.ok_or_else(unknown)?;
            merged[section][name] = values[name].clone();
        }
        for (section, values) in sections(flags)? {
            for (name, value) in values.as_object().into_iter().flatten() {
                if *value != unset[&section][name] {
                    merged[&section][name] = value.clone();
                    self.flags.insert(name.clone());
                }
            }
        }
        let merged = serde_json::from_value(Value::Object(merged)).map_err(Error::invalid)?;
        Ok(Self { flags: self.flags, ..merged })
    }

    pub(crate) fn splits(&self) -> usize {
        let Split { train_ratio, test_from_year } = self.split;
        let given =
            [train_ratio.is_some(), test_from_year.is_some(), !self.inputs.split.is_empty()];
        given.into_iter().filter(|&given| given).count()
    }

    /// Refuses settings that are out of range or contradict each other.
    pub(crate) fn check(&self) -> Result<()> {
        if self.splits() > 1 {
            return Err(Error::invalid(
                "give only one of `split`, `train-ratio` and `test-from-year`",
            ));
        }
        self.split.train_ratio.map_or(Ok(()), |ratio| check_share("`train-ratio`", ratio))?;
        self.method.check()
    }
}

/// Refuses a share that is not strictly between 0 and 1.
pub(crate) fn check_share(flag: &str, share: f64) -> Result<()> {
    if share > 0.0 && share < 1.0 {
        return Ok(());
    }
    Err(Error::invalid(format!("{flag} takes a share between 0 and 1, not {share}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::method::Walk;

    fn flags(values: Value) -> Settings {
        serde_json::from_value(values).unwrap()
    }

    #[test]
    fn every_built_in_pipeline_is_valid() {
        for (name, _) in PIPELINES {
            Settings::pipeline(name).unwrap().check().unwrap();
        }
    }

    #[test]
    fn a_flag_replaces_only_its_own_setting() {
        let paper = Settings::pipeline("paper").unwrap();
        let merged = paper
            .overridden_by(&flags(json!({"method": {"q": 2}, "inputs": {"header": false}})))
            .unwrap();
        assert_eq!((merged.method.walk(), merged.method.num_walks), (Walk::Node2vec, Some(10)));
        assert_eq!(merged.inputs.header, Some(false));
    }

    #[test]
    fn a_setting_that_the_method_does_not_use_is_refused() {
        let error = flags(json!({"method": {"walk": "deepwalk", "p": 2}})).check().unwrap_err();
        assert!(error.to_string().contains("`p`"));
    }

    #[test]
    fn a_misspelt_key_is_named_with_its_line() {
        let error = Settings::parse(Path::new("my.toml"), "[method]\nseed = 1\nwalks = 3\n");
        assert!(error.unwrap_err().to_string().starts_with("my.toml:3: unknown field `walks`"));
    }
}
