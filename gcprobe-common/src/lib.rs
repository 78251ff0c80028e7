//! Records and tables that cross the kernel boundary.
#![no_std]

mod plans;
mod records;
mod registers_x86_64;
mod tables;

pub use plans::*;
pub use records::*;
pub use registers_x86_64::Register;
pub use tables::*;
