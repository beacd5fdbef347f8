//! Brace patterns, as WebDataset writes lists of shards.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub(super) const MAX_SHARDS: usize = 1 << 20;

/// `a-{08..10}.tar` and `{a,b}.tar`, any number of times in a pattern.
pub(super) fn expand(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    let (mut names, mut rest) = (vec![Vec::new()], pattern.as_os_str().as_bytes());
    while !rest.is_empty() {
        let braces = memchr::memchr(b'{', rest)
            .and_then(|open| Some((open, open + memchr::memchr(b'}', &rest[open..])?)));
        let (plain, choices) = match braces {
            Some((open, close)) => (&rest[..open], choices(&rest[open..=close])?),
            None => (rest, vec![Vec::new()]),
        };
        if names.len() * choices.len() > MAX_SHARDS {
            return Err(too_many());
        }
        names = names
            .iter()
            .flat_map(|name| choices.iter().map(move |choice| [name, plain, choice].concat()))
            .collect();
        rest = &rest[braces.map_or(rest.len(), |(_, close)| close + 1)..];
    }
    Ok(names.iter().map(|name| OsStr::from_bytes(name).into()).collect())
}

fn choices(braces: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let inner = &braces[1..braces.len() - 1];
    if inner.contains(&b'{') {
        return Err("its braces are nested. Give a list of patterns".into());
    }
    let ends = str::from_utf8(inner).ok().and_then(|inner| inner.split_once(".."));
    let Some((ends, first, last)) = ends
        .and_then(|ends| Some((ends, ends.0.parse::<u64>().ok()?, ends.1.parse::<u64>().ok()?)))
    else {
        // As in a shell, braces without a comma or a range are themselves.
        return Ok(if inner.contains(&b',') {
            inner.split(|&byte| byte == b',').map(Vec::from).collect()
        } else {
            vec![braces.into()]
        });
    };
    if first.abs_diff(last) >= MAX_SHARDS as u64 {
        return Err(too_many());
    }
    let is_padded = [ends.0, ends.1].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { ends.0.len().max(ends.1.len()) } else { 0 };
    let number = |step: u64| if first <= last { first + step } else { first - step };
    Ok((0..=first.abs_diff(last)).map(|step| format!("{:0width$}", number(step)).into()).collect())
}

fn too_many() -> String {
    format!("it stands for over {MAX_SHARDS} shards. Check its numbers")
}
