//! The command line: errors, `doctor`, the ways a run starts and ends, and the terminal.

mod errors;
mod runs;
