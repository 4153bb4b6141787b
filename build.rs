//! Links the code that a controller runs side by side, and that which it seldom runs apart.
//!
//! Linux maps a program 64 KiB at a time, so code that is mixed in with what runs is resident too.
//! And an idle controller's caches are cold, so each page that a restart touches costs time.

use std::env::{VarError, var};
use std::process::Command;

fn main() -> Result<(), VarError> {
    let is = |name, value| var(name).is_ok_and(|it| it == value);
    // mold and gold cannot read the scripts, and only a flag chooses either.
    let chooses_linker = var("CARGO_ENCODED_RUSTFLAGS")
        .is_ok_and(|it| it.contains("-fuse-ld") || it.contains("--ld-path"));
    let is_linux_release = is("CARGO_CFG_TARGET_OS", "linux") && is("PROFILE", "release");
    let root = var("CARGO_MANIFEST_DIR")?;
    // A function that both name goes with the first.
    for script in ["config/often-run.ld", "config/seldom-run.ld"] {
        println!("cargo::rerun-if-changed={script}");
        if is_linux_release && !chooses_linker {
            println!("cargo::rustc-link-arg-bins=-T{root}/{script}");
        }
    }
    // The table of relocations is read once, at start, and would keep 0.5 MiB resident.
    let is_native = var("HOST")? == var("TARGET")?;
    if is_linux_release && !chooses_linker && is_native && reads_packed_relocations() {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// glibc can since 2.36.
fn reads_packed_relocations() -> bool {
    let minor_version = || {
        let output = Command::new("getconf")
            .arg("GNU_LIBC_VERSION")
            .output()
            .ok()?;
        let text = String::from_utf8(output.stdout).ok()?;
        text.trim().strip_prefix("glibc 2.")?.parse::<u32>().ok()
    };
    minor_version() >= Some(36)
}
