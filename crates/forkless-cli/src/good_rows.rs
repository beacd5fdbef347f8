//! The manifest that `forkless check --output` writes. It is written beside its target, and takes
//! that one's place only when it is complete.

use std::{
    io::Write,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use forkless::command_api::Recordset;
use forkless_data::{Index, NO_LABEL};
use tempfile::NamedTempFile;

pub struct GoodRows<'a> {
    index: &'a Index,
    path: PathBuf,
    rows: csv::Writer<NamedTempFile>,
    count: u64,
    has_labels: bool,
    /// Whether an address has been written without its query.
    has_left_out_secrets: bool,
}

impl<'a> GoodRows<'a> {
    pub fn create(path: &Path, records: &'a Recordset) -> Result<Self> {
        let index = records.only_index().context(
            "--output is for a folder or a manifest. For records and shards, use --json",
        )?;
        ensure!(!path.is_dir(), "--output is the folder {path:?}. Give a file's name");
        let path = std::path::absolute(path)?;
        let has_labels = (0..index.len()).flat_map(|at| index.get(at)).any(|row| row.1 != NO_LABEL);
        let has_segments = index.get_with_segment(0)?.2.is_some();
        let mut file = crate::file_beside(&path)?;
        // Every path is quoted, but the heading is not.
        let label = if has_labels { ",label" } else { "" };
        writeln!(file, "path{label}{}", if has_segments { ",start,end" } else { "" })?;
        let rows =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
        Ok(Self { index, path, rows, count: 0, has_labels, has_left_out_secrets: false })
    }

    pub fn add(&mut self, at: u64) -> Result<()> {
        let (whole, label, segment) = self.index.get_with_segment(at)?;
        let path = self.index.path_without_secrets(at)?;
        self.has_left_out_secrets |= path != whole;
        // With a dot in front, no spreadsheet takes a name such as `=1+1.jpg` for a formula.
        let within = self.path.parent().and_then(|folder| path.strip_prefix(folder).ok());
        let mut cells = vec![match within {
            Some(within) => Path::new(".").join(within).into_os_string().into_vec(),
            None => path.as_os_str().as_bytes().to_vec(),
        }];
        if self.has_labels {
            cells.push(label.to_string().into());
        }
        if let Some(segment) = segment {
            cells.extend([segment.start, segment.end].map(|second| second.to_string().into()));
        }
        self.count += 1;
        self.rows.write_record(cells).with_context(|| format!("cannot write {:?}", self.path))
    }

    pub fn finish(self) -> Result<()> {
        let path = &self.path;
        if self.count == 0 {
            eprintln!("{path:?} is not written, as no sample is good. Check --root");
            return Ok(());
        }
        if self.has_left_out_secrets {
            eprintln!("{path:?} has the addresses without their queries, which may be secrets.");
        }
        let cannot_write = || format!("cannot write {path:?}");
        let file = self.rows.into_inner().map_err(|error| error.into_error());
        file.with_context(cannot_write)?.persist(path).with_context(cannot_write)?;
        Ok(())
    }
}
