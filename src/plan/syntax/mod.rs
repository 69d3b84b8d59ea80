//! A YAML plan as it is written: its parser, and the tree of steps and expressions that results.

pub mod action;
pub mod code;
pub mod expr;
pub mod keys;
pub mod lock;
pub mod options;
pub mod parse;
pub mod parse_context;
pub mod shell_variables;
pub mod step;
pub mod step_path;
