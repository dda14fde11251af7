//! `runlake._runlake`, the compiled half of the Python module. The half in `runlake/` is what users call.

#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod conversations;
mod options;
mod rows;
mod store;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command `runlake`, and returns its exit status.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| runlake::cli::main(arguments))
}

#[pymodule]
fn _runlake(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_class::<store::Store>()?;
    module.add_class::<conversations::Conversations>()?;
    module.add_class::<rows::Rows>()
}
