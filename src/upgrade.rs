//! Opens the run folders of earlier releases.
