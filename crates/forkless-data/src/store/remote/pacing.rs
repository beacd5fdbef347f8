//! Sends nothing to a server for as long as it has asked, and tells a server that has never been
//! reached from one that is away. Every request of `clients` goes through it.

use std::{
    collections::HashMap,
    error::Error,
    iter,
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use async_trait::async_trait;
use forkless_core::dataset_api::{Trouble, lock};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::header::RETRY_AFTER;

/// Hugging Face counts requests in windows of five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A list of scraped addresses may have millions. Later ones are all treated alike.
const MOST_SERVERS: usize = 4096;

#[derive(Debug)]
pub(super) struct Paced {
    client: HttpClient,
    /// The servers that have answered, and from when each takes requests.
    servers: Mutex<HashMap<String, Instant>>,
}

impl Paced {
    pub fn around(client: HttpClient) -> HttpClient {
        HttpClient::new(Self { client, servers: Mutex::default() })
    }
}

#[async_trait]
impl HttpService for Paced {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let (open_from, is_new) = {
            let servers = lock(&self.servers);
            let open_from = servers.get(&server).copied();
            (open_from, open_from.is_none() && servers.len() < MOST_SERVERS)
        };
        if let Some(time) = open_from.filter(|&time| time > Instant::now()) {
            tokio::time::sleep_until(time.into()).await;
        }
        let reply = self.client.execute(request).await.map_err(|error| {
            match lasting_cause(&error).filter(|_| is_new) {
                Some(trouble) => HttpError::new(HttpErrorKind::Unknown, trouble),
                None => error,
            }
        })?;
        let wait = asked_wait(&reply);
        if is_new || wait.is_some() {
            let time = Instant::now() + wait.unwrap_or_default().min(LONGEST_WAIT);
            let mut servers = lock(&self.servers);
            let open_from = servers.entry(server).or_insert(time);
            *open_from = time.max(*open_from);
        }
        Ok(reply)
    }
}

fn asked_wait(reply: &HttpResponse) -> Option<Duration> {
    if !matches!(reply.status().as_u16(), 429 | 503) {
        return None;
    }
    let header = |name: &str| reply.headers().get(name)?.to_str().ok();
    let seconds = |text: &str| text.trim().parse().ok().map(Duration::from_secs);
    let date = |text| {
        SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?)
            .duration_since(SystemTime::now())
            .ok()
    };
    match header(RETRY_AFTER.as_str()) {
        Some(text) => seconds(text).or_else(|| date(text)),
        None => header("ratelimit")?
            .split(';')
            .find_map(|part| seconds(part.trim().strip_prefix("t=")?)),
    }
}

/// What waiting does not mend. The libraries give these causes only as text.
fn lasting_cause(error: &HttpError) -> Option<Trouble> {
    iter::successors(error.source(), |cause| (*cause).source()).find_map(|cause| {
        let text = cause.to_string();
        let remedy = if text.starts_with("invalid peer certificate") {
            "if you trust it, name its authority's certificate in SSL_CERT_FILE"
        } else if text.ends_with("Name or service not known") {
            "check the host's name"
        } else {
            return None;
        };
        Some(Trouble::lasting(format!("the server cannot be reached ({text}); {remedy}")))
    })
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_name_that_does_not_exist_lasts_and_a_resolver_that_is_away_does_not() {
        let lasts = |text: &str| {
            let cause = io::Error::other(format!("failed to lookup address information: {text}"));
            lasting_cause(&HttpError::new(HttpErrorKind::Connect, cause)).is_some()
        };
        assert!(lasts("Name or service not known"));
        assert!(!lasts("Temporary failure in name resolution"));
    }
}
