//! The binary carries these files, so it is built again when any of them changes.

fn main() {
    for path in [
        "../runtime",
        "../kernelspec",
        "../notebooks",
        "../inspector/src",
    ] {
        println!("cargo::rerun-if-changed={path}");
    }
}
