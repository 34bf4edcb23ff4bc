//! Asks a URL as a probe.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Response, Url, dns, redirect};
use waitfold_core::condition::http::{self, Http};
use waitfold_core::error::{Context, ensure_naming};
use waitfold_core::matcher::{Matcher, Scan};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::policy::{self, Need, Policy};
use waitfold_core::{Error, Result, decode, redact, text};
use waitfold_sys::{lock, tls};
use waitfold_wait::gate;
use waitfold_wait::probe::{self, Attempt, Probe, Reporter};
use waitfold_wait::source::{Observer, Start};

use super::net;

const MAX_REDIRECTS: usize = 10;
const LONGEST_JSON: usize = 8 << 20;
const LONGEST_CA_FILE: u64 = 4 << 20;

struct HttpProbe {
    spec: Http,
    url: Url,
    headers: HeaderMap,
    sends_secret: bool,
    authority: Option<rustls::ClientConfig>,
    matcher: Matcher,
    needs_proof: bool,
    policy: Arc<Policy>,
    interval: Option<Duration>,
}

pub fn start(spec: &Http, start: &Start<'_>) -> Result<Observer> {
    let patterns = start.patterns;
    let matcher = start.matcher.clone();
    let url = spec.parsed_url()?;
    let mut headers = HeaderMap::new();
    for header in spec.headers() {
        let fault = |what| Error::at("headers_env", format_args!("{what} for the header {:?}", header.name));
        let secret = start
            .app
            .env
            .var(header.variable)
            .ok_or_else(|| fault("its variable is not set, so there is no value"))?
            .trim();
        let mut value = HeaderValue::from_str(&format!("{}{secret}", header.prefix))
            .map_err(|_| fault("its variable holds no valid value"))?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(header.name).map_err(|_| fault("there is no valid name"))?, value);
    }
    let authority = spec
        .ca_file
        .as_deref()
        .map(|path| read_authority(path, start.policy).map_err(|error| error.within("ca_file")))
        .transpose()?;
    ensure_naming(authority.is_none() || !spec.insecure, "insecure", "cannot go with {ca_file}: give one")?;
    let (needs_proof, policy, interval) = (patterns.has_proof(), start.policy.clone(), start.interval);
    Ok(Observer::Polled(Box::new(HttpProbe {
        spec: spec.clone(),
        sends_secret: !headers.is_empty() || !http::url_secrets(&url).is_empty(),
        url,
        headers,
        authority,
        matcher,
        needs_proof,
        policy,
        interval,
    })))
}

fn read_authority(path: &Path, policy: &Policy) -> Result<rustls::ClientConfig> {
    let mut pem = Vec::new();
    let file = gate::open(path, policy)?.context(|| "cannot be read")?;
    file.take(LONGEST_CA_FILE).read_to_end(&mut pem).context(|| "cannot be read")?;
    tls::trusting(&pem)
}

struct Resolver;

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        Box::pin(async move { Ok(Box::new(net::addresses(name.as_str(), 0).await?.into_iter()) as dns::Addrs) })
    }
}

fn is_loopback(url: &Url) -> bool {
    policy::is_loopback(url.host_str().unwrap_or_default())
}

impl HttpProbe {
    /// Clients are shared, because loading the system's certificates takes longer than a request.
    fn client(&self, url: &Url) -> reqwest::Result<Client> {
        static SHARED: LazyLock<Mutex<HashMap<[bool; 3], Client>>> = LazyLock::new(Mutex::default);
        let key @ [is_direct, is_plain, insecure] = [is_loopback(url), url.scheme() == "http", self.spec.insecure];
        if let Some(client) = lock(&SHARED).get(&key).filter(|_| self.authority.is_none()) {
            return Ok(client.clone());
        }
        tls::provider();
        // No connection is kept: one that a dying server still answers says nothing of its successor.
        let mut builder =
            Client::builder().redirect(redirect::Policy::none()).pool_max_idle_per_host(0).dns_resolver(Resolver);
        builder = builder.user_agent(concat!("waitfold/", env!("CARGO_PKG_VERSION")));
        builder = if is_direct { builder.no_proxy() } else { builder };
        match &self.authority {
            Some(config) => builder.tls_backend_preconfigured(config.clone()).build(),
            None => {
                builder = if is_plain {
                    builder.tls_certs_only([])
                } else {
                    builder.tls_danger_accept_invalid_certs(insecure)
                };
                builder.build().inspect(|client| drop(lock(&SHARED).insert(key, client.clone())))
            }
        }
    }

