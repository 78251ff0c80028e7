//! Compiles workloads into a directory of their own.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

/// Tested beside the distribution's own.
pub const OTHER_JDKS: [u32; 4] = [8, 11, 21, 25];

/// Where `cargo xtask` keeps what it installs.
pub fn cache_directory() -> PathBuf {
    let default = || Path::new(&env::var_os("HOME").expect("HOME is set")).join(".cache/gcprobe-dev");
    env::var_os("GCPROBE_DEV_CACHE").map_or_else(default, PathBuf::from)
}

/// The path of a program whose package `cargo xtask` unpacks instead of installing.
pub fn unpacked(package: &str, program: &str) -> PathBuf {
    cache_directory().join(package).join("usr/bin").join(program)
}

/// The path of a library that the distribution installs.
pub fn library(name: &str) -> PathBuf {
    let path = Path::new("/usr/lib/x86_64-linux-gnu").join(name);
    assert!(path.exists(), "{name} is not installed; `cargo xtask test` installs it");
    path
}

/// The path of the workload `RUNTIME/FILE`.
pub fn source(path: &str) -> PathBuf {
    let (runtime, name) = path.split_once('/').expect("a workload is named RUNTIME/FILE");
    Path::new(env!("CARGO_MANIFEST_DIR")).join(runtime).join("workloads").join(name)
}

pub(crate) fn run(command: &mut Command) {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; try `cargo xtask test`"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Any user may use it, since some workloads run as another.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        // Not under /tmp, which some tests hide from their workloads.
        let directory =
            tempfile::Builder::new().prefix("gcprobe-").tempdir_in("/var/tmp").expect("a scratch directory");
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).expect("its permissions");
        Self(directory)
    }
}

impl Scratch {
    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Compiles `RUNTIME/FILE` as C or C++, by its ending, and returns the program's path.
    pub fn compile(&self, workload: &str, flags: &[&str]) -> String {
        self.compile_with(if workload.ends_with(".cpp") { "g++" } else { "gcc" }, workload, flags)
    }

    pub fn compile_with(&self, compiler: &str, workload: &str, flags: &[&str]) -> String {
        let source = source(workload);
        let name = source.file_stem().expect("a file name").to_string_lossy();
        let output =
            self.path(&if flags.contains(&"-shared") { format!("lib{name}.so") } else { name.into() });
        run(Command::new(compiler)
            .args(["-O2", "-Wall", "-fPIC", "-pthread", "-o", &output])
            .arg(source)
            .args(flags));
        output
    }

    /// Compiles `CLASS` of the JVM's workloads, or `FOLDER/CLASS`, and returns the words that run it.
    pub fn java(&self, jdk: &Jdk, class: &str, options: &[&str]) -> Vec<String> {
        let (folder, class) = class.split_once('/').unwrap_or(("jvm", class));
        if !Path::new(&self.path(&format!("{class}.class"))).exists() {
            let source = source(&format!("{folder}/{class}.java"));
            run(Command::new(jdk.tool("javac"))
                .args(["-J-XX:TieredStopAtLevel=1", "-d", &self.path("")])
                .arg(source));
        }
        let words = [&jdk.tool("java"), "-cp", &self.path("")].map(String::from);
        words.into_iter().chain(options.iter().chain([&class]).map(|&word| word.to_owned())).collect()
    }
}

pub struct Jdk {
    pub release: u32,
    home: PathBuf,
}

impl Jdk {
    /// The distribution's.
    pub fn system() -> Self {
        let javac = fs::canonicalize("/usr/bin/javac").expect("a JDK; `cargo xtask test` installs one");
        let home = javac.ancestors().nth(2).expect("the JDK's directory").to_owned();
        let description = fs::read_to_string(home.join("release")).expect("the JDK's release file");
        let version = description
            .lines()
            .find_map(|line| line.strip_prefix("JAVA_VERSION=\"")?.split(['.', '"']).next());
        Self { release: version.and_then(|release| release.parse().ok()).expect("the JDK's version"), home }
    }

    pub fn home_of(release: u32) -> PathBuf {
        cache_directory().join(format!("jdk-{release}"))
    }

    /// One of [`OTHER_JDKS`].
    pub fn other(release: u32) -> Self {
        let home = Self::home_of(release);
        assert!(
            home.join("bin/java").exists(),
            "JDK {release} is not installed; `cargo xtask test` installs it with micromamba"
        );
        Self { release, home }
    }

    pub fn tool(&self, name: &str) -> String {
        self.home.join("bin").join(name).display().to_string()
    }

    /// A copy in `scratch` whose JVM library is a file of its own, with that library's path.
    pub fn private_copy(&self, scratch: &Scratch) -> (Self, String) {
        let home = scratch.path("jdk");
        // Links that lead nowhere, such as the one to the sources, make `cp` fail after copying the rest.
        Command::new("cp")
            .args(["-rL", "--reflink=auto"])
            .arg(
                fs::canonicalize(self.tool("java"))
                    .expect("the JDK is there")
                    .ancestors()
                    .nth(2)
                    .expect("its home"),
            )
            .arg(&home)
            .output()
            .expect("cp runs");
        let library = format!("{home}/lib/server/libjvm.so");
        assert!(Path::new(&library).is_file(), "{library} was not copied");
        (Self { release: self.release, home: home.into() }, library)
    }

    pub fn stripped_copy(&self, scratch: &Scratch) -> Self {
        let (copy, library) = self.private_copy(scratch);
        run(Command::new("strip").arg(library));
        copy
    }

    /// A private copy that runs as well as ever, and does not describe a structure that gcprobe needs.
    pub fn unknown_copy(&self, scratch: &Scratch) -> Self {
        const FIELD: &[u8] = b"_log2_segment_size\0";
        let (copy, library) = self.private_copy(scratch);
        let mut bytes = fs::read(&library).expect("the JVM library");
        let name = bytes.windows(FIELD.len()).position(|window| window == FIELD).expect("the field's name");
        bytes[name + 1] = b'x';
        fs::write(&library, bytes).expect("the copy is writable");
        copy
    }
}
