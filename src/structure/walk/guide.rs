//! GuidedWalk's bias: equation 4 of the DjCaNE paper.

use std::hint::select_unpredictable as select;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::labels::{Labels, UNKNOWN};
use crate::error::{Error, Result};
use crate::math::random::mix;

/// The most steps over unknown labels that a walker counts.
const OLDEST: u8 = 15;

/// The constants of GuidedWalk. A neighbour weighs `exp(1 - (c_u + c0) / s) + alpha`, where `c_u`
/// counts the steps since the last known label.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Guidance {
    /// Added to the age of the last known label.
    pub c0: f64,
    /// `s` for a neighbour that shares a class with the last known label.
    pub s_same: f64,
    /// `s` when either label is unknown.
    pub s_white: f64,
    /// `s` for a neighbour of another class.
    pub s_oppo: f64,
    /// The least weight.
    pub alpha: f64,
    /// The share of the training labels that each walk does not see.
    pub hide: f64,
}

impl Default for Guidance {
    fn default() -> Self {
        Self { c0: 1.0, s_same: 4.0, s_white: 2.0, s_oppo: 0.5, alpha: 0.01, hide: 0.5 }
    }
}

impl Guidance {
    /// Refuses constants outside the paper's conditions.
    pub fn check(&self) -> Result<()> {
        let ordered =
            self.s_same >= self.s_white && self.s_white >= self.s_oppo && self.s_oppo > 0.0;
        let in_range = (0.0..1e6).contains(&self.c0) && (1e-9..1e6).contains(&self.alpha);
        if ordered && in_range && (0.0..=1.0).contains(&self.hide) {
            return Ok(());
        }
        Err(Error::invalid(
            "guided walks need s-same >= s-white >= s-oppo > 0, c0 >= 0, alpha > 0 and hide from 0 to 1",
        ))
    }
}

/// What a walker remembers of the labels that it passed.
#[derive(Clone, Copy, Debug)]
pub struct LabelHistory {
    last: u32,
    age: u8,
    /// Chooses the labels that are hidden from this walk.
    hiding_key: u32,
}

impl LabelHistory {
    pub fn new(hiding_key: u32) -> Self {
        Self { last: UNKNOWN, age: 0, hiding_key }
    }

    /// Becomes `after` if the step `is_taken`.
    #[inline(always)]
    pub fn follow(&mut self, after: Self, is_taken: bool) {
        self.last = select(is_taken, after.last, self.last);
        self.age = select(is_taken, after.age, self.age);
    }

    /// Whether all neighbours weigh the same.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.last == UNKNOWN
    }
}

/// The training labels and the table of weights.
pub struct Guide {
    set_by_node: Vec<u32>,
    sets: Vec<Vec<u32>>,
    multi_label: bool,
    /// By age, the weight of same, white and opposite, over that of same.
    weights: [[f32; 3]; OLDEST as usize + 1],
    hidden_below: u64,
}

impl Guide {
    pub fn new(guidance: &Guidance, labels: &Labels, nodes: usize) -> Result<Self> {
        let weights = std::array::from_fn(|age| {
            let weight = |s: f64| (1.0 - (age as f64 + guidance.c0) / s).exp() + guidance.alpha;
            [guidance.s_same, guidance.s_white, guidance.s_oppo]
                .map(|s| (weight(s) / weight(guidance.s_same)) as f32)
        });
        let labelled = labels.load()?;
        Ok(Self {
            set_by_node: labelled.set_by_node(nodes),
            sets: labelled.sets,
            multi_label: labels.multi_label,
            weights,
            hidden_below: (guidance.hide * (1u64 << 32) as f64) as u64,
        })
    }

    #[inline(always)]
    fn label(&self, history: &LabelHistory, node: u32) -> u32 {
        let hidden =
            mix(u64::from(history.hiding_key) << 32 | u64::from(node)) >> 32 < self.hidden_below;
        select(hidden, UNKNOWN, self.set_by_node[node as usize])
    }

    /// The weight of stepping to `node`, at most one, and what the walker would remember there.
    #[inline(always)]
    pub fn consider(&self, history: &LabelHistory, node: u32) -> (f32, LabelHistory) {
        let last = history.last;
        let label = self.label(history, node);
        let is_white = (label == UNKNOWN) | (last == UNKNOWN);
        let shares = |class| self.sets[last as usize].contains(class);
        let is_same = (label == last)
            | (self.multi_label && !is_white && self.sets[label as usize].iter().any(shares));
        let kind = select(is_white, 1, 2 * usize::from(!is_same));
        let after = LabelHistory {
            last: select(label == UNKNOWN, last, label),
            age: select(label == UNKNOWN, (history.age + 1).min(OLDEST), 0),
            hiding_key: history.hiding_key,
        };
        (self.weights[history.age as usize][kind], after)
    }
}
