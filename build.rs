//! The built-in tasks, plans and functions and the manual are embedded in the binary, so a change to
//! any of them needs a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=tasks");
    println!("cargo::rerun-if-changed=plans");
    println!("cargo::rerun-if-changed=functions");
    println!("cargo::rerun-if-changed=docs");
    // The test scripts build every checkout in one cache, and set this variable to the checkout's
    // path. When it changes, Volley is compiled again, however old that checkout's files are.
    println!("cargo::rerun-if-env-changed=VOLLEY_CHECKOUT");
}
