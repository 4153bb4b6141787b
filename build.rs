//! Links the code that a controller seldom runs apart from the rest.
//!
//! Linux maps a program 64 KiB at a time, so code that is mixed in with what runs is resident too.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=config/seldom-run.ld");
    let is = |name, value| var(name).is_ok_and(|it| it == value);
    // mold and gold cannot read the script, and only a flag chooses either.
    let chooses_linker = var("CARGO_ENCODED_RUSTFLAGS")
        .is_ok_and(|it| it.contains("-fuse-ld") || it.contains("--ld-path"));
    if is("CARGO_CFG_TARGET_OS", "linux") && is("PROFILE", "release") && !chooses_linker {
        let root = env!("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{root}/config/seldom-run.ld");
    }
}
