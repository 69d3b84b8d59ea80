//! Resuming a run in a world that has moved.
