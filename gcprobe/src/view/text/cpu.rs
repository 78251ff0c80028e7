//! The tables of hot methods.

use std::io::{self, Write};

use super::Page;
use crate::{
    profile::{Cpu, Method},
    view::words::{count, printable},
};

impl<Output: Write> Page<'_, Output> {
    pub(super) fn cpu(&mut self, cpu: &Cpu) -> io::Result<()> {
        let title = format!("HOT METHODS ({})", count(cpu.samples, "sample"));
        let Some(addresses) = &cpu.addresses else {
            return self.methods(&title, &cpu.methods);
        };
        writeln!(self.output, "{title}\n{:>7} {:>16} {:>16} {:>16} name", "count", "bp", "ret", "addr")?;
        for row in addresses.iter().take(self.top) {
            writeln!(
                self.output,
                "{:>7} {:>#16x} {:>#16x} {:>#16x} {}",
                row.count,
                row.bp,
                row.ret,
                row.addr,
                printable(&row.name)
            )?;
        }
        writeln!(self.output)
    }

    fn methods(&mut self, title: &str, methods: &[Method]) -> io::Result<()> {
        let rows = methods.iter().map(|method| {
            let hottest = method.lines.first().map(|line| format!("{}:{}", printable(&line.file), line.line));
            [
                printable(&method.name),
                method.own.to_string(),
                method.total.to_string(),
                hottest.unwrap_or("-".into()),
            ]
        });
        self.table([title, "SELF", "TOTAL", "HOTTEST LINE"], rows)
    }
}
