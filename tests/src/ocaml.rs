//! The OCaml compilers, and the workloads built with them.

use std::{env, fs, path::PathBuf, process::Command};

use crate::{Scratch, builds::run, cache_directory, source};

/// Tested beside the distribution's own.
pub const OTHER_OCAMLS: [&str; 2] = ["4.14", "5.3"];

pub struct Ocaml {
    /// `None` for the distribution's.
    prefix: Option<PathBuf>,
}

impl Ocaml {
    pub fn system() -> Self {
        Self { prefix: None }
    }

    pub fn home_of(version: &str) -> PathBuf {
        cache_directory().join(format!("ocaml-{version}"))
    }

    /// One of [`OTHER_OCAMLS`].
    pub fn other(version: &str) -> Self {
        let prefix = Self::home_of(version);
        assert!(
            prefix.join("bin/ocamlopt").exists(),
            "OCaml {version} is not installed; `cargo xtask test` installs it with micromamba"
        );
        Self { prefix: Some(prefix) }
    }

    fn command(&self, tool: &str) -> Command {
        let mut command = Command::new(tool);
        if let Some(prefix) = &self.prefix {
            let path = format!("{}/bin:{}", prefix.display(), env::var("PATH").expect("PATH is set"));
            command.env("PATH", path).env("OCAMLLIB", prefix.join("lib/ocaml"));
            command.env("CONDA_PREFIX", prefix).env("OCAML_PREFIX", prefix);
        }
        command
    }

    pub fn version(&self) -> String {
        let output =
            self.command("ocamlopt").arg("-version").output().expect("`cargo xtask test` installs OCaml");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Compiles `ocaml/NAME.ml` by `ocamlopt` or `ocamlc`, and returns the program's path.
    pub fn compile(&self, scratch: &Scratch, compiler: &str, name: &str, flags: &[&str]) -> String {
        let (files, program) = (["rounds", name].map(|module| format!("{module}.ml")), scratch.path(name));
        for file in &files {
            fs::copy(source(&format!("ocaml/{file}")), scratch.path(file)).expect("the workload's source");
        }
        run(self
            .command(compiler)
            .current_dir(scratch.path(""))
            .args(["-g", "-o", &program])
            .args(flags)
            .args(files));
        program
    }
}
