#!/usr/bin/env bash
# Runs as root in the guest of `cargo xtask guest tests`. The tests see the host's files, and their writes stay here.
set -euo pipefail

mkdir -p /host /layer/changes /layer/work /merged /checkout
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t overlay -o lowerdir=/host,upperdir=/layer/changes,workdir=/layer/work overlay /merged
for directory in proc sys dev; do mount --rbind "/$directory" "/merged/$directory"; done
# The checkout may lie in a directory that is about to be covered.
checkout=/merged$(</mnt/checkout)
mount --bind --make-private "$checkout" /checkout
for directory in run var/tmp; do mount --bind "$(mktemp -d -p /layer)" "/merged/$directory"; done
chmod 1777 /merged/var/tmp
mount --bind --mkdir /checkout "$checkout"
export HOME=/root GCPROBE_DEV_CACHE=$(</mnt/cache)
failed=0

# Takes a suite and the whole names of its tests. Those that compare times are left out: emulated ones mean nothing.
run() {
    local output
    output=$(chroot /merged "$(grep "/$1-[0-9a-f]*$" /mnt/suites)" --test-threads=1 --exact "${@:2}" 2>&1) || true
    printf '[%s s] %s\n%s\n' "$SECONDS" "$1" "$output"
    [[ $output == *"test result: ok. $(($# - 1)) passed"* ]] || failed=1
}

echo "Linux $(uname -r)"
run native \
    allocators::{glibc_in_each_kind_of_program,jemalloc_linked_preloaded_and_static,new_is_counted_once_and_may_throw} \
    budget::the_text_gives_no_totals_for_sampled_calls \
    hazards::{an_exception_may_pass_through_an_allocator,longjmp_may_leave_an_allocator} \
    hazards::{a_coroutine_may_change_threads_inside_an_allocator,a_command_that_blocks_signals_finds_none_waiting} \
    hazards::a_seccomp_filter_that_kills_by_default_sees_nothing_of_the_probes \
    hot_methods::{addresses_lie_in_the_sampled_function_and_its_caller,code_with_no_map_is_said_to_have_no_names} \
    launch::{the_first_call_is_seen_through_scripts_and_exec,an_allocator_is_probed_before_dlopen_runs_its_code} \
    survival::{the_target_survives_kill_9_in_the_middle_of_its_calls,ctrl_z_lifts_the_probes_before_gcprobe_stops} \
    survival::another_process_of_the_same_program_is_not_touched
run jvm pauses::{every_pause_from_the_start_equals_the_log,a_running_jvm_gives_the_pauses_since_attaching}
run ruby trace::every_field_is_what_a_listener_inside_sees
run ocaml counts::counts_equal_quick_stat
run go a_recording_gives_the_same_report
run node a_recording_gives_the_same_report
run python a_recording_gives_the_same_report
((failed)) || echo "every check has passed"
