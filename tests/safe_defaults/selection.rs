//! A run acts on the targets, and as the user, that were asked for.
