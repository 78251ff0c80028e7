//! Finds unwind tables that could keep the unwinder busy for ever.
//!
//! A rule may be a DWARF expression, which may jump back, and framehop sets no limit on its steps.

use gimli::{
    BaseAddresses, CallFrameInstruction as Rule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian,
    UnwindSection,
    constants::{DW_OP_bra, DW_OP_skip},
};

/// With their common parts, the entries of a real table come to less than this many times its size.
const MOST_PASSES: usize = 8;

/// `index` is `.eh_frame_hdr`. The unwinder takes its entries from there, or else one after the other.
pub fn may_be_endless(table: &[u8], index: Option<&[u8]>, bases: &BaseAddresses) -> bool {
    let mut section = EhFrame::new(table, LittleEndian);
    section.set_address_size(8);
    let mut bytes_left = MOST_PASSES * table.len();
    let mut is_endless = |offset| {
        let Ok(entry) = section.fde_from_offset(bases, offset, EhFrame::cie_from_offset) else {
            return false;
        };
        bytes_left = bytes_left.saturating_sub(entry.entry_len() + entry.cie().entry_len());
        let lists = [entry.cie().instructions(&section, bases), entry.instructions(&section, bases)];
        let mut rules =
            lists.into_iter().flat_map(|mut list| std::iter::from_fn(move || list.next().ok().flatten()));
        bytes_left == 0
            || rules.any(|rule| match rule {
                Rule::DefCfaExpression { expression }
                | Rule::Expression { expression, .. }
                | Rule::ValExpression { expression, .. } => {
                    expression.get(&section).is_ok_and(|expression| may_jump_back(&expression.0))
                }
                _ => false,
            })
    };
    let Some(index) = index else {
        let mut entries = section.entries(bases);
        return std::iter::from_fn(|| entries.next().ok().flatten())
            .any(|entry| matches!(entry, CieOrFde::Fde(entry) if is_endless(EhFrameOffset(entry.offset()))));
    };
    let Ok(index) = EhFrameHdr::new(index, LittleEndian).parse(bases, 8) else { return false };
    let Some((index, start)) = index.table().zip(index.eh_frame_ptr().direct().ok()) else { return false };
    let mut rows = index.iter(bases);
    std::iter::from_fn(|| rows.next().ok().flatten())
        .filter_map(|(_, entry)| entry.direct().ok())
        .any(|address| is_endless(EhFrameOffset(address.wrapping_sub(start) as usize)))
}

/// By its bytes, since a jump forward may land inside an operand.
fn may_jump_back(expression: &[u8]) -> bool {
    expression
        .array_windows()
        .any(|&[code, _, high]| [DW_OP_skip.0, DW_OP_bra.0].contains(&code) && high >= 0x80)
}
