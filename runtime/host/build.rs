//! Lets the host, and the cells that it loads, find the shared libraries that lie beside it.

fn main() {
    println!("cargo::rustc-link-arg-bins=-Wl,--disable-new-dtags,-rpath,$ORIGIN");
}
