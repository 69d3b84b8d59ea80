//! Inputs that could give a wrong result, lose data or leak a secret under default settings. Each
//! test looks at the targets' own state, and not only at what Volley reports.

mod doubts;
pub mod in_flight;
mod resuming;
pub mod secrets;
mod selection;
mod transfers;
mod turns;
mod values;
