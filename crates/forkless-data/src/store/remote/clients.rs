//! The process's connections to object stores, set up from its environment variables. Every request
//! in `remote` goes through them.

use std::{
    collections::HashMap,
    env, io, panic, process,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use forkless_core::dataset_api::{Address, Trouble, lock, timeout};
use object_store::{
    BackoffConfig, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
    client::{HttpClient, HttpConnector, ReqwestConnector},
    http::HttpBuilder,
    path::Path as Location,
};
use tokio::runtime::{Builder, Runtime};

use super::message::explain;

pub(super) struct Clients {
    process: u32,
    runtime: Runtime,
    timeout: Duration,
    buckets: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    connections: Connections,
}

/// Lets the stores of all web addresses share one pool of connections.
#[derive(Clone, Debug, Default)]
struct Connections(Arc<OnceLock<HttpClient>>);

impl HttpConnector for Connections {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        if let Some(client) = self.0.get() {
            return Ok(client.clone());
        }
        let client = ReqwestConnector::default().connect(options)?;
        Ok(self.0.get_or_init(|| client).clone())
    }
}

impl Clients {
    /// The clients of this process. A forked child has none of its parent's threads, so it gets
    /// new ones.
    pub fn of_process() -> io::Result<&'static Self> {
        static CLIENTS: Mutex<Option<&'static Clients>> = Mutex::new(None);
        let mut known = lock(&CLIENTS);
        if let Some(clients) = known.filter(|clients| clients.process == process::id()) {
            return Ok(clients);
        }
        let timeout = timeout()?;
        // This fails if the program has chosen a provider already, which is fine. We use ring because
        // rustls's default provider takes minutes to build.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = forkless_core::machine::cores().div_ceil(4).min(8);
        let build = || {
            Builder::new_multi_thread()
                .worker_threads(threads)
                .thread_name("forkless-net")
                .enable_all()
                .build()
        };
        // tokio panics if the system refuses it a thread.
        let runtime = panic::catch_unwind(build).map_err(|_| {
            Trouble::passing("no thread can be started for the network; raise `ulimit -u`")
        })??;
        let clients = Self {
            process: process::id(),
            runtime,
            timeout,
            buckets: Mutex::default(),
            connections: Connections::default(),
        };
        Ok(known.insert(Box::leak(Box::new(clients))))
    }

    /// Runs `work` and waits for it. A task of another tokio runtime may not block on ours, so
    /// for such a caller the waiting is done on a new thread.
    pub fn block_on<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        if tokio::runtime::Handle::try_current().is_err() {
            return self.runtime.block_on(work);
        }
        std::thread::scope(|scope| scope.spawn(|| self.runtime.block_on(work)).join())
            .unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    pub fn store_of(&self, address: &Address<'_>) -> io::Result<(Arc<dyn ObjectStore>, Location)> {
        let Some((bucket, key)) = address.bucket_and_key() else {
            let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
            let options =
                options.with_read_timeout(self.timeout).with_connect_timeout(self.timeout);
            let builder = HttpBuilder::new()
                .with_url(address.url().as_str())
                .with_client_options(options)
                .with_retry(self.retries());
            let store = builder
                .with_http_connector(self.connections.clone())
                .build()
                .map_err(|error| explain(&error))?;
            return Ok((Arc::new(store), Location::default()));
        };
        // object_store drops a slash at either end, and would then read another object.
        let location = Location::parse(key)
            .ok()
            .filter(|location| location.as_ref() == key && !key.is_empty());
        let location = location.ok_or_else(|| io::Error::other(
            "its key is empty, ends in a slash, or has `.`, `..` or a control character for a part; rename the object",
        ))?;
        let mut buckets = lock(&self.buckets);
        if !buckets.contains_key(bucket) {
            buckets.insert(bucket.to_owned(), self.bucket(bucket)?);
        }
        Ok((buckets[bucket].clone(), location))
    }

    fn bucket(&self, name: &str) -> io::Result<Arc<dyn ObjectStore>> {
        let builder = AmazonS3Builder::from_env().with_bucket_name(name);
        check_names(&builder)?;
        let is_set = |key: Key| builder.get_config_value(&key).is_some();
        let is_on = |name: &str| {
            env::var(name).is_ok_and(|value| {
                ["true", "1", "on", "yes", "y"].contains(&&*value.to_lowercase())
            })
        };
        let has_credentials = is_set(Key::AccessKeyId)
            || is_set(Key::ContainerCredentialsRelativeUri)
            || (is_set(Key::WebIdentityTokenFile) && is_set(Key::RoleArn))
            || (is_set(Key::ContainerCredentialsFullUri)
                && is_set(Key::ContainerAuthorizationTokenFile));
        // object_store would ask the metadata service all the same.
        if !has_credentials
            && !is_on("AWS_SKIP_SIGNATURE")
            && (is_on("AWS_EC2_METADATA_DISABLED") || env::var_os("AWS_PROFILE").is_some())
        {
            return Err(Trouble::lasting(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for \
                 a public bucket. Profiles are not read, but `aws configure export-credentials --format env` prints their keys",
            ).into());
        }
        let builder =
            if is_plain_http(&builder)? { builder.with_allow_http(true) } else { builder };
        // A limit on the whole transfer would depend on the object's size, so only silence has one.
        let silence = format!("{}ms", self.timeout.as_millis());
        let never = "30days".to_owned();
        let limits = [
            (ClientConfigKey::ReadTimeout, silence.clone()),
            (ClientConfigKey::ConnectTimeout, silence),
            (ClientConfigKey::Timeout, never),
        ];
        let builder = limits
            .into_iter()
            .fold(builder, |builder, (key, value)| builder.with_config(Key::Client(key), value));
        let builder = builder.with_retry(self.retries());
        Ok(Arc::new(builder.build().map_err(|error| explain(&error))?))
    }

    /// object_store goes by the clock, which also runs while a job is suspended, so `remote` does the
    /// waiting. These few quick tries let a transfer that breaks off go on where it was.
    fn retries(&self) -> RetryConfig {
        let backoff =
            BackoffConfig { init_backoff: Duration::from_millis(20), ..BackoffConfig::default() };
        RetryConfig { backoff, max_retries: 3, retry_timeout: self.timeout }
    }
}

