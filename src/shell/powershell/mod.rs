//! PowerShell targets. Every step starts the same fixed command and writes one payload to its input:
//! a script of ours, then values and files as data. Both directions are lines of ASCII, which no
//! code page can alter. docs/internals/design.md describes the exchange.

mod clixml;
pub mod copy;
mod frames;
mod kept;
mod payload;
mod quote;
mod run;
mod values;

pub use frames::{Decoder, Frame, Refusal};
pub use kept::{Findings, KeepSpec, KeptNames};
pub use payload::{DeliveryNotes, Line, Payload, command_line};
pub use quote::quote;
pub use run::{Arguments, Placeholder, ProgramSpec};
