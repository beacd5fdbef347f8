//! Expands the brace patterns in which WebDataset writes lists of shards, for `Shards::open`.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub(super) const MAX_SHARDS: usize = 1 << 20;

/// `a-{08..10}.tar` and `{a,b}.tar`, any number of times in a pattern.
pub(super) fn expand(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    let mut names = vec![Vec::new()];
    let mut rest = pattern.as_os_str().as_bytes();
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
    if let Some((first, last)) = str::from_utf8(inner).ok().and_then(|inner| inner.split_once(".."))
        && let (Ok(from), Ok(to)) = (first.parse(), last.parse())
    {
        let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if is_padded { first.len().max(last.len()) } else { 0 };
        return numbers(from, to, width);
    }
    if inner.contains(&b',') {
        return Ok(inner.split(|&byte| byte == b',').map(Vec::from).collect());
    }
    // As in a shell, braces without a comma or a range stand for themselves.
    Ok(vec![braces.into()])
}

/// Counts up or down from `first` to `last`, with zeros in front to make `width` digits.
fn numbers(first: u64, last: u64, width: usize) -> Result<Vec<Vec<u8>>, String> {
    if first.abs_diff(last) >= MAX_SHARDS as u64 {
        return Err(too_many());
    }
    let number = |step: u64| if first <= last { first + step } else { first - step };
    Ok((0..=first.abs_diff(last)).map(|step| format!("{:0width$}", number(step)).into()).collect())
}

fn too_many() -> String {
    format!("it stands for over {MAX_SHARDS} shards. Check its numbers")
}
