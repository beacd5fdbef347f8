//! Turns object_store's errors into ours, for the rest of `remote`. They hold no secrets, and say
//! whether the object is to blame, which it is only if the server has none.

use std::{env, error::Error as _, io, iter};

use forkless_core::dataset_api::Trouble;
use object_store::{Error, client::HttpError};

use super::web::BadReply;

pub(super) fn explain(error: &Error) -> io::Error {
    let text = error.to_string();
    // The error that holds the status is private to object_store.
    let status =
        text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    let causes = || iter::successors(error.source(), |cause| (*cause).source());
    if let Some(trouble) = causes().find_map(|cause| cause.downcast_ref::<Trouble>()) {
        return trouble.clone().into();
    }
    if let Some(reply) = causes().find_map(|cause| cause.downcast_ref::<BadReply>()) {
        return io::Error::new(io::ErrorKind::InvalidData, reply.to_string());
    }
    let code = error_code(&text);
    let mut message = redact(&text);
    if let Some(inner) = causes().last().map(|cause| redact(&cause.to_string()))
        && !message.contains(&inner)
    {
        message = format!("{message}: {inner}");
    }
    let trouble = match (error, status) {
        // Where no service gives credentials, waiting as long as for an object would look like a hang.
        _ if text.contains("/latest/api/token") || text.contains("/latest/meta-data/") => {
            Trouble::lasting(format!("{message}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))
        }
        _ if code == Some("NoSuchBucket") => {
            Trouble::lasting("the server has no such bucket; check its name and AWS_ENDPOINT")
        }
        // A profile's keys may be renewed meanwhile.
        _ if matches!(code, Some("ExpiredToken" | "TokenRefreshRequired")) => Trouble::passing(
            "the keys have expired; for a long run, give them by an AWS profile, which is read again",
        ),
        (Error::NotFound { .. }, _) | (_, Some(410)) => {
            return io::Error::new(io::ErrorKind::NotFound, "the server has no such object");
        }
        (Error::PermissionDenied { .. } | Error::Unauthenticated { .. }, _) => {
            Trouble::lasting(format!(
                "the server refuses access to it{}; check its address and the credentials, such as AWS_ACCESS_KEY_ID, HF_TOKEN or FORKLESS_HTTP_HEADERS",
                code.map(|code| format!(" ({code})")).unwrap_or_default()
            ))
        }
        (Error::NotSupported { .. }, _) => Trouble::lasting(
            "the server cannot send a part of it; use one that takes range requests",
        ),
        _ if status == Some(416) || text.contains("but object was only") => Trouble::change(),
        _ if matches!(status, Some(408 | 429 | 500..))
            || causes().any(|cause| cause.is::<HttpError>()) =>
        {
            Trouble::passing(format!("{message}; check the network and the server"))
        }
        _ => Trouble::lasting(message),
    };
    trouble.into()
}

/// The name that S3 gives a failure, in the body of its reply.
fn error_code(text: &str) -> Option<&str> {
    let code = text.split_once("<Code>")?.1.split_once('<')?.0;
    (code.len() < 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(code)
}

/// Removes credentials, the secrets in addresses, and a reply's body, which may repeat the request.
/// Only the error code in the body is kept.
fn redact(text: &str) -> String {
    let code = error_code(text);
    let body_at = text
        .find("status code: ")
        .and_then(|at| text[at + 13..].find(':').map(|end| at + 13 + end));
    let word = |word: &str| match word.find("http://").or_else(|| word.find("https://")) {
        Some(at) => {
            format!("{}{}", &word[..at], crate::without_secrets(word[at..].as_ref()).display())
        }
        None => word.to_owned(),
    };
    let words = text[..body_at.unwrap_or(text.len())].split_whitespace().chain(code).map(word);
    let secrets = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"]
        .into_iter()
        .flat_map(env::var);
    secrets
        .filter(|secret| secret.len() > 3)
        .fold(words.collect::<Vec<_>>().join(" "), |text, secret| text.replace(&secret, "***"))
}
