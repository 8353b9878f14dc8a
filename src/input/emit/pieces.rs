//! Parses the pieces of a file on all threads, with the results and errors of one thread.
//!
//! A thread must guess what the pieces before its own leave behind, such as that no quote is open.
//! If the guess was wrong, or the piece fails, it is parsed again in its turn.

use super::bookmark::{Bookmark, Tracker};
use super::emitter::Emitter;
use super::sink::Fork;
use crate::error::Result;
use crate::input::files::text::Block;
use crate::input::record::Reading;
use crate::parallel::JobQueue;

/// Larger pieces are parsed one at a time.
const MOST_PIECE_BYTES: usize = 512 << 10;

/// A part of a file.
pub trait Piece: Send {
    /// The memory that it holds.
    fn bytes(&self) -> usize;
}

impl Piece for Block {
    fn bytes(&self) -> usize {
        self.text.len()
    }
}

impl<T: Send> Piece for (T, Vec<u8>) {
    fn bytes(&self) -> usize {
        self.1.len()
    }
}

/// What a parser carries from one piece to the next.
pub trait Carried: Send {
    /// What it will likely be at the start of a later piece.
    fn guess(&self) -> Self;
    fn is_as_guessed(&self, guess: &Self) -> bool;
}

impl<T: Copy + PartialEq + Send> Carried for T {
    fn guess(&self) -> Self {
        *self
    }

    fn is_as_guessed(&self, guess: &Self) -> bool {
        self == guess
    }
}

/// What another thread found.
pub struct Attempt {
    pub fork: Box<dyn Fork>,
    /// The records in the fork and the account of them, unless it failed.
    pub outcome: Option<(u64, Reading)>,
}

impl Attempt {
    pub fn new(fork: Box<dyn Fork>) -> Self {
        Self { fork, outcome: None }
    }

    /// A tracker that fills the fork.
    pub fn tracker(&mut self) -> Tracker<'_> {
        Tracker::new(Bookmark::default(), &mut *self.fork)
    }

    /// Passes on the records and returns the account of them, unless they must be read again.
    pub fn join(self, tracker: &mut Tracker) -> Result<Option<Reading>> {
        let outcome = self.outcome.filter(|&(records, _)| tracker.can_join(records));
        let join = |(records, reading)| tracker.join(self.fork, records).map(|()| reading);
        outcome.map(join).transpose()
    }
}

struct Job<P, S> {
    piece: P,
    guess: S,
    state: S,
    attempt: Attempt,
}

/// Parses each piece that `next` gives. `begin` hears of each before its records are passed on.
pub fn read_pieces<P: Piece, S: Carried>(
    out: &mut Emitter,
    state: &mut S,
    mut next: impl FnMut() -> Result<Option<P>>,
    begin: impl Fn(&mut Emitter, &S, &P),
    parse: impl Fn(&mut Emitter, &mut S, &P) -> Result<()> + Sync,
) -> Result<()> {
    let Emitter { path, table, inputs, context, opener, .. } = *out;
    let work = |Job { piece, state, attempt, .. }: &mut Job<P, S>| {
        let mut out = Emitter::new(path, (table, inputs), context, opener, attempt.tracker());
        let parsed = parse(&mut out, state, piece);
        attempt.outcome = parsed.ok().map(|()| (out.tracker.seen, out.reading));
    };
    let settle = |out: &mut Emitter, state: &mut S, job: Job<P, S>| {
        begin(out, state, &job.piece);
        if state.is_as_guessed(&job.guess)
            && let Some(reading) = job.attempt.join(&mut out.tracker)?
        {
            reading.notices.iter().for_each(|notice| out.notice(notice));
            out.reading.add(reading);
            *state = job.state;
            return Ok(());
        }
        parse(out, state, &job.piece)
    };
    JobQueue::run(out.tracker.sink.threads(), work, |queue| {
        // The first piece shows what to guess.
        let mut is_first = true;
        loop {
            let piece = next();
            let is_shared = matches!(&piece, Ok(Some(piece)) if piece.bytes() <= MOST_PIECE_BYTES);
            let fork = (is_shared && !is_first).then(|| out.tracker.sink.fork()).flatten();
            while let Some(job) = if fork.is_some() { queue.pop_if_full() } else { queue.pop() } {
                settle(out, state, job)?;
            }
            let Some(piece) = piece? else { return Ok(()) };
            if let Some(attempt) = fork.map(Attempt::new) {
                queue.push(Job { piece, guess: state.guess(), state: state.guess(), attempt });
            } else {
                begin(out, state, &piece);
                parse(out, state, &piece)?;
            }
            is_first = false;
        }
    })
}

/// [`Emitter::for_each_line`] on all threads.
pub fn read_lines<S: Carried>(
    out: &mut Emitter,
    mut state: S,
    visit: impl Fn(&mut Emitter, &mut S, &str) -> Result<()> + Sync,
) -> Result<()> {
    let mut blocks = out.blocks()?;
    let parse = |out: &mut Emitter, state: &mut S, block: &Block| {
        block.filled_lines().try_for_each(|(line, number)| {
            out.line = number;
            visit(out, state, line)
        })
    };
    read_pieces(out, &mut state, || blocks.take(), |_, _, _| {}, parse)?;
    out.line = 0;
    Ok(())
}
