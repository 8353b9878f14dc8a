//! Run folders of earlier releases.