    /// Redirects are followed here, so that the gate sees each one and headers stay with their own origin.
    async fn fetch(&self, final_url: &mut Option<String>) -> Result<Response> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let headers = if url.origin() == self.url.origin() { self.headers.clone() } else { HeaderMap::new() };
            let sent = async { self.client(&url)?.get(url.clone()).headers(headers).send().await };
            let response = sent.await.map_err(|cause| net::failure(&cause.without_url()))?;
            let location = response.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| self.spec.follow && response.status().is_redirection()) else {
                return Ok(response);
            };
            if let Some(need) = http::url_need(&next).filter(|need| !self.policy.allows(need)) {
                return Err(Error::at("follow", need.refusal()));
            }
            // The path is something that the server said, so it is shown only where its body would be.
            let shown = self.quote(&url, &text::head(&redact::url(&next), 500));
            *final_url = shown.or_else(|| Some(format!("{}/{}", next.origin().ascii_serialization(), redact::HIDDEN)));
            url = next;
        }
        Err(Error::new(format_args!("more than {MAX_REDIRECTS} redirects")).transient())
    }

    /// The gate lets an agent learn whether loopback matches, but not what it says.
    fn quote(&self, from: &Url, said: &str) -> Option<String> {
        let host = Need::Host(from.host_str()?.into(), from.port_or_known_default()?);
        // A server may echo a secret escaped, encoded or in part, where no search would find it.
        (self.policy.allows(&host) && !self.sends_secret).then(|| said.into())
    }

    async fn ask(&self, status_code: &mut Option<u16>, final_url: &mut Option<String>) -> Result<Observation> {
        let mut response = self.fetch(final_url).await?;
        let code = *status_code.insert(response.status().as_u16());
        let (has_status, from) = (self.spec.status.contains(code), response.url().clone());
        let wants_json = has_status && !self.spec.json.is_empty();
        let (mut scan, mut body, mut is_whole) = (Scan::new(self.matcher.clone()), Vec::new(), false);
        while !is_whole && (wants_json || (!scan.is_decided() && (has_status || self.matcher.can_fail()))) {
            let chunk = response.chunk().await.map_err(|cause| net::failure(&cause.without_url()))?;
            is_whole = chunk.is_none();
            scan.feed(chunk.as_deref().unwrap_or_default());
            body.extend_from_slice(chunk.as_deref().filter(|_| wants_json).unwrap_or_default());
            if body.len() > LONGEST_JSON {
                return Err(Error::at("json", "the body is over the limit of 8 MiB"));
            }
        }
        let findings = scan.findings(is_whole);
        let line = findings.decisive().and_then(|hit| self.quote(&from, &hit.line));
        if findings.failure.is_some() {
            return Ok(Observation::new(Readiness::Failed, Seen { line, ..Seen::default() }).finally());
        }
        let note = match wants_json.then(|| decode::parse("the body", &body)) {
            Some(Err(_)) => Some("the body is not JSON".into()),
            Some(Ok(json)) => self.spec.json_mismatch(&json).map(|pointer| {
                let found = json.pointer(pointer).map(|found| self.quote(&from, &text::head(&found.to_string(), 80)));
                format!(
                    "{pointer} is {}",
                    found.map_or("missing".into(), |quote| quote.unwrap_or("something else".into()))
                )
            }),
            None => None,
        };
        let note = note
            .or((has_status && self.needs_proof && findings.proof.is_none())
                .then(|| "no line of the body matches".into()));
        Ok(Observation::ready_if(has_status && note.is_none(), Seen { line, note, ..Seen::default() }))
    }
}

impl Probe for HttpProbe {
    fn attempt<'a>(&'a mut self, _: &'a Reporter) -> Attempt<'a> {
        Box::pin(async move {
            let (limit, mut status_code) = (self.spec.probe_timeout.unwrap_or(Http::DEFAULT_PROBE_TIMEOUT), None);
            let mut final_url = None;
            let asked = tokio::time::timeout(limit.duration(), self.ask(&mut status_code, &mut final_url)).await;
            let asked =
                asked.unwrap_or_else(|_| Ok(Observation::cut_short(format_args!("no whole answer in {limit}"))));
            let mut observation = asked.unwrap_or_else(Into::into);
            observation.seen.status_code = status_code;
            observation.seen.final_url = final_url;
            observation
        })
    }

    fn pause(&self, attempts: u32) -> Duration {
        probe::pause(self.interval, is_loopback(&self.url), attempts)
    }
}
