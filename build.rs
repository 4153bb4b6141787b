//! Links the code that a controller runs side by side, and that which it seldom runs apart.
//!
//! Linux maps a program 64 KiB at a time, so code that is mixed in with what runs is resident too.

use std::env::{VarError, var};

fn main() -> Result<(), VarError> {
    let is = |name, value| var(name).is_ok_and(|it| it == value);
    // mold and gold cannot read the scripts, and only a flag chooses either.
    let chooses_linker = var("CARGO_ENCODED_RUSTFLAGS")
        .is_ok_and(|it| it.contains("-fuse-ld") || it.contains("--ld-path"));
    let root = var("CARGO_MANIFEST_DIR")?;
    // A function that both name goes with the first.
    for script in ["config/often-run.ld", "config/seldom-run.ld"] {
        println!("cargo::rerun-if-changed={script}");
        if is("CARGO_CFG_TARGET_OS", "linux") && is("PROFILE", "release") && !chooses_linker {
            println!("cargo::rustc-link-arg-bins=-T{root}/{script}");
        }
    }
    Ok(())
}
