//! The source `table`: Parquet, Arrow, CSV or JSON Lines, whose columns become fields.

mod files;
mod metadata;
mod values;

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(super) use files::Roots;
use files::{FileSource, TableFiles};
use forkless_core::{Budget, Error, dataset_api::join};
use forkless_data::{Holds, Table, TableColumn, Template, is_a_table, is_metadata, table_files};
use metadata::{NamedFiles, named_files, with_named};
pub(super) use values::{CellValues, dtype_of};
use values::{TableValues, form_of, stacked_form};

use super::{DatasetSource, Description, fields, labelled::TRAINING_TRANSFORMS};
use crate::record::{Column, ColumnData, ColumnNames, Files, KindName, OpenColumn};

const DEFAULT_CONFIG: &str =
    "loader = { batch_size = 64, shuffle = true }\n[dataset]\ntable = \"\"";

pub(super) struct TableSource;

/// What all of a table's fields share.
#[derive(Clone, Debug)]
struct Shared {
    table: Arc<Table>,
    roots: Arc<Roots>,
    classes: Arc<[String]>,
    /// The index counts with the first field.
    is_first: bool,
}

/// The methods of `FileList` that are the table's own, for a list whose second field is `Shared`.
macro_rules! of_the_table {
    () => {
        fn len(&self) -> u64 {
            self.1.table.len()
        }

        fn fingerprint(&self) -> u64 {
            self.1.table.fingerprint()
        }

        fn size_bytes(&self) -> u64 {
            if self.1.is_first { self.1.table.charged_bytes() } else { 0 }
        }

        fn classes(&self) -> &[String] {
            &self.1.classes
        }

        fn shard_layout(&self) -> Option<forkless_core::dataset_api::ShardLayout<'_>> {
            self.1.table.layout()
        }

        fn check_again(&self, index: u64) -> io::Result<()> {
            self.1.table.check_again(index)
        }
    };
}
use of_the_table;

impl DatasetSource for TableSource {
    fn is_chosen(&self, description: &Description) -> bool {
        !description.table.is_empty() || description.given_table.is_some()
    }

    fn check(&self, description: &Description) -> Result<(), Error> {
        if description.columns.is_some() && description.fields.is_some() {
            return Err(Error::InvalidArgument("give a table either columns or fields".into()));
        }
        Ok(())
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        let of_names =
            |names: &Vec<String>| names.iter().map(|name| Column::of_table(name, name)).collect();
        let chosen: Option<Vec<Column>> =
            description.fields.clone().or(description.columns.as_ref().map(of_names));
        let wanted = chosen.as_deref().map(wanted_by).transpose()?;
        let (table, has_file_names) = match &description.given_table {
            Some(given) => (Table::of_given(given, wanted, budget)?, false),
            None => {
                let files = table_files(&description.table)?;
                let has_file_names = is_metadata(&files[0]);
                (Table::open(&files, wanted.filter(|_| !has_file_names), budget)?, has_file_names)
            }
        };
        let named = if has_file_names { named_files(&table)? } else { Vec::new() };
        let columns = match chosen {
            Some(chosen) => chosen.into_iter().map(|field| with_named(field, &named)).collect(),
            None => all_columns(&table, &named)?,
        };
        let working_folder = description.working_folder.clone().or_else(|| env::current_dir().ok());
        let working_folder = working_folder.unwrap_or_default();
        let given = description.root.as_ref().map(|root| join(&working_folder, root));
        let used = wanted_by(&columns)?
            .iter()
            .map(|name| table.column(name))
            .collect::<Result<Vec<_>, _>>()?;
        let classes = used.into_iter().map(|column| column.classes).find(|names| !names.is_empty());
        let mut shared = Shared {
            table: table.into(),
            roots: Roots { given, working_folder }.into(),
            classes: classes.unwrap_or_default().into(),
            is_first: true,
        };
        let mut bound = Vec::new();
        let mut uses_frames = false;
        for column in columns {
            let mut column = bind(column, &shared)?;
            shared.is_first &=
                matches!(column.files.0, ColumnData::Nothing | ColumnData::Values(_));
            if column.kind == KindName::Videos
                && column.frames.is_none()
                && column.windows.is_none()
            {
                column.frames.clone_from(&description.frames);
                uses_frames = true;
            }
            bound.push(column);
        }
        if description.frames.is_some() && !uses_frames {
            return Err(Error::InvalidArgument(
                "frames has no effect, as no column of videos lacks its own. Leave it out".into(),
            ));
        }
        fields::open_columns(bound, description, budget)
    }

    fn resolve_paths(&self, description: &mut Description, folder: &Path) {
        description.table.iter_mut().for_each(|path| *path = join(folder, path));
    }

    /// A folder of pictures is where the paths start, and anything else is the table.
    fn set_data(&self, description: &mut Description, data: PathBuf) {
        if data.is_dir() && table_files(std::slice::from_ref(&data)).is_err() && !is_a_table(&data)
        {
            description.root = Some(data);
        } else {
            description.table = vec![data];
        }
    }

    fn default_config(&self, path: &Path) -> Option<String> {
        is_a_table(path).then(|| format!("{DEFAULT_CONFIG}{TRAINING_TRANSFORMS}"))
    }
}

fn invalid(field: &Column, problem: &str) -> Error {
    Error::InvalidArgument(format!("field {:?}: {problem}", field.name))
}

