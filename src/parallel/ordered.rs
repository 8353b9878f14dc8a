//! Work on all threads whose results are used in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use rayon::ScopeFifo;

use crate::error::{Error, Result};

/// Maps pieces of `range` on all threads and consumes the results in order. Four results a thread
/// exist at most, so each must fit in a quarter of a thread's scratch.
pub fn map_in_order<T: Send>(
    range: Range<usize>,
    step: usize,
    map: impl Fn(Range<usize>) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    map_few_in_order(range, step, usize::MAX, map, consume)
}

/// [`map_in_order`] for large results: it maps `at_once` pieces at most, while as many wait.
pub fn map_few_in_order<T: Send>(
    range: Range<usize>,
    step: usize,
    at_once: usize,
    map: impl Fn(Range<usize>) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let (step, at_once) = (step.max(1), at_once.clamp(1, 2 * rayon::current_num_threads()));
    let (waiting, consumer) = (VecDeque::new(), Some(consume));
    let line = Line { unbegun: range, waiting, consumed: 0, mapping: 0, consumer, error: None };
    let ordered = OrderedMap { map, step, at_once, line: Mutex::new(line) };
    rayon::scope_fifo(|scope| ordered.begin_more(&mut ordered.line(), scope));
    ordered.line().error.take().map_or(Ok(()), Err)
}

/// Maps pieces as tasks of the thread pool. The thread that finishes the next result in order
/// consumes it, so no thread ever waits for another.
struct OrderedMap<T, M, C> {
    map: M,
    step: usize,
    at_once: usize,
    line: Mutex<Line<T, C>>,
}

struct Line<T, C> {
    unbegun: Range<usize>,
    /// A place for each piece that is begun and not yet taken by the consumer.
    waiting: VecDeque<Option<Result<T>>>,
    consumed: usize,
    mapping: usize,
    /// Absent while a thread uses it, and after an error.
    consumer: Option<C>,
    error: Option<Error>,
}

impl<T, M, C> OrderedMap<T, M, C>
where
    T: Send,
    M: Fn(Range<usize>) -> Result<T> + Sync,
    C: FnMut(T) -> Result<()> + Send,
{
    fn line(&self) -> MutexGuard<'_, Line<T, C>> {
        self.line.lock().expect("no holder panics")
    }

    fn begin_more<'a>(&'a self, line: &mut Line<T, C>, scope: &ScopeFifo<'a>) {
        let held = |line: &Line<T, C>| line.waiting.len() + usize::from(line.consumer.is_none());
        while !line.unbegun.is_empty()
            && line.error.is_none()
            && line.mapping < self.at_once
            && held(line) < 2 * self.at_once
        {
            let start = line.unbegun.start;
            line.unbegun.start += self.step.min(line.unbegun.len());
            let (piece, number) = (start..line.unbegun.start, line.consumed + line.waiting.len());
            line.waiting.push_back(None);
            line.mapping += 1;
            scope.spawn_fifo(move |scope| self.deliver(number, (self.map)(piece), scope));
        }
    }

    fn deliver<'a>(&'a self, number: usize, result: Result<T>, scope: &ScopeFifo<'a>) {
        let mut line = self.line();
        let place = number - line.consumed;
        (line.waiting[place], line.mapping) = (Some(result), line.mapping - 1);
        while let Some(Some(_)) = line.waiting.front()
            && let Some(mut consume) = line.consumer.take()
        {
            let result = line.waiting.pop_front().flatten().expect("it was just seen");
            line.consumed += 1;
            self.begin_more(&mut line, scope);
            drop(line);
            let consumed = result.and_then(&mut consume);
            line = self.line();
            match consumed {
                Ok(()) => line.consumer = Some(consume),
                Err(error) => line.error = Some(error),
            }
        }
        self.begin_more(&mut line, scope);
    }
}
