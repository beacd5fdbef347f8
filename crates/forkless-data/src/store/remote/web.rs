//! Sends the requests for `http(s)://` addresses, for `clients`. It adds the user's headers and follows
//! redirects itself, so that a header goes only where it is meant to, and a redirect is asked for once.

use std::{collections::HashMap, env, sync::Mutex};

use async_trait::async_trait;
use forkless_core::dataset_api::{Trouble, lock};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};
use reqwest::{
    Url,
    header::{
        ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, HeaderName, HeaderValue, LOCATION, RANGE,
    },
};

const HEADERS: &str = "FORKLESS_HTTP_HEADERS";
const MOST_REDIRECTS: usize = 10;
const MOST_TARGETS: usize = 1024;

#[derive(Debug)]
pub(super) struct Web {
    /// It follows no redirects.
    client: HttpClient,
    headers: Vec<Header>,
    /// Where the objects that are read in parts have been redirected to.
    targets: Mutex<HashMap<Url, Url>>,
}

/// A header for the addresses that start with `prefix`.
#[derive(Debug)]
struct Header {
    prefix: Url,
    name: HeaderName,
    value: HeaderValue,
}

/// The object is to blame for this, and not the network.
#[derive(Debug, thiserror::Error)]
pub(super) enum BadReply {
    #[error("the server sends it with `Content-Encoding: {0}`; store it without that encoding")]
    Encoded(String),
    #[error("the server redirects it over {MOST_REDIRECTS} times, or to no web address")]
    Redirect,
}

impl Web {
    pub fn new(client: HttpClient) -> Result<Self, Trouble> {
        let text = env::var(HEADERS).unwrap_or_default();
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let headers = lines.map(|(number, line)| {
            Header::parse(line).ok_or_else(|| {
                Trouble::lasting(format!(
                    "line {number} of {HEADERS} must have the form `https://host/folder/ Name: value`"
                ))
            })
        });
        Ok(Self { client, headers: headers.collect::<Result<_, _>>()?, targets: Mutex::default() })
    }

    /// Sends to `url` a request `like` the one for `asked`.
    async fn send(
        &self,
        like: &HttpRequest,
        asked: &Url,
        url: &Url,
    ) -> Result<HttpResponse, HttpError> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() = url.as_str().parse().map_err(|_| BadReply::Redirect)?;
        *request.method_mut() = like.method().clone();
        let headers = request.headers_mut();
        headers.clone_from(like.headers());
        if asked.origin() != url.origin() {
            headers.remove(AUTHORIZATION);
        }
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        for header in self.headers.iter().filter(|header| header.is_for(url)) {
            headers.insert(&header.name, header.value.clone());
        }
        let reply = self.client.execute(request).await?;
        let encoding = reply.headers().get(CONTENT_ENCODING).and_then(|name| name.to_str().ok());
        // Some servers name a character set there, which changes nothing.
        match encoding.map(str::to_lowercase).filter(|_| reply.status().is_success()) {
            Some(name) if ["gzip", "x-gzip", "br", "deflate", "zstd"].contains(&&*name) => {
                Err(BadReply::Encoded(name).into())
            }
            Some(_) | None => Ok(reply),
        }
    }

    fn remember(&self, asked: Url, target: Url) {
        let mut targets = lock(&self.targets);
        if targets.len() == MOST_TARGETS {
            targets.clear();
        }
        targets.insert(asked, target);
    }
}

#[async_trait]
impl HttpService for Web {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let asked = Url::parse(&request.uri().to_string()).map_err(|_| BadReply::Redirect)?;
        let is_a_part = request.headers().contains_key(RANGE);
        let known = lock(&self.targets).get(&asked).filter(|_| is_a_part).cloned();
        if let Some(target) = known {
            match self.send(&request, &asked, &target).await {
                Ok(reply) if reply.status().is_success() => return Ok(reply),
                // A signed address expires.
                Ok(_) | Err(_) => lock(&self.targets).remove(&asked),
            };
        }
        let mut url = asked.clone();
        for _ in 0..=MOST_REDIRECTS {
            let reply = self.send(&request, &asked, &url).await?;
            let location = reply.headers().get(LOCATION);
            let Some(location) = location.filter(|_| reply.status().is_redirection()) else {
                if is_a_part && url != asked && reply.status().is_success() {
                    self.remember(asked, url);
                }
                return Ok(reply);
            };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
            let next = next.filter(|next| matches!(next.scheme(), "http" | "https"));
            url = next.ok_or(BadReply::Redirect)?;
        }
        Err(BadReply::Redirect.into())
    }
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        let (prefix, header) = line.trim().split_once(' ')?;
        let (name, value) = header.split_once(':')?;
        let mut value: HeaderValue = value.trim().parse().ok()?;
        value.set_sensitive(true);
        let prefix = Url::parse(prefix).ok().filter(Url::has_host)?;
        Some(Self { prefix, name: name.trim().parse().ok()?, value })
    }

    fn is_for(&self, url: &Url) -> bool {
        url.origin() == self.prefix.origin() && url.path().starts_with(self.prefix.path())
    }
}

impl From<BadReply> for HttpError {
    fn from(reply: BadReply) -> Self {
        Self::new(HttpErrorKind::Decode, reply)
    }
}
