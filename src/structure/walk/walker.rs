//! Advances many walkers at once over one block of the graph.
//!
//! Biased steps use rejection: draw an arc by its weight, and keep it with a chance in proportion
//! to its bias. Each walker owns its random stream, so its path does not depend on the blocks, on
//! the other walkers or on the threads.

use std::hint::select_unpredictable as select;
use std::ops::Range;

use super::guide::{Guide, LabelHistory};
use crate::data::csr::{Adjacency, Arcs, Graph};
use crate::error::Result;
use crate::math::random::Random;
use crate::math::vector::prefetch;

/// Walkers that take turns, so that one's cache miss overlaps with the others' work.
const INTERLEAVED: usize = 64;
const NONE: u32 = u32::MAX;

/// How a step chooses among the arcs, besides their weights.
pub enum StepRule {
    Uniform,
    SecondOrder(SecondOrder),
    Guided(Box<Guide>),
}

/// node2vec's biases, over the greater of `near` and `far`.
pub struct SecondOrder {
    back: f32,
    near: f32,
    far: f32,
    /// Whether every arc has a reverse of weight one, so that it need not be looked up.
    plain: bool,
}

impl SecondOrder {
    pub fn new(p: f64, q: f64, plain: bool) -> Self {
        let [back, near, far] =
            [1.0 / p, 1.0, 1.0 / q].map(|bias| (bias / q.recip().max(1.0)) as f32);
        Self { back, near, far, plain }
    }

    fn beyond(&self, previous_neighbours: &[u32], node: u32) -> f32 {
        if previous_neighbours.binary_search(&node).is_ok() { self.near } else { self.far }
    }
}

/// One walk in progress.
pub struct Walker {
    random: Random,
    /// The node whose arcs it must read next, or `NONE` once it has ended.
    waits_for: u32,
    current: u32,
    previous: u32,
    /// A step that is taken if its bias turns out to be above `threshold`.
    candidate: u32,
    threshold: f32,
    rejections: u32,
    /// The nodes in its path so far.
    pub len: u32,
    history: LabelHistory,
}

impl Walker {
    pub fn has_ended(&self) -> bool {
        self.waits_for == NONE
    }
}

/// What all walkers of a stage share.
pub struct WalkContext<'a> {
    pub graph: &'a Graph,
    pub adjacency: Adjacency<'a>,
    pub rule: &'a StepRule,
    /// The most nodes in a path.
    pub length: usize,
    /// Vertices from here on are attributes, which paths leave out.
    pub nodes: u32,
}

#[inline(always)]
fn draw_arc(arcs: Arcs, random: &mut Random) -> usize {
    if arcs.totals.is_empty() {
        return random.below(arcs.targets.len());
    }
    let point = random.unit() * arcs.total_weight();
    arcs.totals.partition_point(|&total| total <= point).min(arcs.totals.len() - 1)
}

impl<'a> WalkContext<'a> {
    /// A walker on `node`, which it writes to its `path`.
    pub fn start(&self, node: u32, mut random: Random, path: &mut [u32]) -> Walker {
        let mut walker = Walker {
            history: LabelHistory::new(random.bits() as u32),
            random,
            waits_for: NONE,
            current: NONE,
            previous: NONE,
            candidate: NONE,
            threshold: 0.0,
            rejections: 0,
            len: 0,
        };
        self.accept(&mut walker, node, path);
        walker
    }

    /// Takes a step that can't be refused.
    #[inline(always)]
    fn accept(&self, walker: &mut Walker, node: u32, path: &mut [u32]) {
        if let StepRule::Guided(guide) = self.rule {
            walker.history = guide.consider(&walker.history, node).1;
        }
        self.settle(walker, node, true, path);
    }

    /// Steps to `node`, or counts a rejection. No processor could predict which, so nothing here
    /// branches on it.
    #[inline(always)]
    fn settle(&self, walker: &mut Walker, node: u32, is_taken: bool, path: &mut [u32]) {
        path[walker.len as usize] = node;
        walker.len += u32::from(is_taken & (node < self.nodes));
        walker.previous = select(is_taken, walker.current, walker.previous);
        walker.current = select(is_taken, node, walker.current);
        walker.rejections = select(is_taken, 0, walker.rejections + 1);
        walker.waits_for = select(walker.len as usize == self.length, NONE, walker.current);
        prefetch(self.adjacency.offsets.as_ptr().wrapping_add(node as usize));
    }

