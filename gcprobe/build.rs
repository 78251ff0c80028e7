//! Compiles the JVMTI agent that `gcprobe tune` carries. Stable Cargo cannot depend on a built library.

use std::{env, ffi::OsString, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=agent");
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("Cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["agent/lib.rs", "--crate-name=gcprobe_agent", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=s", "-Clto", "-Cstrip=symbols", "-Ctarget-feature=-crt-static"]);
    // The JVM keeps pointers into the library, whatever it makes of a later request.
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    rustc.arg("--target").arg(variable("TARGET"));
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
    }
    rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join("agent.so"));
    assert!(rustc.status().expect("rustc runs").success(), "the agent does not compile");
}
