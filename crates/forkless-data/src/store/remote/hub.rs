//! Turns `hf://` addresses into those of the Hugging Face hub, for `clients`, and lists a
//! repository's files. The token goes only to the hub's own host.

use std::{env, fs, io, path::PathBuf};

use async_trait::async_trait;
use forkless_core::dataset_api::{Address, Trouble};
use object_store::client::{
    HttpClient, HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderValue, LINK},
};
use serde::Deserialize;

/// A path in a repository.
pub(super) struct HubPath {
    endpoint: String,
    /// `datasets`, `spaces` or `models`.
    kind: &'static str,
    repository: String,
    /// Escaped, as one part of an address.
    revision: String,
    /// The written address, up to the path.
    prefix: String,
    path: String,
}

/// Adds the token to the requests for one host.
#[derive(Debug)]
struct WithToken {
    client: HttpClient,
    endpoint: Url,
    token: HeaderValue,
}

impl HubPath {
    /// `None` for any other kind of address.
    pub fn of(address: &Address<'_>) -> Result<Option<Self>, Trouble> {
        let Some(written) = address.hub_path() else { return Ok(None) };
        let (kind, rest) = ["datasets", "spaces"]
            .into_iter()
            .find_map(|kind| Some((kind, written.strip_prefix(kind)?.strip_prefix('/')?)))
            .unwrap_or(("models", written));
        let parts: Vec<&str> = rest.split('/').collect();
        let [owner, name, after @ ..] = &parts[..] else {
            return Err(Trouble::lasting("write it as hf://datasets/OWNER/NAME/PATH"));
        };
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        let (revision, path) = match (revision, after) {
            ("~parquet", path) => ("refs%2Fconvert%2Fparquet".into(), path),
            ("refs", [group, last, path @ ..]) => (format!("refs%2F{group}%2F{last}"), path),
            (revision, path) => (revision.to_owned(), path),
        };
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let path = path.join("/");
        let prefix = written[..written.len() - path.len()].trim_end_matches('/');
        Ok(Some(Self {
            endpoint: endpoint.trim_end_matches('/').into(),
            kind,
            repository: format!("{owner}/{name}"),
            revision,
            prefix: format!("hf://{prefix}/"),
            path,
        }))
    }

    /// Where its bytes are.
    pub fn url(&self) -> String {
        let Self { endpoint, kind, repository, revision, path, .. } = self;
        let kind = if *kind == "models" { String::new() } else { format!("{kind}/") };
        format!("{endpoint}/{kind}{repository}/resolve/{revision}/{path}")
    }

    /// `client`, with the user's token if there is one.
    pub fn authorise(&self, client: HttpClient) -> Result<HttpClient, Trouble> {
        let endpoint = Url::parse(&self.endpoint)
            .map_err(|_| Trouble::lasting("HF_ENDPOINT must be an http(s):// address"))?;
        let Some(token) = token() else { return Ok(client) };
        let mut token: HeaderValue = format!("Bearer {}", token.trim())
            .parse()
            .map_err(|_| Trouble::lasting("the hub's token is not one line; check HF_TOKEN"))?;
        token.set_sensitive(true);
        Ok(HttpClient::new(WithToken { client, endpoint, token }))
    }

    /// The address of every file in this folder and below it.
    pub async fn list(&self, client: HttpClient) -> io::Result<Vec<PathBuf>> {
        #[derive(Deserialize)]
        struct Entry {
            r#type: String,
            path: String,
        }
        let Self { endpoint, kind, repository, revision, prefix, path } = self;
        let folder = format!("{endpoint}/api/{kind}/{repository}/tree/{revision}/{path}");
        let mut next = Some(format!("{}?recursive=true", folder.trim_end_matches('/')));
        let mut files = Vec::new();
        while let Some(url) = next {
            let reply = get(&client, &url).await?;
            next = next_page(&reply).filter(|other| *other != url);
            let body = reply.into_body().bytes().await.map_err(|_| unreachable_hub())?;
            let entries: Vec<Entry> = serde_json::from_slice(&body)
                .map_err(|_| Trouble::lasting("the hub's list of files is not JSON"))?;
            for entry in entries.iter().filter(|entry| entry.r#type == "file") {
                let escaped = entry.path.replace('%', "%25").replace('#', "%23");
                files.push(format!("{prefix}{}", escaped.replace('?', "%3F")).into());
            }
        }
        Ok(files)
    }
}

async fn get(client: &HttpClient, url: &str) -> io::Result<HttpResponse> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    let uri = Url::parse(url).ok().and_then(|url| url.as_str().parse().ok());
    *request.uri_mut() = uri.ok_or_else(|| Trouble::lasting("it is no valid address"))?;
    let reply = client.execute(request).await.map_err(|error| {
        let lasting = std::error::Error::source(&error).and_then(Trouble::of);
        lasting.unwrap_or_else(unreachable_hub)
    })?;
    match reply.status().as_u16() {
        200 => Ok(reply),
        404 => Err(io::Error::new(io::ErrorKind::NotFound, "the hub has no such folder")),
        401 | 403 => {
            Err(Trouble::lasting("the hub refuses access to it; check its name and HF_TOKEN")
                .into())
        }
        status @ (408 | 429 | 500..) => {
            Err(Trouble::passing(format!("the hub answers with status {status}")).into())
        }
        status => Err(Trouble::lasting(format!("the hub answers with status {status}")).into()),
    }
}

fn unreachable_hub() -> Trouble {
    Trouble::passing("the hub cannot be reached; check the network and HF_ENDPOINT")
}

fn next_page(reply: &HttpResponse) -> Option<String> {
    let links = reply.headers().get(LINK)?.to_str().ok()?;
    let link = links.split(',').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('<')?.1.split_once('>')?.0.into())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// From where `huggingface_hub` takes it.
fn token() -> Option<String> {
    let cache = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")? + "/.cache"));
    let home = || variable("HF_HOME").or_else(|| Some(cache()? + "/huggingface"));
    let file = || variable("HF_TOKEN_PATH").or_else(|| Some(home()? + "/token"));
    let saved = || fs::read_to_string(file()?).ok().filter(|token| !token.trim().is_empty());
    variable("HF_TOKEN").or_else(saved)
}

#[async_trait]
impl HttpService for WithToken {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = Url::parse(&request.uri().to_string());
        if url.is_ok_and(|url| url.origin() == self.endpoint.origin()) {
            request.headers_mut().insert(AUTHORIZATION, self.token.clone());
        }
        self.client.execute(request).await
    }
}
