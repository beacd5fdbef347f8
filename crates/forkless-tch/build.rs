//! Compiles the one C++ function that `tch` lacks, against the libtorch that `torch-sys` found.

use std::{env, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=src/from_blob.cpp");
    println!("cargo::rerun-if-env-changed=LIBTORCH_INCLUDE");
    println!("cargo::rerun-if-env-changed=LIBTORCH_CXX11_ABI");
    // `torch-sys` names no library when it is built for documentation only.
    let Some(libraries) = env::var_os("DEP_TCH_LIBTORCH_LIB") else { return };
    let root =
        env::var_os("LIBTORCH_INCLUDE").unwrap_or_else(|| Path::new(&libraries).join("..").into());
    let mut build = cc::Build::new();
    if Path::new(&libraries).join("libtorch_cuda.so").exists() {
        build.define("WITH_CUDA", None);
    }
    build
        .cpp(true)
        .std("c++20")
        .warnings(false)
        .include(Path::new(&root).join("include"))
        .define("_GLIBCXX_USE_CXX11_ABI", &*env::var("LIBTORCH_CXX11_ABI").unwrap_or("1".into()))
        .file("src/from_blob.cpp")
        .compile("forkless_from_blob");
}
