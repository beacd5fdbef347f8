//! Gives `bucket` the keys and the region of an AWS profile. The keys are fetched again before they
//! expire. Single sign-on and assumed roles are left to the `aws` command.

use std::{
    collections::HashMap,
    env, fmt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use forkless_core::dataset_api::Trouble;
use ini::{Ini, ParseOption};
use object_store::{CredentialProvider, aws::AwsCredential};
use serde::Deserialize;
use tokio::sync::Mutex;

/// Keys without a stated end may still be replaced in their file.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Profile {
    name: String,
    /// With the time until which they are used.
    keys: Mutex<Option<(Arc<AwsCredential>, SystemTime)>>,
}

/// What a `credential_process` prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PrintedKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl Profile {
    pub fn chosen() -> Self {
        let name = env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty());
        Self { name: name.unwrap_or("default".into()), keys: Mutex::default() }
    }

    /// Those in the file of credentials override those in the config.
    pub fn settings(&self) -> Result<HashMap<String, String>, Trouble> {
        let Self { name, .. } = self;
        let in_config = if name == "default" { name.clone() } else { format!("profile {name}") };
        let mut settings = HashMap::new();
        for (variable, file, section) in [
            ("AWS_CONFIG_FILE", ".aws/config", &in_config),
            ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", name),
        ] {
            let path = env::var_os(variable).map(PathBuf::from);
            let path = path.or_else(|| Some(env::home_dir()?.join(file)));
            let Some(path) = path.filter(|path| path.is_file()) else { continue };
            let as_written =
                ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
            // The parser's message might quote a key.
            let parsed = Ini::load_from_file_opt(&path, as_written).map_err(|_| {
                Trouble::lasting(format!(
                    "{path:?} cannot be read; check it with `aws configure list`"
                ))
            })?;
            let pairs = parsed.section_all(Some(section)).flat_map(|section| section.iter());
            settings.extend(pairs.map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        }
        Ok(settings)
    }

    /// Whether it has any way to keys. An error if it was asked for by name, and is missing.
    pub fn has_keys(&self) -> Result<bool, Trouble> {
        let settings = self.settings()?;
        if settings.is_empty() && self.name != "default" {
            let problem = format!("there is no AWS profile {:?}; check AWS_PROFILE", self.name);
            return Err(Trouble::lasting(problem));
        }
        let ways = ["aws_access_key_id", "credential_process", "role_arn", "sso_account_id"];
        Ok(ways.iter().any(|&way| settings.contains_key(way)))
    }

    async fn fetch(&self) -> Result<PrintedKeys, Trouble> {
        let mut settings = self.settings()?;
        let is_for_aws =
            ["role_arn", "sso_account_id"].iter().any(|&way| settings.contains_key(way));
        let mut take = |name: &str| settings.remove(name).filter(|_| !is_for_aws);
        if let (Some(access_key_id), Some(secret_access_key)) =
            (take("aws_access_key_id"), take("aws_secret_access_key"))
        {
            let session_token = take("aws_session_token");
            return Ok(PrintedKeys {
                access_key_id,
                secret_access_key,
                session_token,
                expiration: None,
            });
        }
        let line = take("credential_process")
            .unwrap_or("aws configure export-credentials --format process".into());
        let mut command = Command::new("sh");
        command.args(["-c", &line]).stdin(Stdio::null()).stderr(Stdio::inherit());
        let output = tokio::task::spawn_blocking(move || command.output()).await;
        let printed = output.ok().and_then(Result::ok).filter(|output| output.status.success());
        printed.and_then(|output| serde_json::from_slice(&output.stdout).ok()).ok_or_else(|| {
            Trouble::passing(format!(
                "the AWS profile {:?} gives no keys; try `aws configure export-credentials`, and log in if it asks",
                self.name
            ))
        })
    }

    async fn current(&self) -> Result<Arc<AwsCredential>, Trouble> {
        let mut known = self.keys.lock().await;
        if let Some((keys, _)) = known.as_ref().filter(|(_, until)| SystemTime::now() < *until) {
            return Ok(keys.clone());
        }
        let PrintedKeys { access_key_id, secret_access_key, session_token, expiration } =
            self.fetch().await?;
        // object_store would panic at them.
        let in_headers = session_token.iter().chain([&access_key_id]);
        if in_headers.flat_map(|text| text.chars()).any(char::is_control) {
            return Err(Trouble::lasting(format!(
                "a key of the AWS profile {:?} holds a line end",
                self.name
            )));
        }
        let now = SystemTime::now();
        let end = expiration.and_then(|text| chrono::DateTime::parse_from_rfc3339(&text).ok());
        let left = end.map(|end| SystemTime::from(end).duration_since(now).unwrap_or_default());
        let keys = AwsCredential {
            key_id: access_key_id,
            secret_key: secret_access_key,
            token: session_token,
        };
        let until = now + left.map_or(READ_AGAIN_AFTER, |left| left / 2);
        Ok(known.insert((Arc::new(keys), until)).0.clone())
    }
}

#[async_trait]
impl CredentialProvider for Profile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let keys = self.current().await;
        keys.map_err(|trouble| object_store::Error::Generic { store: "S3", source: trouble.into() })
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Profile").field(&self.name).finish()
    }
}