/// Whether the endpoint in use is without TLS. object_store would panic at one that is no address.
fn is_plain_http(builder: &AmazonS3Builder) -> io::Result<bool> {
    let endpoint =
        [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
    let Some(endpoint) = endpoint else { return Ok(false) };
    match reqwest::Url::parse(&endpoint).as_ref().map(reqwest::Url::scheme) {
        Ok(scheme @ ("http" | "https")) if !endpoint.contains(char::is_whitespace) => {
            Ok(scheme == "http")
        }
        _ => {
            Err(Trouble::lasting("AWS_ENDPOINT must be an address such as https://host:9000")
                .into())
        }
    }
}

/// Refuses settings that cannot stand in an address or a header. object_store would panic at them.
fn check_names(builder: &AmazonS3Builder) -> io::Result<()> {
    let names = [
        (Key::Bucket, "the bucket's name"),
        (Key::Region, "AWS_REGION"),
        (Key::AccessKeyId, "AWS_ACCESS_KEY_ID"),
        (Key::Token, "AWS_SESSION_TOKEN"),
    ];
    let is_broken =
        |text: String| text.contains(|letter: char| letter.is_control() || letter == ' ');
    match names.iter().find(|(key, _)| builder.get_config_value(key).is_some_and(is_broken)) {
        Some((_, name)) => {
            Err(Trouble::lasting(format!("{name} holds a space or a line end; remove it")).into())
        }
        None => Ok(()),
    }
}