/// A field's `files`: the name of a column, or else a template.
fn files_of(field: &Column) -> Result<Option<(&str, Option<Template>)>, Error> {
    let ColumnData::Path(files) = &field.files.0 else { return Ok(None) };
    let files = files.to_str().ok_or_else(|| invalid(field, "its files are not UTF-8"))?;
    let template = files.contains('{').then(|| Template::parse(files)).transpose();
    Ok(Some((files, template.map_err(|problem| invalid(field, &problem))?)))
}

/// The names of the table's columns that `fields` read.
fn wanted_by(fields: &[Column]) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    for field in fields {
        match (&field.columns, files_of(field)?) {
            (Some(ColumnNames::One(name)), _) => names.push(name.clone()),
            (Some(ColumnNames::Stacked(several)), _) => names.extend_from_slice(several),
            (None, Some((_, Some(template)))) => names.extend(template.names().map(String::from)),
            (None, Some((name, None))) => names.push(name.into()),
            (None, None) => {}
        }
    }
    Ok(names)
}

/// The kind of field that a column makes by itself, if any.
fn kind_of(column: &TableColumn) -> Option<KindName> {
    match (&column.contents.holds, &*column.feature) {
        (Holds::Files, "Video") => Some(KindName::Videos),
        (Holds::Files, "Image" | "Value" | "") | (Holds::Nothing, "Image") => {
            Some(KindName::Images)
        }
        _ => form_of(column).map(|_| KindName::Columns),
    }
}

/// A field for each column that can be one.
fn all_columns(table: &Table, named: &[NamedFiles]) -> Result<Vec<Column>, Error> {
    let mut waiting: Vec<String> = table.names().iter().rev().cloned().collect();
    let (mut fields, mut left_out) = (Vec::new(), Vec::new());
    while let Some(name) = waiting.pop() {
        let column = table.column(&name)?;
        if let Holds::Struct(inner) = &column.contents.holds {
            waiting.extend(inner.iter().rev().map(|field| format!("{name}.{}", field.0)));
        } else if let Some(files) = named.iter().find(|files| files.column == name) {
            fields.push(Column::new(&files.key, files.kind, &*name));
        } else if kind_of(&column).is_some() {
            fields.push(Column::of_table(&name, &name));
        } else {
            left_out.push(name);
        }
    }
    if fields.is_empty() {
        return Err(table.error("none of its columns holds images, videos, numbers or text"));
    }
    if !left_out.is_empty() {
        tracing::warn!(
            "{:?}: the columns {left_out:?} hold no images, videos, numbers or text, and are left out. Choose `columns` to be rid of this warning",
            table.file_of(0)
        );
    }
    Ok(fields)
}

/// Gives a field the cells that it names.
fn bind(mut field: Column, shared: &Shared) -> Result<Column, Error> {
    let table = &shared.table;
    let find = |names: &mut dyn Iterator<Item = &str>| {
        names.map(|name| table.column(name)).collect::<Result<Vec<_>, _>>()
    };
    let source = match (
        field.columns.clone().filter(|_| field.kind == KindName::Columns),
        files_of(&field)?,
    ) {
        (Some(names), None) => {
            field.columns = None;
            let (columns, is_stacked) = match &names {
                ColumnNames::One(name) => (vec![table.column(name)?], false),
                ColumnNames::Stacked(several) => {
                    (find(&mut several.iter().map(String::as_str))?, true)
                }
            };
            let form = if is_stacked {
                Some(stacked_form(&columns).map_err(|problem| table.error(problem))?)
            } else {
                form_of(&columns[0])
            };
            if !is_stacked {
                field.kind = kind_of(&columns[0]).ok_or_else(|| unusable(table, &columns[0]))?;
            }
            if let Some(form) = form.filter(|_| field.kind == KindName::Columns) {
                let values = CellValues { table: table.clone(), columns, is_stacked, form };
                field.files =
                    Files(ColumnData::Cells(Arc::new(TableValues(values, shared.clone()))));
                return Ok(field);
            }
            FileSource::Column(columns[0].clone())
        }
        (None, Some((_, Some(template)))) => {
            let columns = find(&mut template.names())?;
            if let Some(column) = columns.iter().find(|column| !has_one_value(column)) {
                return Err(table.error(format!(
                    "column {:?} cannot fill a template, as it is not one text or number",
                    column.name
                )));
            }
            FileSource::Template(template, columns)
        }
        (None, Some((name, None))) => {
            let column = table.column(name)?;
            if !matches!(column.contents.holds, Holds::Files | Holds::Text | Holds::Nothing) {
                return Err(table.error(format!("column {name:?} holds no files or paths. To make paths of it, give a template such as \"train/{{{name}}}.jpg\"")));
            }
            FileSource::Column(column)
        }
        (Some(_), Some(_)) => return Err(invalid(&field, "give either columns or files")),
        (None, None) => return Ok(field),
    };
    field.files = Files::opened(Arc::new(TableFiles(source, shared.clone())));
    Ok(field)
}

fn has_one_value(column: &TableColumn) -> bool {
    form_of(column)
        .is_some_and(|form| form.is_text || form.shape.is_some_and(|shape| shape.is_empty()))
}

fn unusable(table: &Table, column: &TableColumn) -> Error {
    let name = &column.name;
    table.error(match &column.contents.holds {
        Holds::Struct(fields) if !fields.is_empty() => {
            format!("column {name:?} has several fields. Give each, as in \"{name}.{}\"", fields[0].0)
        }
        _ => format!("column {name:?} holds no images, videos, text or blocks of numbers. Leave it out, or convert it"),
    })
}
