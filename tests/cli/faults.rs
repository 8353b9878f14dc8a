//! No command loses work or data.
