//! Records and tables that cross the kernel boundary.
#![no_std]

mod records;
mod tables;

pub use records::*;
pub use tables::*;
