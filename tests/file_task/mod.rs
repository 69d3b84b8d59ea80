//! The built-in task `file`. `both` holds for both twins, and `posix` and `windows` for one.

mod both;
mod hosts;
mod posix;
pub mod twin;
mod windows;
