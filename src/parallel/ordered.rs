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
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let at_once = at_once.clamp(1, 2 * rayon::current_num_threads());
    // The results wait here, so that the scheduling is compiled once for all their types.
    let slots = Vec::from_iter((0..2 * at_once).map(|_| Mutex::new(None)));
    let slot = |number: usize| slots[number % slots.len()].lock().expect("no holder panics");
    let map = |number, piece| map(piece).map(|result| *slot(number) = Some(result));
    let mut consume = |number| {
        let result = slot(number).take();
        consume(result.expect("the piece was mapped"))
    };
    OrderedMap::run(range, step.max(1), at_once, &map, &mut consume)
}

/// Maps the piece that has this number, and keeps the result.
type Map<'a> = &'a (dyn Fn(usize, Range<usize>) -> Result<()> + Sync);
/// Consumes the result that has this number.
type Consume<'a> = &'a mut (dyn FnMut(usize) -> Result<()> + Send);

/// Maps pieces as tasks of the thread pool. The thread that finishes the next result in order
/// consumes it, so no thread ever waits for another.
struct OrderedMap<'w> {
    map: Map<'w>,
    step: usize,
    at_once: usize,
    queue: Mutex<Queue<'w>>,
}

struct Queue<'w> {
    unbegun: Range<usize>,
    /// A place for each piece that is begun and not yet taken by the consumer.
    waiting: VecDeque<Option<Result<()>>>,
    consumed: usize,
    mapping: usize,
    /// Absent while a thread uses it, and after an error.
    consumer: Option<Consume<'w>>,
    error: Option<Error>,
}

impl<'w> OrderedMap<'w> {
    fn run(
        range: Range<usize>,
        step: usize,
        at_once: usize,
        map: Map<'w>,
        consume: Consume<'w>,
    ) -> Result<()> {
        let waiting = VecDeque::new();
        let consumer = Some(consume);
        let queue =
            Queue { unbegun: range, waiting, consumed: 0, mapping: 0, consumer, error: None };
        let ordered = OrderedMap { map, step, at_once, queue: Mutex::new(queue) };
        rayon::scope_fifo(|scope| ordered.begin_more(&mut ordered.queue(), scope));
        ordered.queue().error.take().map_or(Ok(()), Err)
    }

    fn queue(&self) -> MutexGuard<'_, Queue<'w>> {
        self.queue.lock().expect("no holder panics")
    }

    fn begin_more<'a>(&'a self, queue: &mut Queue, scope: &ScopeFifo<'a>) {
        let held = |queue: &Queue| queue.waiting.len() + usize::from(queue.consumer.is_none());
        while !queue.unbegun.is_empty()
            && queue.error.is_none()
            && queue.mapping < self.at_once
            && held(queue) < 2 * self.at_once
        {
            let start = queue.unbegun.start;
            queue.unbegun.start += self.step.min(queue.unbegun.len());
            let piece = start..queue.unbegun.start;
            let number = queue.consumed + queue.waiting.len();
            queue.waiting.push_back(None);
            queue.mapping += 1;
            scope.spawn_fifo(move |scope| self.deliver(number, (self.map)(number, piece), scope));
        }
    }

    fn deliver<'a>(&'a self, number: usize, result: Result<()>, scope: &ScopeFifo<'a>) {
        let mut queue = self.queue();
        let place = number - queue.consumed;
        (queue.waiting[place], queue.mapping) = (Some(result), queue.mapping - 1);
        while let Some(Some(_)) = queue.waiting.front()
            && let Some(consume) = queue.consumer.take()
        {
            let result = queue.waiting.pop_front().flatten().expect("it was just seen");
            let number = queue.consumed;
            queue.consumed += 1;
            self.begin_more(&mut queue, scope);
            drop(queue);
            let consumed = result.and_then(|()| consume(number));
            queue = self.queue();
            match consumed {
                Ok(()) => queue.consumer = Some(consume),
                Err(error) => queue.error = Some(error),
            }
        }
        self.begin_more(&mut queue, scope);
    }
}
