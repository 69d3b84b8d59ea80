//! The built-in tasks and plans are embedded in the binary, so a change to them is a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=tasks");
    println!("cargo::rerun-if-changed=plans");
}
