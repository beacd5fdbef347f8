//! The process's connections to object stores, set up from its environment variables. Every request
//! in `remote` goes through them.

use std::{
    collections::HashMap,
    io, panic, process,
    sync::{Arc, Mutex},
    time::Duration,
};

use forkless_core::dataset_api::{Address, Trouble, lock, timeout};
use object_store::{
    BackoffConfig, ClientOptions, ObjectStore, RetryConfig,
    client::{HttpClient, HttpConnector},
    http::HttpBuilder,
    path::Path as Location,
};
use tokio::runtime::{Builder, Runtime};

use super::{bucket::Bucket, hub::HubPath, message::explain, pacing::Paced, web::Web};

pub(super) struct Clients {
    process: u32,
    runtime: Runtime,
    timeout: Duration,
    buckets: Mutex<HashMap<String, Bucket>>,
    web: Mutex<Option<HttpClient>>,
}

/// Lets the stores of all web addresses share one pool of connections.
#[derive(Debug)]
struct SharedClient(HttpClient);

impl HttpConnector for SharedClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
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
            web: Mutex::default(),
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
            let (url, client) = match HubPath::of(address)? {
                Some(path) => (path.url(), path.authorise(self.web()?)?),
                None => (address.url().to_string(), self.web()?),
            };
            let builder = HttpBuilder::new().with_url(url).with_retry(self.retries());
            let store = builder
                .with_http_connector(SharedClient(client))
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
        let region = buckets.get(bucket).and_then(Bucket::other_region);
        if region.is_some() || !buckets.contains_key(bucket) {
            buckets
                .insert(bucket.into(), Bucket::open(bucket, region, self.timeout, self.retries())?);
        }
        Ok((buckets[bucket].store.clone(), location))
    }

    pub fn web(&self) -> io::Result<HttpClient> {
        let mut known = lock(&self.web);
        if let Some(client) = &*known {
            return Ok(client.clone());
        }
        // A limit on the whole transfer would depend on the object's size, so only silence has one.
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("forkless/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .http1_only()
                .read_timeout(self.timeout)
                .connect_timeout(self.timeout)
        };
        // The first fails on a machine without a store of certificates.
        let client = builder().build().or_else(|_| {
            let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
            builder()
                .tls_certs_only(roots.flat_map(|root| reqwest::Certificate::from_der(root)))
                .build()
        });
        let client = client
            .map_err(|error| Trouble::lasting(format!("no web client can be made: {error}")))?;
        let web = Web::new(Paced::around(HttpClient::new(client)))?;
        Ok(known.insert(HttpClient::new(web)).clone())
    }

    /// object_store goes by the clock, which also runs while a job is suspended, so `remote` does the
    /// waiting. These few quick tries let a transfer that breaks off go on where it was.
    fn retries(&self) -> RetryConfig {
        let backoff =
            BackoffConfig { init_backoff: Duration::from_millis(20), ..BackoffConfig::default() };
        RetryConfig { backoff, max_retries: 3, retry_timeout: self.timeout }
    }
}
