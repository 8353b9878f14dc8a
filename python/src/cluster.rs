//! Dask's workers, as the driver sees them.

use std::path::PathBuf;

use djcane::error::{Error, Result};
use djcane::pipeline::Workers;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A `djcane._cluster.Workers`.
pub struct Cluster {
    workers: Py<PyAny>,
    count: usize,
}

fn cluster_error(error: PyErr) -> Error {
    Python::attach(|py| {
        if error.is_instance_of::<PyValueError>(py) {
            Error::invalid(error.value(py))
        } else {
            Error::failed(format!("the cluster failed: {error}"))
        }
    })
}

impl Cluster {
    /// The workers that the Python function `connect` gives for `address`.
    pub fn connect(connect: &Py<PyAny>, address: &str) -> Result<Box<dyn Workers>> {
        Python::attach(|py| {
            let workers = connect.call1(py, (address,))?;
            let count = workers.call_method0(py, "count")?.extract(py)?;
            Ok(Box::new(Self { workers, count }) as Box<dyn Workers>)
        })
        .map_err(cluster_error)
    }
}

impl Workers for Cluster {
    fn count(&self) -> usize {
        self.count
    }

    fn budget(&self, asked: u64, is_default: bool) -> Result<u64> {
        Python::attach(|py| {
            self.workers.call_method1(py, "budget", (asked, is_default))?.extract(py)
        })
        .map_err(cluster_error)
    }

    fn run(
        &self,
        orders: &[PathBuf],
        done: &(dyn Fn(&[usize]) -> Result<()> + Sync),
    ) -> Result<()> {
        Python::attach(|py| {
            let reports = self.workers.bind(py).call_method1("run", (orders,));
            for report in reports.and_then(|reports| reports.try_iter()).map_err(cluster_error)? {
                let finished = report.and_then(|report| report.extract::<Vec<usize>>());
                let finished = finished.map_err(cluster_error)?;
                // Accepting a task may wait for a network disk.
                py.detach(|| done(&finished))?;
            }
            Ok(())
        })
    }
}
