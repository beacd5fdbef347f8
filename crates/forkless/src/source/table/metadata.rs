//! The columns of a file such as `metadata.jsonl` that name each row's pictures. `datasets` gives
//! those under other keys: `file_name` as `image` or `video`, and `mask_file_name` as `mask`.

use std::path::{Path, PathBuf};

use forkless_core::Error;
use forkless_data::{Kind, Table};

use crate::record::{Column, ColumnData, ColumnNames, KindName};

const FILE_NAME: &str = "file_name";

pub(super) struct NamedFiles {
    pub column: String,
    pub key: String,
    pub kind: KindName,
}

pub(super) fn named_files(table: &Table) -> Result<Vec<NamedFiles>, Error> {
    let mut named = Vec::new();
    for name in table.names().iter().filter(|_| table.len() > 0) {
        let prefix = name.strip_suffix(FILE_NAME);
        let Some(prefix) = prefix.filter(|prefix| prefix.is_empty() || prefix.ends_with('_'))
        else {
            continue;
        };
        let first = table.cell(0, &table.column(name)?).ok();
        let is_video =
            first.and_then(|cell| Some(PathBuf::from(&*cell.text()?))).is_some_and(|path| {
                Kind::Videos.is_named_like(&path) && !Kind::Images.is_named_like(&path)
            });
        let (kind, usual) =
            if is_video { (KindName::Videos, "video") } else { (KindName::Images, "image") };
        let key = prefix.strip_suffix('_').unwrap_or(usual).into();
        named.push(NamedFiles { column: name.clone(), key, kind });
    }
    Ok(named)
}

/// The field, which reads such a column if it names that column's key.
pub(super) fn with_named(mut field: Column, named: &[NamedFiles]) -> Column {
    for NamedFiles { column, key, kind } in named {
        if matches!(&field.columns, Some(ColumnNames::One(name)) if name == key) {
            (field.columns, field.kind) = (None, *kind);
        } else if !matches!(&field.files.0, ColumnData::Path(files) if files == Path::new(key)) {
            continue;
        }
        field.files.0 = ColumnData::Path(column.into());
    }
    field
}
