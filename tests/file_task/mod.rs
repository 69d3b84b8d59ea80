//! The built-in task `file`. `both` holds for both implementations, and `posix` and `windows` for one.

pub mod both;
mod hosts;
pub mod implementation;
mod posix;
mod windows;
