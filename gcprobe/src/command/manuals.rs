//! Writes the manual pages and the shells' completions below a `share` directory, for `cargo xtask package`.

use std::{fs, path::Path};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::options::Cli;

/// Returns the exit status.
pub fn write(share: &Path) -> Result<u8> {
    let made = |directory| fs::create_dir_all(share.join(directory)).map(|()| share.join(directory));
    let mut definition = Cli::command();
    clap_mangen::generate_to(definition.clone(), made("man/man1")?)?;
    let places = [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/vendor-completions"),
    ];
    for (shell, directory) in places {
        clap_complete::generate_to(shell, &mut definition, "gcprobe", made(directory)?)?;
    }
    Ok(0)
}
