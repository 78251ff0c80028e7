//! The Rubies that the tests run.

use std::path::PathBuf;

use crate::{Running, Scratch, cache_directory, source};

/// Tested beside the distribution's own, which is stripped.
pub const OTHER_RUBIES: [&str; 4] = ["3.2", "3.3", "3.4", "4.0"];

#[derive(Debug)]
pub struct Ruby(PathBuf);

impl Ruby {
    pub fn system() -> Self {
        Self::at("/usr".into())
    }

    pub fn home_of(release: &str) -> PathBuf {
        cache_directory().join(format!("ruby-{release}"))
    }

    /// One of [`OTHER_RUBIES`].
    pub fn other(release: &str) -> Self {
        Self::at(Self::home_of(release))
    }

    fn at(home: PathBuf) -> Self {
        assert!(home.join("bin/ruby").exists(), "no Ruby in {home:?}; `cargo xtask test` installs it");
        Self(home)
    }

    /// The words that run it. RubyGems would only make it slow to start.
    pub fn words(&self, arguments: &[&str]) -> Vec<String> {
        let program = self.0.join("bin/ruby").display().to_string();
        [&program, "--disable-gems"].iter().chain(arguments).map(|&word| word.to_owned()).collect()
    }

    /// The words that run `ruby/NAME.rb`.
    pub fn workload(&self, name: &str, arguments: &[&str]) -> Vec<String> {
        self.words(&[&[&*source(&format!("ruby/{name}.rb")).to_string_lossy()], arguments].concat())
    }

    pub fn setting(&self, name: &str) -> String {
        Running::start(&self.words(&["-rrbconfig", "-e", "puts RbConfig::CONFIG.fetch(ARGV[0])", name]))
            .line()
    }

    /// Compiles `ruby/NAME.c`, and returns the path to require.
    pub fn extension(&self, scratch: &Scratch, name: &str) -> String {
        let [common, own] = ["rubyhdrdir", "rubyarchhdrdir"].map(|directory| self.setting(directory));
        scratch.compile(&format!("ruby/{name}.c"), &["-shared", "-isystem", &common, "-isystem", &own])
    }
}
