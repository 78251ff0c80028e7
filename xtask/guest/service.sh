#!/usr/bin/env bash
# Runs as root in the guest of `cargo xtask guest service`, with the packages and workloads in /mnt.
set -Eeuo pipefail
shopt -s nullglob
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 60 -u gcprobe -u "bench@*"' ERR

step() { echo "[${SECONDS} s] $*"; }
eventually() { for _ in {1..300}; do "$@" && return; sleep 1; done; return 1; }
property() { systemctl show --value --property "$1" gcprobe; }
get() { curl --silent --show-error --fail "http://127.0.0.1:9477/$1"; }
has_report() { reports=(/var/lib/gcprobe/*-"$1".json); report=${reports[0]:-}; [ -n "$report" ]; }
logged() { [ -n "$(journalctl --quiet -u gcprobe --priority "$1" --grep "$2")" ]; }

# Runs a command as a sandboxed service of another user, and sets `report` to its report.
bench() {
    systemd-run --quiet --unit "bench@$1" -p User=nobody -p PrivateTmp=yes -p ProtectSystem=strict \
        -p StandardInputData="$(base64 <<<go)" -p RemainAfterExit=yes -p Type=exec "${@:2}"
    local pid
    pid=$(systemctl show --value --property ExecMainPID "bench@$1")
    eventually test ! -e "/proc/$pid"
    eventually has_report "$pid"
    [ "$(systemctl show --value --property Result "bench@$1")" = success ]
    grep -o '"notes":\[[^]]*' "$report"
}
watch_benches() { printf '[[watch]]\nname = "bench"\nunit = "bench@*"\nuser = "nobody"\n' >>/etc/gcprobe/config.toml; }

step "Linux $(uname -r), $(systemctl --version | sed -n 1p)"
step "the .deb installs, and starts a service that attaches to nothing"
dpkg --install /mnt/gcprobe_*.deb
systemctl is-enabled gcprobe
systemctl is-active gcprobe
ls /usr/share/man/man1/gcprobe{,-daemon}.1.gz /usr/share/bash-completion/completions/gcprobe.bash
[ "$(get health)" = ok ]
logged info "nothing is attached to"
grep -E 'CapEff|NoNewPrivs|Seccomp:' "/proc/$(property MainPID)/status"
systemd-analyze security gcprobe | tail -n 1

step "a JVM's pauses and methods are recorded"
watch_benches
systemctl reload gcprobe
eventually logged info "reloaded, with the watch bench"
java=(/usr/bin/java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xmx96m -cp /mnt Garbage 30)
bench jvm "${java[@]}"
grep -E -o -m1 '"gc":\{"cycles":[1-9][0-9]*' "$report" | sed -n 1p
grep -q '"name":"Garbage.allocate"' "$report"
grep '^gcprobe_gc_pause_seconds_count.*runtime="jvm"' <<<"$(get metrics)"
grep -q 'Garbage.allocate' <<<"$(get "runs/$(basename "$report" .json)/report.html")"

step "only root and the group read the runs"
[ "$(stat --format '%U %G %a' /var/lib/gcprobe "$report")" = $'root gcprobe 750\nroot gcprobe 640' ]
setpriv --reuid nobody --regid gcprobe --clear-groups gcprobe report "${report%.json}.gcprobe" >/dev/null
setpriv --reuid nobody --regid nogroup --clear-groups test ! -r "$report"

step "a JVM that gcprobe cannot walk is asked for a perf map, in its private /tmp"
sed -i 's/_log2_segment_size/_xog2_segment_size/' /usr/lib/jvm/default-java/lib/server/libjvm.so
bench unknown "${java[@]}"
grep -q 'perf map' "$report"
grep -q '"name":"Garbage.allocate"' "$report"
if logged warning .; then false; fi

step "a bad file fails the reload, and is logged as an error"
cp /etc/gcprobe/config.toml /root/config.toml
echo 'comand = "x"' >>/etc/gcprobe/config.toml
if systemctl reload gcprobe; then false; fi
kill -HUP "$(property MainPID)"
eventually logged err "old configuration stays in force.*line [0-9]+.*comand"
cp /root/config.toml /etc/gcprobe/config.toml

step "the watchdog has been fed, and restarts a daemon that hangs"
[ "$(property NRestarts)" = 0 ]
kill -STOP "$(property MainPID)"
has_restarted() { [ "$(property NRestarts) $(property ActiveState)" = "1 active" ]; }
eventually has_restarted
[ "$(get health)" = ok ]

step "the .deb is removed, and the tarball serves as well"
dpkg --purge gcprobe
[ "$(property ActiveState)" = inactive ]
groupdel gcprobe
tar -xzf /mnt/gcprobe-*.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir
install -D -m 644 /usr/local/share/gcprobe/config.toml /etc/gcprobe/config.toml
systemd-sysusers
watch_benches
systemctl enable --now gcprobe
[ "$(readlink "/proc/$(property MainPID)/exe")" = /usr/local/bin/gcprobe ]
bench native /mnt/counted 100 100000
grep -E -q '"name":"calloc","exact":[a-z]+,"coverage":[0-9.e-]+,"timed":[1-9]' "$report"
systemctl stop gcprobe
[ "$(property Result)" = success ]

step "every check has passed"
