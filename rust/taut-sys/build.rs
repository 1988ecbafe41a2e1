//! Finds Taut's libraries: in `TAUT_DIR`, in this checkout's build tree, or in the system's.

use std::path::{Path, PathBuf};
use std::{env, fs, os::unix};

fn library_folder(tree: &Path) -> Option<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").ok()?);
    let folders = ["lib", "lib64", &multiarch].map(|name| tree.join(name));
    folders.iter().find(|folder| folder.join("libtaut_runtime.so").exists())?.canonicalize().ok()
}

fn main() {
    println!("cargo:rerun-if-env-changed=TAUT_DIR");
    let trees = match env::var_os("TAUT_DIR") {
        Some(tree) => vec![PathBuf::from(tree)],
        None => ["../../build", "/usr/local", "/usr"].map(PathBuf::from).to_vec(),
    };
    let folder = trees.iter().find_map(|tree| library_folder(tree)).unwrap_or_else(|| {
        eprintln!("error: Taut's libraries are not under {trees:?}.");
        eprintln!("Run `make install PREFIX=DIR`, and set TAUT_DIR to that absolute path.");
        std::process::exit(1)
    });

    // `cargo run` and `cargo test` tell the loader only of folders under their own.
    let link = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("lib");
    let _ = fs::remove_file(&link);
    unix::fs::symlink(&folder, &link).expect("OUT_DIR can be written to");
    println!("cargo:rustc-link-search=native={}", link.display());
    if env::var_os("CARGO_FEATURE_BUILDER").is_some() {
        println!("cargo:rustc-link-lib=taut");
    }
    println!("cargo:rustc-link-lib=taut_runtime");
}
