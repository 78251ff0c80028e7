//! The read-only HTTP server, on a thread of its own so that no client can hold up a target.

use std::{
    convert::Infallible,
    io::{self, Read},
    net::IpAddr,
    process::Command,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::{
    Method, Request, StatusCode,
    body::{Bytes, Incoming},
    header::{self, HeaderName, HeaderValue},
    http::uri::Authority,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{
    Shared,
    audience::Ends,
    locked, pages,
    store::{RECORDING, REPORT, RunId},
};

const MOST_CONNECTIONS: usize = 128;
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
const CONNECTION_PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

const TEXT: &str = "text/plain; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const BINARY: &str = "application/octet-stream";

/// What each run is served as: the name, its type, and the options of `gcprobe report`.
const VIEWS: [(&str, &str, &[&str]); 5] = [
    ("report.html", HTML, &["--format", "html"]),
    ("report.json", JSON, &["--format", "json"]),
    ("cpu.pprof", BINARY, &["--format", "pprof", "--stacks", "cpu"]),
    ("alloc.pprof", BINARY, &["--format", "pprof", "--stacks", "alloc"]),
    ("triggers.pprof", BINARY, &["--format", "pprof", "--stacks", "triggers"]),
];

const HEADERS: [(&str, &str); 6] = [
    ("allow", "GET, HEAD"),
    ("cache-control", "no-store"),
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

struct Answer(StatusCode, &'static str, Vec<u8>);

fn plain(status: StatusCode, words: &str) -> Answer {
    Answer(status, TEXT, format!("{words}\n").into())
}

struct Server {
    shared: Arc<Shared>,
    /// Pages are made one at a time, to leave the CPUs to the benchmarks.
    rendering: Arc<Semaphore>,
}

pub fn start(listener: std::net::TcpListener, shared: Arc<Shared>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let server = Arc::new(Server { shared, rendering: Arc::new(Semaphore::new(1)) });
    thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept(listener, server)))?;
    Ok(())
}

async fn accept(listener: TcpListener, server: Arc<Server>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let accepted = listener.accept().await;
        let Ok((ends, stream)) =
            accepted.and_then(|(stream, client)| Ok((Ends { client, server: stream.local_addr()? }, stream)))
        else {
            // Such as for want of descriptors.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| server.respond(request, ends));
            let mut protocol = http1::Builder::new();
            protocol
                .timer(TokioTimer::new())
                .header_read_timeout(REQUEST_PATIENCE)
                .keep_alive(false)
                .half_close(true);
            let _ =
                timeout(CONNECTION_PATIENCE, protocol.serve_connection(TokioIo::new(stream), service)).await;
            drop(place);
        });
    }
}

impl Server {
    async fn respond(
        &self,
        request: Request<Incoming>,
        ends: Ends,
    ) -> Result<hyper::Response<Full<Bytes>>, Infallible> {
        let answer = match self.refusal(&request) {
            Some(refusal) => Ok(refusal),
            None => self.answer(&request, ends).await,
        };
        let Answer(status, kind, body) =
            answer.unwrap_or_else(|error| plain(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")));
        let mut response = hyper::Response::new(Full::from(body));
        *response.status_mut() = status;
        for (name, value) in HEADERS.into_iter().chain([("content-type", kind)]) {
            response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
        }
        Ok(response)
    }

    fn refusal(&self, request: &Request<Incoming>) -> Option<Answer> {
        let said = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = said(header::HOST.as_str());
        let is_foreign = said("origin")
            .is_some_and(|origin| origin.split_once("://").map(|(_, from)| from) != host)
            || matches!(said("sec-fetch-site"), Some("cross-site" | "same-site"))
                && said("sec-fetch-dest") != Some("document");
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            Some(plain(StatusCode::METHOD_NOT_ALLOWED, "This server is read-only; use GET."))
        } else if host.is_some_and(|host| !self.is_own_name(host)) {
            Some(plain(
                StatusCode::FORBIDDEN,
                "Unknown host name; add it to `hosts` in gcprobe's configuration.",
            ))
        } else {
            is_foreign.then(|| plain(StatusCode::FORBIDDEN, "Pages of another origin may not read this."))
        }
    }

    /// Another site could point a name of its own at this address, and so become the same origin.
    fn is_own_name(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let (name, config) = (authority.host(), self.shared.config());
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || config
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|own| own.eq_ignore_ascii_case(name))
    }

    async fn answer(&self, request: &Request<Incoming>, ends: Ends) -> Result<Answer> {
        match request.uri().path() {
            "/metrics" => {
                Ok(Answer(StatusCode::OK, prometheus::TEXT_FORMAT, self.shared.metrics.text()?.into()))
            }
            "/health" if locked(&self.shared.heartbeat).elapsed() < LONGEST_SILENCE => {
                Ok(plain(StatusCode::OK, "ok"))
            }
            "/health" => Ok(plain(StatusCode::SERVICE_UNAVAILABLE, "The daemon is stuck; restart it.")),
            _ => {
                let audience = self.shared.config().pages;
                if !spawn_blocking(move || audience.includes(ends)).await? {
                    return Ok(plain(
                        StatusCode::FORBIDDEN,
                        "Runs are not shown to you; join the daemon's group, or see `pages` in gcprobe's configuration.",
                    ));
                }
                let turn = self.rendering.clone().acquire_owned().await?;
                let (shared, uri) = (self.shared.clone(), request.uri().clone());
                spawn_blocking(move || (page(&shared, &uri), turn).0).await?
            }
        }
    }
}

fn page(shared: &Shared, uri: &hyper::Uri) -> Result<Answer> {
    if uri.path() == "/" {
        let before = uri.query().and_then(|query| RunId::parse(query.strip_prefix("before=")?));
        return Ok(Answer(StatusCode::OK, HTML, pages::index(shared, before.as_ref()).into_string().into()));
    }
    let find = || {
        let (run, name) = uri.path().strip_prefix("/runs/")?.split_once('/')?;
        let run = RunId::parse(run)?;
        let (_, kind, options) = VIEWS.into_iter().find(|&(known, ..)| known == name)?;
        let saved = shared.store.read(&run, REPORT).ok().filter(|_| kind == JSON);
        Some((
            kind,
            saved.is_none().then_some(options),
            saved.or_else(|| shared.store.read(&run, RECORDING).ok())?,
        ))
    };
    let Some((kind, options, mut file)) = find() else {
        return Ok(plain(
            StatusCode::NOT_FOUND,
            "There is no such page or run; see / for those that are kept.",
        ));
    };
    let Some(options) = options else {
        let mut body = Vec::new();
        return Ok(file.read_to_end(&mut body).map(|_| Answer(StatusCode::OK, kind, body))?);
    };
    // A process of its own gives all its memory back.
    let mut report = Command::new("/proc/self/exe");
    let made: io::Result<_> = report.args(["report", "/proc/self/fd/0"]).args(options).stdin(file).output();
    let made = made.context("cannot start `gcprobe report`")?;
    Ok(match made.status.success() {
        true => Answer(StatusCode::OK, kind, made.stdout),
        false => Answer(StatusCode::UNPROCESSABLE_ENTITY, TEXT, made.stderr),
    })
}
