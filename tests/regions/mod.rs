//! Workers where they are meant to be: in networks of their own, behind a server with accounts, and
//! among parts that fail.

mod accounts;
mod faults;
pub mod guide;
mod networks;
mod relay;
