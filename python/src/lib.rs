//! The Python package's way into djcane's commands.

mod cluster;
mod open_run;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use djcane::cli::{self, Terminal};
use djcane::error::{Error, Result};
use djcane::progress::{Event, Progress};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use self::cluster::Cluster;
use self::open_run::OpenRun;

/// How often the calling thread looks for Ctrl-C.
const POLL: Duration = Duration::from_millis(50);

fn exception(error: Error) -> PyErr {
    match &error {
        Error::Interrupted => PyKeyboardInterrupt::new_err(error.to_string()),
        Error::Io { source, .. } => io::Error::new(source.kind(), error.to_string()).into(),
        _ if error.is_bad_input() => PyValueError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// Runs `work`, and stops it on Ctrl-C. Python hears signals only on its main thread, so the work
/// goes to another. The caller must not hold the GIL.
fn interruptibly<T: Send>(
    progress: Progress,
    work: impl FnOnce(Progress) -> Result<T> + Send,
) -> PyResult<T> {
    let stop = progress.stop_flag();
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let _until_return = working;
            work(progress)
        });
        let mut signal = Ok(());
        while signal.is_ok() && ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            signal = Python::attach(|py| py.check_signals());
        }
        stop.store(true, Relaxed);
        let panicked = |_| PyRuntimeError::new_err("an internal error ended the command");
        signal.and(worker.join().map_err(panicked))?.map_err(exception)
    })
}

/// Progress on standard error, with each note as the Python function `reword` puts it.
fn terminal(reword: Py<PyAny>) -> Terminal {
    Terminal::open_with(move |note| {
        let reworded = Python::attach(|py| reword.call1(py, (note,))?.extract::<String>(py));
        reworded.unwrap_or_else(|_| note.to_owned())
    })
}

/// Runs `work` silently, and returns its result and its notes. The caller must not hold the GIL.
fn with_notes(
    work: impl FnOnce(Progress) -> Result<String> + Send,
) -> PyResult<(String, Vec<String>)> {
    let (notes, noted) = mpsc::channel();
    let progress = Progress::new(move |event| {
        if let Event::Note(note) = event {
            notes.send(note.to_owned()).ok();
        }
    });
    Ok((interruptibly(progress, work)?, noted.try_iter().collect()))
}

/// Runs a command without the GIL, and returns its result as JSON and the notes that were not
/// shown. Without `reword` it shows none.
#[pyfunction]
fn call(
    py: Python,
    arguments: Vec<OsString>,
    reword: Option<Py<PyAny>>,
    connect: Py<PyAny>,
) -> PyResult<(String, Vec<String>)> {
    let connect = |address: &str| Cluster::connect(&connect, address);
    let work = |progress| cli::call(arguments, progress, Some(&connect));
    py.detach(|| match reword.map(terminal) {
        Some(terminal) => Ok((interruptibly(terminal.progress(), work)?, Vec::new())),
        None => with_notes(work),
    })
}

/// Runs the command line, and returns its exit code.
#[pyfunction]
#[pyo3(name = "main")]
fn command_line(py: Python, arguments: Vec<OsString>, connect: Py<PyAny>) -> u8 {
    py.detach(|| cli::main(arguments, Some(&|address| Cluster::connect(&connect, address))))
}

/// See [`cli::keywords`].
#[pyfunction]
fn keywords() -> String {
    cli::keywords()
}

/// See [`cli::manifest_path`].
#[pyfunction]
fn manifest_path(run: PathBuf) -> PyResult<PathBuf> {
    cli::manifest_path(&run).map_err(exception)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<OpenRun>()?;
    module.add_function(wrap_pyfunction!(call, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)?;
    module.add_function(wrap_pyfunction!(keywords, module)?)?;
    module.add_function(wrap_pyfunction!(manifest_path, module)?)
}
