//! Values reach a target as they were meant, and data is never taken for an unknown value.
