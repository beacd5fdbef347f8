//! Turns object_store's errors into messages that hold no secrets, for the rest of `remote`.

use std::{env, error::Error as _, io};

use object_store::Error;

pub(super) fn explain(error: &Error) -> io::Error {
    const CREDENTIALS: &str = "the server refuses access to it; check its address and the credentials, such as AWS_ACCESS_KEY_ID";
    match error {
        Error::NotFound { .. } => {
            io::Error::new(io::ErrorKind::NotFound, "the server has no such object")
        }
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
            io::Error::new(io::ErrorKind::PermissionDenied, CREDENTIALS)
        }
        Error::NotSupported { .. } => io::Error::other(
            "the server cannot send a part of it; use one that takes range requests",
        ),
        _ if error.to_string().contains("but object was only")
            || error.to_string().contains("code: 416") =>
        {
            io::Error::other(super::SHORTER)
        }
        _ => {
            let causes = std::iter::successors(error.source(), |cause| (*cause).source());
            let outer = redact(&error.to_string());
            match causes.last().map(|cause| redact(&cause.to_string())) {
                Some(inner) if !outer.contains(&inner) => {
                    io::Error::other(format!("{outer}: {inner}"))
                }
                Some(_) | None => io::Error::other(outer),
            }
        }
    }
}

/// Removes credentials, the secrets in addresses, and a reply's body, which may repeat the request.
/// Only the error code in the body is kept.
fn redact(text: &str) -> String {
    let code =
        text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|code| code.0);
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