    /// Advances each walker until it ends or needs a node outside `block`. `paths` holds `length`
    /// slots for each.
    pub fn advance(
        &self,
        walkers: &mut [Walker],
        paths: &mut [u32],
        block: &Range<u32>,
    ) -> Result<()> {
        let is_here =
            |walker: &Walker| walker.waits_for.wrapping_sub(block.start) < block.end - block.start;
        let mut waiting = walkers.iter_mut().zip(paths.chunks_exact_mut(self.length));
        let mut lanes: Vec<(&mut Walker, &mut [u32])> = Vec::with_capacity(INTERLEAVED);
        let mut drawn: [Option<&u32>; INTERLEAVED] = [None; INTERLEAVED];
        loop {
            lanes.retain(|(walker, _)| is_here(walker));
            let free = INTERLEAVED - lanes.len();
            for (walker, path) in waiting.by_ref().filter(|(walker, _)| is_here(walker)).take(free)
            {
                prefetch(self.adjacency.offsets.as_ptr().wrapping_add(walker.waits_for as usize));
                prefetch(&path[walker.len as usize]);
                lanes.push((walker, path));
            }
            if lanes.is_empty() {
                return Ok(());
            }
            for ((walker, path), drawn) in lanes.iter_mut().zip(&mut drawn) {
                *drawn = self.draw(walker, path, block)?;
            }
            for ((walker, path), drawn) in lanes.iter_mut().zip(drawn) {
                if let Some(&node) = drawn {
                    self.judge(walker, node, path, block);
                }
            }
        }
    }

    /// Advances new walkers to their ends, with the whole graph at hand.
    pub fn walk_to_end(&self, walkers: &mut [Walker], paths: &mut [u32]) -> Result<()> {
        let shape = self.graph.shape;
        if !matches!(self.rule, StepRule::Uniform)
            || shape.weighted
            || shape.nodes > self.nodes as usize
        {
            return self.advance(walkers, paths, &(0..shape.nodes as u32));
        }
        let paths = paths.chunks_mut(INTERLEAVED * self.length);
        walkers
            .chunks_mut(INTERLEAVED)
            .zip(paths)
            .for_each(|(walkers, paths)| self.walk_in_lockstep(walkers, paths));
        Ok(())
    }

    /// Where no step is weighed or refused, walkers keep in step and need no bookkeeping. They take
    /// the same paths as in [`Self::advance`].
    fn walk_in_lockstep(&self, walkers: &mut [Walker], paths: &mut [u32]) {
        let mut drawn = [&NONE; INTERLEAVED];
        for step in 1..self.length {
            for (walker, drawn) in walkers.iter_mut().zip(&mut drawn) {
                let targets = self.adjacency.arcs(walker.current).targets;
                *drawn = targets.get(walker.random.below(targets.len())).unwrap_or(&NONE);
                prefetch(*drawn);
            }
            let mut least = NONE;
            for (lane, (walker, &node)) in walkers.iter_mut().zip(drawn).enumerate() {
                (walker.current, paths[lane * self.length + step]) = (node, node);
                walker.len += u32::from(node != NONE);
                prefetch(self.adjacency.offsets.as_ptr().wrapping_add(node as usize));
                least = least.min(node);
            }
            if least == NONE {
                return;
            }
        }
    }

