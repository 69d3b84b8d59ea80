//! Secrets stay out of what Volley prints and writes.
