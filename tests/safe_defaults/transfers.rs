//! Uploads and downloads lose nothing, and have the same outcome each time.
