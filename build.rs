//! The built-in tasks, the built-in plans and the manual are embedded in the binary, so a change to
//! any of them needs a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=tasks");
    println!("cargo::rerun-if-changed=plans");
    println!("cargo::rerun-if-changed=docs");
    // The test scripts set this, since they build every checkout in one cache.
    println!("cargo::rerun-if-env-changed=VOLLEY_CHECKOUT");
}
