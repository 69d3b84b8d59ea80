//! The Windows half, on real Windows programs under Wine. docs/internals/wine.md describes the host.
//! Every PowerShell costs about a second here, so these are few, and each tells a whole story.

mod live;
mod outcomes;
mod packages;
mod puppet_agent;
mod steps;
mod system;
