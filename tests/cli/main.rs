//! The command line: errors, `doctor`, the ways a run starts and ends, recordings, `diff` and `top`.

mod diff;
mod errors;
mod recordings;
mod runs;
mod terminal;
mod top;
