//! Compiles the C functions through which libjpeg is called.

fn main() {
    let shim = "src/decode/jpeg/shim.c";
    let headers = std::env::var("DEP_TURBOJPEG_INCLUDE").expect("turbojpeg-sys names its headers");
    cc::Build::new().file(shim).includes(headers.split(',')).compile("forkless_jpeg");
    println!("cargo::rerun-if-changed={shim}");
}
