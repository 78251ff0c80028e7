// A library that computes in early() for five rounds, and then in late(). Only its full table has their names.
#include "../../native/workloads/workload.h"

// Keeps the tables of symbols off the pages that are loaded.
__asm__(".pushsection .padding, \"\"; .zero 16384; .popsection");

__attribute__((noipa)) static void early(void) {
#ifdef ENDLESS_RULE
    // DW_CFA_def_cfa_expression, of three bytes: DW_OP_skip to itself.
    __asm__ volatile(".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff" : : : "memory");
#endif
    SPIN(1000000);
}

__attribute__((noipa)) static void late(void) { SPIN(1000000); }

void compute(int round) { round < 5 ? early() : late(); }
