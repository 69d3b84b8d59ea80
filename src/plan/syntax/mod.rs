//! A YAML plan as it is written: its parser, and the tree of steps and expressions that results.
//!
//! The parser does not stop at an error. It records the error in the `ParseContext` and leaves a
//! placeholder in the tree, so that one check can report everything that is wrong with a plan.
//! Nothing here depends on the checker or the runner.

pub mod action;
pub mod code;
pub mod conditions;
pub mod copy;
pub mod expr;
pub mod keys;
pub mod lock;
pub mod options;
pub mod parse;
pub mod parse_context;
pub mod repetition;
pub mod resources;
pub mod shell_variables;
pub mod step;
pub mod step_path;
