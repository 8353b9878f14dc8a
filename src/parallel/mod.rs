//! Bounded channels between the steps of a stage.
//!
//! Either side closes the channel when it fails, so the other never waits for ever. With one
//! thread there is no channel: items are handed over in place.

mod ordered;
mod queue;

use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

pub use self::ordered::{map_few_in_order, map_in_order};
pub use self::queue::JobQueue;
use crate::error::{Error, Result};

/// The sending end of a channel.
pub type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

/// Consecutive ranges of at most `step` items that cover `range`.
pub fn pieces(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    let step = step.max(1);
    range.step_by(step).map(move |start| start..(start + step).min(end))
}

/// Part `index` of `0..len` cut into `count` nearly equal parts.
pub fn part(len: usize, count: usize, index: usize) -> Range<usize> {
    let edge = |index: usize| (len as u128 * index as u128 / count as u128) as usize;
    edge(index)..edge(index + 1)
}

/// [`part`] that ends where tiles of `tile` items do, so that `count` changes no tile.
pub fn part_of_tiles(len: usize, tile: usize, count: usize, index: usize) -> Range<usize> {
    let tiles = part(len.div_ceil(tile), count, index);
    tiles.start * tile..len.min(tiles.end * tile)
}

fn send_all<T>(sender: Sender<T>, produce: impl FnOnce(Emit<T>) -> Result<()>) -> Result<()> {
    // A closed channel means that the consumer failed, and its error is the one reported.
    produce(&mut |item| sender.send(item).map_err(|_| Error::Interrupted))
}

fn take_all<T>(receiver: Receiver<T>, consume: impl FnMut(T) -> Result<()>) -> Result<()> {
    receiver.into_iter().try_for_each(consume)
}

/// Runs `helper` on a thread of its own and `own` here, and returns their results in that order.
fn beside(
    helper: Box<dyn FnOnce() -> Result<()> + Send + '_>,
    own: Box<dyn FnOnce() -> Result<()> + '_>,
) -> [Result<()>; 2] {
    thread::scope(|scope| {
        let helper = scope.spawn(helper);
        let own = own();
        [helper.join().unwrap_or_else(|panic| resume_unwind(panic)), own]
    })
}

/// Runs `produce` on a helper thread, up to `capacity` items ahead of `consume`, which runs here
/// and may use the thread pool.
pub fn read_ahead<T: Send>(
    capacity: usize,
    produce: impl FnOnce(Emit<T>) -> Result<()> + Send,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if rayon::current_num_threads() == 1 {
        return produce(&mut consume);
    }
    let (sender, receiver) = bounded(capacity);
    let [produced, consumed] =
        beside(Box::new(|| send_all(sender, produce)), Box::new(|| take_all(receiver, consume)));
    consumed.and(produced)
}

/// Runs `consume` on a helper thread, up to `capacity` items behind `produce`, which runs here
/// and may use the thread pool.
pub fn write_behind<T: Send>(
    capacity: usize,
    produce: impl FnOnce(Emit<T>) -> Result<()>,
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    if rayon::current_num_threads() == 1 {
        return produce(&mut consume);
    }
    let (sender, receiver) = bounded(capacity);
    let [consumed, produced] =
        beside(Box::new(|| take_all(receiver, consume)), Box::new(|| send_all(sender, produce)));
    consumed.and(produced)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_threads(count: usize, test: impl FnOnce() + Send) {
        rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(test);
    }

    fn endless(emit: Emit<u32>) -> Result<()> {
        (0..).try_for_each(emit)
    }

    #[test]
    fn a_failed_consumer_ends_the_producer_with_its_own_error() {
        let failing = |item| if item < 5 { Ok(()) } else { Err(Error::failed("disk")) };
        on_threads(2, || {
            assert_eq!(read_ahead(1, endless, failing).unwrap_err().to_string(), "disk");
            assert_eq!(write_behind(1, endless, failing).unwrap_err().to_string(), "disk");
        });
    }

    #[test]
    fn a_panicking_worker_hangs_nobody() {
        on_threads(2, || {
            let run = || write_behind(1, endless, |_| panic!("a worker died"));
            assert!(std::panic::catch_unwind(run).is_err());
            let map = |piece: Range<usize>| if piece.start == 9 { panic!("died") } else { Ok(()) };
            assert!(std::panic::catch_unwind(|| map_in_order(0..usize::MAX, 1, map, Ok)).is_err());
        });
    }

    #[test]
    fn results_arrive_in_order() {
        on_threads(3, || {
            let mut seen = Vec::new();
            map_in_order(0..1000, 7, Ok, |piece| {
                seen.extend(piece);
                Ok(())
            })
            .unwrap();
            assert!(seen.into_iter().eq(0..1000));
        });
    }

    #[test]
    fn few_results_exist_at_once_and_the_first_error_in_order_ends_the_work() {
        use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
        on_threads(4, || {
            let begun = AtomicUsize::new(0);
            let mut consumed = 0;
            let map = |piece: Range<usize>| {
                begun.fetch_add(1, SeqCst);
                if piece.start < 500 { Ok(()) } else { Err(Error::failed(piece.start)) }
            };
            let result = map_few_in_order(0..usize::MAX, 1, 2, map, |()| {
                assert!(begun.load(SeqCst) <= consumed + 4);
                consumed += 1;
                Ok(())
            });
            assert_eq!((result.unwrap_err().to_string(), consumed), ("500".into(), 500));
        });
    }
}
