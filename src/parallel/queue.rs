//! Jobs that a thread outside the pool hands out one by one, and takes back in order.

use std::collections::VecDeque;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

/// The jobs that were handed out and not yet taken back.
pub struct JobQueue<'a, J> {
    threads: usize,
    unstarted: usize,
    start_thread: &'a dyn Fn(),
    jobs: Sender<(J, Sender<J>)>,
    results: VecDeque<Receiver<J>>,
}

impl<J: Send> JobQueue<'_, J> {
    /// Calls `run` with a queue on whose jobs so many `threads` do `work`. They start as needed.
    pub fn run<T>(
        threads: usize,
        work: impl Fn(&mut J) + Sync,
        run: impl FnOnce(&mut JobQueue<J>) -> T,
    ) -> T {
        let (jobs, waiting) = unbounded::<(J, Sender<J>)>();
        let serve = || {
            for (mut job, result) in &waiting {
                work(&mut job);
                // Nobody waits for it after an error.
                result.send(job).ok();
            }
        };
        thread::scope(|scope| {
            let start_thread = &|| drop(scope.spawn(serve));
            let results = VecDeque::new();
            run(&mut JobQueue { threads, unstarted: threads, start_thread, jobs, results })
        })
    }

    /// Hands out a job. There must be a thread.
    pub fn push(&mut self, job: J) {
        if self.unstarted > 0 {
            self.unstarted -= 1;
            (self.start_thread)();
        }
        let (sender, result) = bounded(1);
        self.jobs.send((job, sender)).expect("the receiver outlives the queue");
        self.results.push_back(result);
    }

    /// Waits for the oldest job.
    pub fn pop(&mut self) -> Option<J> {
        self.results.pop_front().map(|result| result.recv().expect("no job panics"))
    }

    /// Waits for the oldest job if each thread has two.
    pub fn pop_if_full(&mut self) -> Option<J> {
        if self.results.len() < 2 * self.threads { None } else { self.pop() }
    }
}
