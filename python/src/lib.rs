//! The Python package's way into djcane's commands.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use djcane::cli::{self, Terminal};
use djcane::error::{Error, Result};
use djcane::pipeline::Workers;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// How often the calling thread looks for Ctrl-C.
const POLL: Duration = Duration::from_millis(50);

/// A `djcane._cluster.Workers`.
struct Cluster {
    workers: Py<PyAny>,
    count: usize,
}

fn cluster_failed(error: PyErr) -> Error {
    Error::failed(format!("the cluster failed: {error}"))
}

impl Cluster {
    fn connect(connect: &Py<PyAny>, address: &str) -> Result<Box<dyn Workers>> {
        Python::attach(|py| {
            let workers = connect.call1(py, (address,))?;
            let count = workers.call_method0(py, "count")?.extract(py)?;
            Ok(Box::new(Self { workers, count }) as Box<dyn Workers>)
        })
        .map_err(cluster_failed)
    }
}

impl Workers for Cluster {
    fn count(&self) -> usize {
        self.count
    }

    fn run(
        &self,
        orders: &[PathBuf],
        done: &(dyn Fn(&[usize]) -> Result<()> + Sync),
    ) -> Result<()> {
        Python::attach(|py| {
            let reports = self.workers.bind(py).call_method1("run", (orders,));
            for finished in
                reports.and_then(|reports| reports.try_iter()).map_err(cluster_failed)?
            {
                done(
                    &finished
                        .and_then(|finished| finished.extract::<Vec<usize>>())
                        .map_err(cluster_failed)?,
                )?;
            }
            Ok(())
        })
    }
}

fn exception(error: Error) -> PyErr {
    match &error {
        Error::Interrupted => PyKeyboardInterrupt::new_err(error.to_string()),
        Error::Io { source, .. } => io::Error::new(source.kind(), error.to_string()).into(),
        _ if error.is_bad_input() => PyValueError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// Runs a command without the GIL, and returns its result as JSON.
#[pyfunction]
fn call(
    py: Python,
    arguments: Vec<OsString>,
    show_progress: bool,
    connect: Py<PyAny>,
) -> PyResult<String> {
    py.detach(|| {
        let terminal = show_progress.then(Terminal::open);
        let progress = terminal.as_ref().map(Terminal::progress).unwrap_or_default();
        let (stop, (working, ended)) = (progress.stop_flag(), mpsc::channel::<()>());
        // Python hears signals only on its main thread, so the work goes to another.
        thread::scope(|scope| {
            let work = scope.spawn(|| {
                let _until_return = working;
                cli::call(arguments, progress, Some(&|address| Cluster::connect(&connect, address)))
            });
            let mut signal = Ok(());
            while signal.is_ok() && ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                signal = Python::attach(|py| py.check_signals());
            }
            stop.store(true, Relaxed);
            let result = work
                .join()
                .map_err(|_| PyRuntimeError::new_err("an internal error ended the command"));
            signal.and(result)?.map_err(exception)
        })
    })
}

/// Runs the command line, and returns its exit code.
#[pyfunction]
#[pyo3(name = "main")]
fn command_line(py: Python, arguments: Vec<OsString>, connect: Py<PyAny>) -> u8 {
    py.detach(|| cli::main(arguments, Some(&|address| Cluster::connect(&connect, address))))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(call, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
