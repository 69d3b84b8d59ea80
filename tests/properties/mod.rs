//! What holds for any input, tried with many from a fixed seed.

mod secrets;
pub mod text;
