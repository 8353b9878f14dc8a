//! Trains an SVM, a perceptron or a logistic model on gathered rows, with checkpoints.

use serde::{Deserialize, Serialize};

use super::fitted::Fitted;
use super::{Classifier, Summary, fillable, targets};
use crate::budget::require;
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::examples::{Examples, Rows, Size};
use crate::learn::learner::{FLOPS, Learner, Needs, Trained};
use crate::learn::logistic::Logistic;
use crate::learn::mlp::Mlp;
use crate::learn::svm::{LandmarkSvm, Search, Svm};
use crate::parallel::part;

/// The exact SVM's time grows with the square of its rows.
const MOST_EXACT_ROWS: usize = 50_000;
const LANDMARKS: [usize; 8] = [2048, 1536, 1280, 1024, 768, 512, 256, 128];

/// The stage.
#[derive(Serialize)]
pub struct Train {
    /// The training rows, in the random order of `seed`.
    pub rows: Matrix,
    /// Their labels.
    pub labels: Labels,
    /// Where the second part's columns begin; zero if there is one part.
    pub split: usize,
    /// What to train.
    pub classifier: Classifier,
    /// Names every random choice.
    pub seed: u64,
}

#[derive(Serialize, Deserialize)]
enum Method {
    Svm(Svm),
    Landmarks(LandmarkSvm),
    Mlp(Mlp),
    Logistic(Logistic),
}

/// Evaluates `$body` with the learner inside a [`Method`], whatever its type.
macro_rules! with_learner {
    ($method:expr, $learner:ident => $body:expr) => {
        match $method {
            Method::Svm($learner) => $body,
            Method::Landmarks($learner) => $body,
            Method::Mlp($learner) => $body,
            Method::Logistic($learner) => $body,
        }
    };
}

/// The learner that fits the budget, and how many tasks share its steps.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    method: Method,
    tasks: usize,
}

fn checkpoint(task: usize) -> String {
    format!("state-{task}")
}

impl Train {
    fn size(&self) -> Size {
        Size { rows: self.labels.count, width: self.rows.width, classes: self.labels.classes }
    }

    /// The learners that could serve, best first.
    fn candidates(&self) -> Vec<Method> {
        let (rows, search) = (self.labels.count, Search::new(self.split));
        let exact =
            [4, 3, 2].map(|quarters| Svm(Search { rows: search.rows * quarters / 4, ..search }));
        let landmarks = LANDMARKS.map(|count| LandmarkSvm {
            search: Search { rows: search.rows.min(count * 3 / 2), ..search },
            landmarks: count.min(rows),
        });
        match self.classifier {
            Classifier::Mlp => vec![Method::Mlp(Mlp::paper(self.seed))],
            // Each of many overlapping classes has few members to learn from.
            Classifier::Logistic if self.labels.multi_label => {
                vec![Method::Logistic(Logistic { c: 2.0 })]
            }
            Classifier::Logistic => vec![Method::Logistic(Logistic::default())],
            Classifier::Svm | Classifier::Auto => {
                let exact = exact.into_iter().filter(|_| rows <= MOST_EXACT_ROWS).map(Method::Svm);
                exact.chain(landmarks.map(Method::Landmarks)).collect()
            }
        }
    }

    fn needs(&self, method: &Method) -> Needs {
        with_learner!(method, learner => learner.needs(self.size()))
    }

    fn memory(&self, method: &Method) -> usize {
        2 * self.labels.bytes() + self.needs(method).memory()
    }

    /// The rows, in memory if this process has the room.
    fn open_rows(&self, plan: &Plan, memory: usize) -> Result<Box<dyn Rows>> {
        let (cost, reader) = (self.cost(plan), self.rows.open()?);
        let is_resident = cost.memory + cost.elastic <= fillable(memory);
        Ok(if is_resident {
            Box::new(reader.rows(0..self.labels.count)?)
        } else {
            Box::new(reader)
        })
    }

    /// Takes the steps of one task. After an early stop, later tasks only hand the state on.
    fn run_steps(
        &self,
        learner: &impl Learner,
        plan: &Plan,
        index: usize,
        ctx: &TaskContext,
    ) -> Result<()> {
        let targets = targets::load_shuffled(&self.labels, self.seed)?;
        let rows = self.open_rows(plan, ctx.memory)?;
        let examples = Examples { rows: &*rows, targets: &targets };
        let (mut state, mut more) = match index {
            0 => (learner.start(examples, ctx.progress)?, true),
            _ => ctx.file(&checkpoint(index - 1)).value()?,
        };
        for _ in part(learner.needs(self.size()).most_steps, plan.tasks, index) {
            more = more && learner.step(&mut state, examples)?;
            ctx.progress.advance(1)?;
        }
        if index + 1 < plan.tasks {
            return ctx.save(&checkpoint(index), &(state, more));
        }
        let Trained { model, method, threshold, losses } = learner.finish(state, examples)?;
        Fitted::save(ctx, &model, &Summary { method, threshold, losses, sources: Vec::new() })
    }
}

impl Stage for Train {
    type Plan = Plan;
    type Output = (Fitted, Summary);
    const NAME: &'static str = "train-classifier";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let candidates = self.candidates().into_iter();
        let method =
            candidates.min_by_key(|method| self.memory(method).max(fillable(limits.memory)));
        let method = method.expect("every classifier has a learner");
        require("the classifier", self.memory(&method), limits.memory)?;
        let needs = self.needs(&method);
        let seconds = needs.most_steps as f64 * needs.step_flops as f64 / FLOPS;
        // Each task waits for the one before it, so a cluster gains nothing from more of them.
        let tasks = Limits { spread: 1, ..limits }.tasks_for(seconds, needs.most_steps);
        Ok(Plan { method, tasks })
    }

    fn cost(&self, plan: &Plan) -> Cost {
        let (needs, elastic) = (self.needs(&plan.method), 4 * self.labels.count * self.rows.width);
        let seconds = 0.3 + needs.usual_steps as f64 * needs.step_flops as f64 / FLOPS;
        Cost { memory: self.memory(&plan.method), elastic, spill: 0, seconds }
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let needs = self.needs(&plan.method);
        let task = |index: usize| {
            let steps = part(needs.most_steps, plan.tasks, index).len();
            let task = Task::new(steps).reads(index.checked_sub(1).map(checkpoint));
            if index + 1 < plan.tasks {
                task.writes(checkpoint(index), Retention::Checkpoint, needs.state + (1 << 10))
            } else {
                Fitted::declare(task, needs.model)
            }
        };
        (0..plan.tasks).map(task).collect()
    }

    fn run(&self, plan: &Plan, index: usize, ctx: &TaskContext) -> Result<()> {
        with_learner!(&plan.method, learner => self.run_steps(learner, plan, index, ctx))
    }

    fn output(&self, plan: &Plan, files: &Files) -> Result<Self::Output> {
        Fitted::output(files, self.needs(&plan.method).model, self.labels.classes)
    }
}
