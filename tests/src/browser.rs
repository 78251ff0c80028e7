//! Drives the headless Chromium on the PATH through ChromeDriver.

use std::{env, path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::{Running, Scratch};

/// Keys as WebDriver names them.
pub mod keys {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const END: &str = "\u{e010}";
    pub const LEFT: &str = "\u{e012}";
    pub const UP: &str = "\u{e013}";
    pub const RIGHT: &str = "\u{e014}";
    pub const DOWN: &str = "\u{e015}";
}

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1360,1000";

pub struct Browser {
    /// The URL of the session.
    session: String,
    _driver: Running,
    _profile: Scratch,
}

fn on_path(program: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|directory| directory.join(program)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{program} is not on the PATH; `cargo xtask test` installs it"))
}

impl Browser {
    pub fn start() -> Self {
        let (profile, mut driver) =
            (Scratch::default(), Running::spawn(Command::new(on_path("chromedriver")).arg("--port=0")));
        let port = std::iter::repeat_with(|| driver.line()).find_map(|line| {
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok()
        });
        let mut flags: Vec<String> = FLAGS.split(' ').map(String::from).collect();
        flags.push(format!("--user-data-dir={}", profile.path("")));
        // It refuses to start as root otherwise.
        flags.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".into()));
        let mut browser = Self {
            session: format!("http://127.0.0.1:{}/session", port.expect("the lines do not end")),
            _driver: driver,
            _profile: profile,
        };
        let wishes = json!({
            "goog:chromeOptions": { "binary": on_path("chromium"), "args": flags },
            "goog:loggingPrefs": { "browser": "WARNING" },
        });
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wishes } }));
        browser.session += &format!("/{}", started["sessionId"].as_str().expect("a session"));
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let request = minreq::post(format!("{}{path}", self.session)).with_body(body.to_string());
        let response = request.send().unwrap_or_else(|error| panic!("{path}: {error}"));
        let mut answer: Value = serde_json::from_slice(response.as_bytes()).expect("JSON");
        assert_eq!(response.status_code, 200, "{path} {body}: {}", answer["value"]["message"]);
        answer["value"].take()
    }

    /// Returns when the page is drawn.
    pub fn open(&self, path: &str) {
        self.post("/url", json!({ "url": format!("file://{path}") }));
        self.await_frame();
    }

    pub fn await_frame(&self) {
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// In the expression, `$` and `$$` select one element and all.
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = format!(
            "const $ = (what) => document.querySelector(what), $$ = (what) => [...document.querySelectorAll(what)];
             return {expression}"
        );
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// The texts of the elements, joined by ` | `.
    pub fn text(&self, selector: &str) -> String {
        let texts = self.evaluate(&format!("$$({selector:?}).map((one) => one.textContent).join(' | ')"));
        texts.as_str().expect("a text").into()
    }

    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({ "type": way, "value": key })));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>() }] }),
        );
    }

    /// Presses Tab until the element has the focus.
    pub fn tab_to(&self, selector: &str) {
        let is_there = (0..100).any(|_| {
            self.press(keys::TAB);
            self.evaluate(&format!("document.activeElement.matches({selector:?})")) == true
        });
        assert!(is_there, "the keyboard does not reach {selector}");
    }

    pub fn click(&self, selector: &str) {
        self.drag(selector, 0, 0);
    }

    /// Between two distances to the right of the element's middle.
    pub fn drag(&self, selector: &str, from: i32, to: i32) {
        let element = self
            .evaluate(&format!("($({selector:?}).scrollIntoView({{ block: 'center' }}), $({selector:?}))"));
        let [from, to] =
            [from, to].map(|x| json!({ "type": "pointerMove", "origin": element, "x": x, "y": 0 }));
        let [down, up] = ["pointerDown", "pointerUp"].map(|way| json!({ "type": way, "button": 0 }));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": [from, down, to, up] }] }),
        );
    }

    /// `light` or `dark`, as the system's setting.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.post("/goog/cdp/execute", json!({ "cmd": "Emulation.setEmulatedMedia", "params": features }));
        self.await_frame();
    }

    /// Nothing was thrown, refused or fetched.
    pub fn assert_quiet(&self) {
        assert_eq!(self.post("/se/log", json!({ "type": "browser" })), json!([]));
        assert_eq!(self.evaluate("performance.getEntriesByType('resource').length"), 0);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = minreq::delete(&self.session).send();
    }
}
