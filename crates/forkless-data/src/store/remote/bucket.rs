//! Sets up the store of an S3 bucket from the environment and the AWS profile, for `clients`.

use std::{
    env, io,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use forkless_core::dataset_api::{Trouble, lock};
use object_store::{
    ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpService, ReqwestConnector,
    },
};

use super::{message::explain, pacing::Paced, profile::Profile};

pub(super) struct Bucket {
    pub store: Arc<dyn ObjectStore>,
    region: Region,
}

/// The region that a store is set up for, and the one that S3 has named in refusing a request.
#[derive(Clone, Debug)]
struct Region {
    assumed: String,
    named: Arc<Mutex<Option<String>>>,
}

#[derive(Debug)]
struct NotingRegion(HttpClient, Region);

impl Bucket {
    /// Its real region, if S3 has said that that is another.
    pub fn other_region(&self) -> Option<String> {
        lock(&self.region.named).clone()
    }

    pub fn open(
        name: &str,
        region: Option<String>,
        timeout: Duration,
        retries: RetryConfig,
    ) -> io::Result<Self> {
        let builder = AmazonS3Builder::from_env().with_bucket_name(name);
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
        let (profile, needs_keys) =
            (Profile::chosen(), !has_credentials && !is_on("AWS_SKIP_SIGNATURE"));
        let region = match region.or_else(|| builder.get_config_value(&Key::Region)) {
            Some(region) => region,
            None => profile
                .settings()
                .unwrap_or_default()
                .remove("region")
                .unwrap_or("us-east-1".into()),
        };
        let mut builder = builder.with_region(&region);
        if needs_keys
            && builder.get_config_value(&Key::Endpoint).is_none()
            && let Some(endpoint) = profile.settings()?.remove("endpoint_url")
        {
            builder = builder.with_endpoint(endpoint);
        }
        check_names(&builder)?;
        let region = Region { assumed: region, named: Arc::default() };
        if needs_keys && profile.has_keys()? {
            builder = builder.with_credentials(Arc::new(profile));
        } else if needs_keys && is_on("AWS_EC2_METADATA_DISABLED") {
            // object_store would ask the metadata service all the same.
            return Err(Trouble::lasting(
                "there are no credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 AWS_SKIP_SIGNATURE=true for a public bucket",
            ).into());
        }
        let builder =
            if is_plain_http(&builder)? { builder.with_allow_http(true) } else { builder };
        // A limit on the whole transfer would depend on the object's size, so only silence has one.
        let silence = format!("{}ms", timeout.as_millis());
        let never = "30days".to_owned();
        let limits = [
            (ClientConfigKey::ReadTimeout, silence.clone()),
            (ClientConfigKey::ConnectTimeout, silence),
            (ClientConfigKey::Timeout, never),
        ];
        let builder = limits
            .into_iter()
            .fold(builder, |builder, (key, value)| builder.with_config(Key::Client(key), value));
        let builder = builder.with_retry(retries).with_http_connector(region.clone());
        Ok(Self { store: Arc::new(builder.build().map_err(|error| explain(&error))?), region })
    }
}

impl HttpConnector for Region {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options: &ClientOptions| ReqwestConnector::default().connect(options);
        // That fails on a machine without a store of certificates.
        let client = connect(options).or_else(|_| {
            let mut with_roots = options.clone();
            for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
                with_roots =
                    with_roots.with_root_certificate(object_store::Certificate::from_der(root)?);
            }
            connect(&with_roots)
        })?;
        Ok(HttpClient::new(NotingRegion(Paced::around(client), self.clone())))
    }
}

#[async_trait]
impl HttpService for NotingRegion {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self(client, region) = self;
        let reply = client.execute(request).await?;
        let named = reply.headers().get("x-amz-bucket-region").and_then(|name| name.to_str().ok());
        match named.filter(|&name| name != region.assumed && !reply.status().is_success()) {
            Some(name)
                if !name.is_empty()
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') =>
            {
                *lock(&region.named) = Some(name.into());
                let trouble = Trouble::passing(format!("its bucket is in the region {name}"));
                Err(HttpError::new(HttpErrorKind::Unknown, trouble))
            }
            Some(_) | None => Ok(reply),
        }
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
