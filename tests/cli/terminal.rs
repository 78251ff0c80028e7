//! A real terminal, on a tmux server of its own.

use gcprobe_tests::{Running, Scratch, eventually, gcprobe};

pub struct Terminal(Scratch);

impl Terminal {
    /// Runs gcprobe, and then shows its status and the terminal's settings.
    pub fn run(arguments: &str) -> Self {
        let program = gcprobe().get_program().display().to_string();
        Self::of_script(&format!(
            "trap : INT; {program} {arguments}; status=$?; stty; echo status $status; read line"
        ))
    }

    pub fn of_script(script: &str) -> Self {
        let terminal = Self(Scratch::default());
        terminal.tmux(&[
            "-u",
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "30",
            "sh",
            "-c",
            script,
        ]);
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        Running::start(&[&["tmux", "-S", &self.0.path("tmux")], words].concat()).finish().output
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Returns the first screen that has all the words.
    pub fn await_screen(&self, words: &[&str]) -> String {
        let mut screen = String::new();
        eventually(&format!("{words:?} on the screen"), || {
            screen = self.tmux(&["capture-pane", "-p"]);
            words.iter().all(|word| screen.contains(word))
        });
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
