//! A step outlives its link, and its real outcome is collected.
