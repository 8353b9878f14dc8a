//! A stage whose output changes has a new version.