    /// Draws an arc and asks for its target, or settles the step at once.
    #[inline(always)]
    fn draw(
        &self,
        walker: &mut Walker,
        path: &mut [u32],
        block: &Range<u32>,
    ) -> Result<Option<&'a u32>> {
        let arcs = self.adjacency.arcs(walker.waits_for);
        if arcs.targets.is_empty() {
            walker.waits_for = NONE;
            return Ok(None);
        }
        // By now the rejections have cost as much as weighing every arc would.
        if walker.rejections as usize > 16 + arcs.targets.len() / 2 && walker.candidate == NONE {
            let node = self.draw_exactly(walker, arcs, block)?;
            self.accept(walker, node, path);
            return Ok(None);
        }
        if let StepRule::SecondOrder(bias) = self.rule {
            if walker.candidate != NONE {
                let node = std::mem::replace(&mut walker.candidate, NONE);
                let is_taken = walker.threshold < bias.beyond(arcs.targets, node);
                self.settle(walker, node, is_taken, path);
                return Ok(None);
            }
            if Self::turns_back(walker, bias, arcs) {
                self.accept(walker, walker.previous, path);
                return Ok(None);
            }
        }
        if !matches!(self.rule, StepRule::Uniform) {
            let has_bias = match self.rule {
                StepRule::Guided(_) => !walker.history.is_empty(),
                _ => walker.previous != NONE,
            };
            // The threshold is in [0, 1). One below that lets the step pass.
            let is_free = !has_bias | (arcs.targets.len() == 1);
            let units = (walker.random.bits() >> 40) as i32 - (i32::from(is_free) << 24);
            walker.threshold = units as f32 / (1 << 24) as f32;
        }
        let target = &arcs.targets[draw_arc(arcs, &mut walker.random)];
        prefetch(target);
        Ok(Some(target))
    }

    /// The part of the way back that exceeds the other biases is drawn apart, so that a small `p`
    /// does not make every other arc a rejection.
    #[inline(always)]
    fn turns_back(walker: &mut Walker, bias: &SecondOrder, arcs: Arcs) -> bool {
        if bias.back <= 1.0 || walker.previous == NONE {
            return false;
        }
        let weight = match bias.plain {
            true => 1.0,
            false => {
                arcs.targets.binary_search(&walker.previous).map_or(0.0, |arc| arcs.weight(arc))
            }
        };
        let excess = f64::from(bias.back - 1.0) * weight;
        walker.random.unit() * (excess + arcs.total_weight()) < excess
    }

    #[inline(always)]
    fn judge(&self, walker: &mut Walker, node: u32, path: &mut [u32], block: &Range<u32>) {
        let bias = match self.rule {
            StepRule::Uniform => return self.accept(walker, node, path),
            StepRule::Guided(guide) => {
                let (weight, after) = guide.consider(&walker.history, node);
                walker.history.follow(after, walker.threshold < weight);
                weight
            }
            StepRule::SecondOrder(bias) if node == walker.previous => bias.back,
            StepRule::SecondOrder(bias) if walker.threshold < bias.near.min(bias.far) => 1.0,
            StepRule::SecondOrder(bias) if block.contains(&walker.previous) => {
                bias.beyond(self.adjacency.arcs(walker.previous).targets, node)
            }
            StepRule::SecondOrder(_) => {
                (walker.candidate, walker.waits_for) = (node, walker.previous);
                return;
            }
        };
        self.settle(walker, node, walker.threshold < bias, path);
    }

    /// Weighs every arc.
    #[cold]
    fn draw_exactly(&self, walker: &mut Walker, arcs: Arcs, block: &Range<u32>) -> Result<u32> {
        let behind: std::borrow::Cow<[u32]> = match self.rule {
            StepRule::SecondOrder(_) if !block.contains(&walker.previous) => {
                self.graph.read_neighbours(walker.previous)?.into()
            }
            StepRule::SecondOrder(_) => self.adjacency.arcs(walker.previous).targets.into(),
            _ => Vec::new().into(),
        };
        let bias = |node: u32| match self.rule {
            StepRule::Uniform => 1.0,
            StepRule::Guided(guide) => guide.consider(&walker.history, node).0,
            StepRule::SecondOrder(bias) if node == walker.previous => bias.back,
            StepRule::SecondOrder(bias) => bias.beyond(&behind, node),
        };
        let weight = |arc: usize| arcs.weight(arc) * f64::from(bias(arcs.targets[arc]));
        let last = arcs.targets.len() - 1;
        let mut left = walker.random.unit() * (0..=last).map(weight).sum::<f64>();
        let chosen = (0..last).find(|&arc| {
            left -= weight(arc);
            left < 0.0
        });
        Ok(arcs.targets[chosen.unwrap_or(last)])
    }
}
