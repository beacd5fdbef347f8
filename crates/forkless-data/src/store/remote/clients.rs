//! A process's connections to object stores, set up from its environment.

use std::{
    collections::HashMap,
    env, io,
    path::Path,
    process,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use object_store::{
    BackoffConfig, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
    client::{HttpClient, HttpConnector, ReqwestConnector},
    http::HttpBuilder,
    path::Path as Location,
};
use tokio::runtime::{Builder, Runtime};

use super::message::explain;

/// For how many seconds a server may be silent. A request is repeated for four times as long.
const TIMEOUT: &str = "FORKLESS_STORE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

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
        let client = self
            .0
            .get()
            .cloned()
            .map_or_else(|| ReqwestConnector::default().connect(options), Ok)?;
        Ok(self.0.get_or_init(|| client).clone())
    }
}

impl Clients {
    /// A forked child has none of its parent's threads, so it gets its own.
    pub fn of_process() -> io::Result<&'static Self> {
        static CLIENTS: Mutex<Option<&'static Clients>> = Mutex::new(None);
        let mut known = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(clients) = known.filter(|clients| clients.process == process::id()) {
            return Ok(clients);
        }
        let seconds = |text: String| {
            Duration::try_from_secs_f64(text.trim().parse().ok()?)
                .ok()
                .filter(|time| (1..1 << 32).contains(&time.as_millis()))
        };
        let timeout = env::var(TIMEOUT).map_or(Some(DEFAULT_TIMEOUT), seconds);
        let timeout = timeout.ok_or_else(|| {
            io::Error::other(format!("{TIMEOUT} must be a number of seconds above 0"))
        })?;
        // The program may have chosen its own already. The other provider takes minutes to build.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = forkless_core::machine::cores().div_ceil(4).min(8);
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("forkless-net")
            .enable_all()
            .build()?;
        let (buckets, connections) = Default::default();
        Ok(known.insert(Box::leak(Box::new(Self {
            process: process::id(),
            runtime,
            timeout,
            buckets,
            connections,
        }))))
    }

    /// It runs on a thread of its own if the caller is a task of another runtime, which may not block on this one.
    pub fn block_on<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        if tokio::runtime::Handle::try_current().is_err() {
            return self.runtime.block_on(work);
        }
        std::thread::scope(|scope| scope.spawn(|| self.runtime.block_on(work)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn store_of(&self, url: &Path) -> io::Result<(Arc<dyn ObjectStore>, Location)> {
        let url = url.to_str().ok_or_else(|| io::Error::other("its address is not UTF-8"))?;
        let Some(rest) = url.strip_prefix("s3://") else {
            let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
            let options =
                options.with_read_timeout(self.timeout).with_connect_timeout(self.timeout);
            let builder = HttpBuilder::new()
                .with_url(url)
                .with_client_options(options)
                .with_retry(self.retries());
            let store = builder
                .with_http_connector(self.connections.clone())
                .build()
                .map_err(|error| explain(&error))?;
            return Ok((Arc::new(store), Location::default()));
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let location = Location::parse(key).map_err(|error| explain(&error.into()))?;
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if !buckets.contains_key(bucket) {
            buckets.insert(bucket.to_owned(), self.bucket(bucket)?);
        }
        Ok((buckets[bucket].clone(), location))
    }

    fn bucket(&self, name: &str) -> io::Result<Arc<dyn ObjectStore>> {
        let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(self.retries());
        let is_set = |key: Key| builder.get_config_value(&key).is_some();
        let is_on = |name: &str| {
            env::var(name).is_ok_and(|value| ["true", "1"].contains(&&*value.to_lowercase()))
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
            return Err(io::Error::other(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for \
                 a public bucket. Profiles are not read, but `aws configure export-credentials --format env` prints their keys",
            ));
        }
        let is_plain = env::vars_os().any(|(name, value)| {
            name.to_string_lossy().starts_with("AWS_ENDPOINT")
                && value.to_string_lossy().starts_with("http://")
        });
        let builder = if is_plain { builder.with_allow_http(true) } else { builder };
        // A limit on the whole transfer would depend on the object's size, so only silence has one.
        let (silence, never) = (format!("{}ms", self.timeout.as_millis()), "30days".to_owned());
        let limits = [
            (ClientConfigKey::ReadTimeout, silence.clone()),
            (ClientConfigKey::ConnectTimeout, silence),
            (ClientConfigKey::Timeout, never),
        ];
        let builder = limits
            .into_iter()
            .fold(builder, |builder, (key, value)| builder.with_config(Key::Client(key), value));
        Ok(Arc::new(builder.build().map_err(|error| explain(&error))?))
    }

    fn retries(&self) -> RetryConfig {
        let backoff = BackoffConfig {
            max_backoff: self.timeout / 2 + Duration::from_millis(101),
            ..BackoffConfig::default()
        };
        RetryConfig { backoff, max_retries: 16, retry_timeout: 4 * self.timeout }
    }
}
