//! The native half of `djcane.Run`.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use djcane::cli;
use djcane::error::Result;
use pyo3::prelude::*;

use crate::{exception, with_notes};

/// See [`cli::OpenRun`]. Python's threads take turns at it.
#[pyclass(frozen)]
pub struct OpenRun(Mutex<cli::OpenRun>);

impl OpenRun {
    fn with<T>(&self, work: impl FnOnce(&mut cli::OpenRun) -> Result<T>) -> Result<T> {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn read<T: Send>(
        &self,
        py: Python,
        read: impl FnOnce(&mut cli::OpenRun) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| self.with(read)).map_err(exception)
    }
}

#[pymethods]
impl OpenRun {
    #[new]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        let run = py.detach(|| cli::OpenRun::open(&path)).map_err(exception)?;
        Ok(Self(Mutex::new(run)))
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        self.read(py, |run| run.describe())
    }

    fn nodes(&self, py: Python) -> PyResult<usize> {
        self.read(py, |run| Ok(run.nodes()))
    }

    fn ids(&self, py: Python, start: usize, end: usize) -> PyResult<Vec<String>> {
        self.read(py, |run| run.ids(start..end))
    }

    fn vectors(&self, py: Python, start: usize, end: usize) -> PyResult<Vec<u8>> {
        self.read(py, |run| run.vectors(start..end))
    }

    fn rankings(&self, py: Python, start: usize, end: usize) -> PyResult<Vec<u8>> {
        self.read(py, |run| run.rankings(start..end))
    }

    fn similar(
        &self,
        py: Python,
        nodes: Vec<String>,
        flags: Vec<String>,
    ) -> PyResult<(String, Vec<String>)> {
        let work = |progress| self.with(|run| run.similar(nodes, &flags, progress));
        py.detach(|| with_notes(work))
    }
}
