//! What a target can put in the place of its perf map.

use std::{
    fs::{self, File, Permissions},
    io::{BufWriter, Write},
    os::unix::fs::{PermissionsExt, chown, symlink},
};

use gcprobe_tests::{Gcprobe, NOBODY, Report, Running, Scratch};

use crate::SAMPLING;

/// It names every address.
const SECRET: &str = "1 7fffffffffffffff the secret\n";

/// A JIT that runs as nobody, with a `/tmp` of its own.
struct Jit {
    workload: Running,
    map: String,
    scratch: Scratch,
}

impl Jit {
    fn start(steps: &[&str]) -> Self {
        let scratch = Scratch::default();
        let (program, temp) = (scratch.compile("native/jit.c", &[]), scratch.path(""));
        let script =
            "mount --bind \"$0\" /tmp && exec setpriv --reuid=65534 --regid=65534 --clear-groups \"$@\"";
        let workload =
            Running::ready(&[&["unshare", "--mount", "sh", "-c", script, &temp, &program], steps].concat());
        Self { map: scratch.path(&format!("perf-{}.map", workload.pid())), workload, scratch }
    }

    fn own_map(&self) -> File {
        let map = File::create(&self.map).unwrap();
        chown(&self.map, Some(NOBODY), None).unwrap();
        map
    }

    fn secret_of_roots(&self, mode: u32) -> String {
        let path = self.scratch.path("secret");
        fs::write(&path, SECRET).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path
    }

    fn profile(&mut self) -> Report {
        let probe = Gcprobe::attach(self.workload.pid(), &SAMPLING);
        self.workload.go();
        probe.report()
    }
}

fn assert_refused(reason: &str, plant: impl FnOnce(&Jit)) -> Jit {
    let mut jit = Jit::start(&["0"]);
    plant(&jit);
    let report = jit.profile();
    assert!(report.share("[generated code]") > 0.8 && report.has_note(reason), "{}", *report);
    assert!(!report.to_string().contains("secret"), "{}", *report);
    jit
}

#[test]
fn a_link_to_a_file_of_roots_is_not_followed() {
    let soft =
        assert_refused("not a plain file", |jit| symlink(jit.secret_of_roots(0o600), &jit.map).unwrap());
    let hard = assert_refused("not a plain file", |jit| {
        fs::hard_link(jit.secret_of_roots(0o644), &jit.map).unwrap()
    });
    for jit in [soft, hard] {
        assert_eq!(fs::read_to_string(&jit.map).unwrap(), SECRET);
    }
}

#[test]
fn a_file_of_roots_is_read_only_if_the_target_may_read_it() {
    assert_refused("may not read it", |jit| fs::rename(jit.secret_of_roots(0o600), &jit.map).unwrap());
    let mut jit = Jit::start(&["0"]);
    fs::rename(jit.secret_of_roots(0o644), &jit.map).unwrap();
    assert!(jit.profile().share("the secret") > 0.8);
}

#[test]
fn another_users_file_is_not_read() {
    assert_refused("belongs to another user", |jit| {
        fs::write(&jit.map, SECRET).unwrap();
        chown(&jit.map, Some(NOBODY - 1), None).unwrap();
    });
}

#[test]
fn a_fifo_a_device_or_a_directory_is_not_opened() {
    // The device gives zeros without end.
    for words in [&["mknod", "p"][..], &["mknod", "c", "1", "5"], &["mkdir"]] {
        assert_refused("not a plain file", |jit| {
            assert_eq!(Running::start(&[&[words[0], &jit.map], &words[1..]].concat()).finish().status, 0);
            chown(&jit.map, Some(NOBODY), None).unwrap();
        });
    }
}

#[test]
fn a_map_past_a_limit_is_refused() {
    assert_refused("larger than 1 GiB", |jit| jit.own_map().set_len(100 << 30).unwrap());
    assert_refused("a line of 1 MiB", |jit| jit.own_map().set_len(1 << 30).unwrap());
    assert_refused("more than 5000000 lines", |jit| {
        jit.own_map().write_all(&vec![b'\n'; 5_000_001]).unwrap()
    });
}

#[test]
fn a_map_of_a_million_lines_gives_the_right_names() {
    let mut jit = Jit::start(&["+@1 10 last\n", "0", "1"]);
    let maps = fs::read_to_string(format!("/proc/{}/maps", jit.workload.pid())).unwrap();
    let (code, _) = maps.lines().find(|line| line.contains(" rwxp ")).unwrap().split_once('-').unwrap();
    let (start, mut map) =
        (u64::from_str_radix(code, 16).unwrap() - 16 * 500_000, BufWriter::new(jit.own_map()));
    // In no order, as 7,919 and a million have no common factor.
    for index in (0..1_000_000).map(|line| line * 7919 % 1_000_000) {
        writeln!(map, "{:x} 10 method{index}", start + 16 * index).unwrap();
    }
    map.flush().unwrap();
    let report = jit.profile();
    assert!(report.share("method500000") > 0.35 && report.share("last") > 0.35, "{}", report["cpu"]);
}
