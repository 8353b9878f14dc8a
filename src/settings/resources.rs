//! The memory, threads and disk that a command may use.

use std::num::NonZero;
use std::path::PathBuf;

use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::budget::{Budget, MIB};
use crate::engine::stage::Limits;
use crate::error::{Error, Result};
use crate::math::pages;

/// What a command may use.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Resources {
    /// The most resident memory, such as 2GiB (half of what the process may use)
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<String>,
    /// The most threads (all cores); they never change a result
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
    /// A folder for disposable files (inside the run's folder)
    #[arg(long, value_name = "DIR")]
    pub scratch: Option<PathBuf>,
    /// About how much work a crash may lose (45)
    #[arg(long, value_name = "SECONDS")]
    pub checkpoint_seconds: Option<f64>,
}

/// The address space that glibc reserves for the heap of each thread, with its stack.
const THREAD_RESERVE: u64 = 66 * MIB as u64;

/// The limit of `ulimit -v` or `-d`. It also counts what is reserved and never touched, so only
/// part of it is there to use.
fn reservable() -> Option<u64> {
    [Resource::Data, Resource::As].into_iter().filter_map(|limit| getrlimit(limit).current).min()
}

/// The least of the machine's memory, the container's limit and the scheduler's.
fn usable_memory() -> Result<u64> {
    let unknown = |error| {
        Error::invalid(format!("the size of the memory is unknown ({error}): give `memory`"))
    };
    let mut system = System::new().map_err(unknown)?;
    let me = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[me]), false, nothing);
    let container = system.process(me).and_then(sysinfo::Process::cgroup_limits);
    let variable = |name| std::env::var(name).ok()?.parse::<u64>().ok().filter(|&value| value > 0);
    let per_core = variable("SLURM_MEM_PER_CPU").zip(variable("SLURM_CPUS_ON_NODE"));
    let slurm = variable("SLURM_MEM_PER_NODE").or(per_core.map(|(each, cores)| each * cores));
    let limits = [
        container.map(|limits| limits.total_memory),
        slurm.map(|mebibytes| mebibytes * MIB as u64),
        reservable().map(|bytes| bytes / 2),
    ];
    Ok(limits.into_iter().flatten().fold(system.total_memory(), u64::min))
}

impl Resources {
    /// The memory budget.
    pub(crate) fn budget(&self) -> Result<Budget> {
        let Some(text) = &self.memory else { return Budget::new(usable_memory()? / 2) };
        let size: ByteSize = text.parse().map_err(|_| {
            Error::invalid(format!("`memory` takes a size such as 512MiB or 2GiB, not {text:?}"))
        })?;
        Budget::new(size.as_u64())
    }

    /// Where a command that writes to no run folder puts its disposable files.
    pub(crate) fn temporary_folder(&self) -> PathBuf {
        self.scratch.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// What the plans of one process must respect.
    pub(crate) fn limits(&self, budget: Budget) -> Result<Limits> {
        let task_seconds = self.checkpoint_seconds.unwrap_or(45.0);
        if !(0.001..1e9).contains(&task_seconds) {
            return Err(Error::invalid("`checkpoint-seconds` must be at least 0.001"));
        }
        Ok(Limits {
            memory: budget.working(),
            task_seconds,
            spread: 1,
            has_scratch: self.scratch.is_some(),
        })
    }

    pub(crate) fn thread_count(&self, budget: Budget) -> usize {
        let asked = self.threads.or_else(|| std::thread::available_parallelism().ok());
        let reservable = reservable().map_or(u64::MAX, |bytes| (bytes / 4 / THREAD_RESERVE).max(1));
        asked.map_or(1, NonZero::get).min(budget.most_threads()).min(reservable as usize)
    }

    /// What is in force under `budget`.
    pub(crate) fn spelled_out(&self, budget: Budget) -> Result<Self> {
        Ok(Self {
            memory: Some(format!("{}MiB", budget.total().div_ceil(MIB))),
            threads: NonZero::new(self.thread_count(budget)),
            scratch: self.scratch.clone(),
            checkpoint_seconds: Some(self.limits(budget)?.task_seconds),
        })
    }

    /// Suits the whole process to the budget, which nothing else in the library does. It raises the
    /// limit on open files, since a large run opens hundreds, and has glibc return large freed
    /// blocks, without which the process may outgrow the budget. Call it before a large job.
    pub fn tune_process(&self) -> Result<()> {
        let files = getrlimit(Resource::Nofile);
        // The old limit may do.
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
        pages::return_freed_blocks_above(self.budget()?.total() / 256);
        Ok(())
    }

    /// Runs `work` with the budget, on a pool of as many threads as it allows.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce(Budget) -> Result<T> + Send) -> Result<T> {
        let budget = self.budget()?;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.thread_count(budget));
        pool.build().map_err(Error::failed)?.install(|| work(budget))
    }
}
