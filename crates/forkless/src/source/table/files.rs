//! The files of one field of a table: those that a column holds or names, or whose paths a template
//! makes of several columns.

use std::{
    io,
    path::{Path, PathBuf},
};

use forkless_core::dataset_api::join;
use forkless_data::{Cell, NO_LABEL, Place, Table, TableColumn, Template};

use crate::record::{File, FileList};

#[derive(Debug)]
pub(super) enum FileSource {
    Column(TableColumn),
    /// With the column of each hole.
    Template(Template, Vec<TableColumn>),
}

/// Where relative paths start.
#[derive(Debug)]
pub(in crate::source) struct Roots {
    /// The one that the user has given.
    pub given: Option<PathBuf>,
    pub working_folder: PathBuf,
}

#[derive(Debug)]
pub(super) struct TableFiles(pub FileSource, pub super::Shared);

fn empty(table: &Table, row: u64, column: &TableColumn) -> io::Error {
    io::Error::other(format!("{} is empty", table.describe(row, column)))
}

impl Roots {
    /// For a path in a column of text.
    fn beside<'a>(&'a self, table: &'a Table, row: u64) -> &'a Path {
        self.given.as_deref().or(table.folder_of(row)).unwrap_or(&self.working_folder)
    }

    /// The file that a cell holds or names.
    pub fn place(&self, table: &Table, row: u64, column: &TableColumn) -> io::Result<Place> {
        let cell = table.cell(row, column)?;
        let root = match &cell {
            Cell::Bytes(location) => return Ok(table.place(location, row, column)),
            // As in `datasets`.
            Cell::Path(_) => self.given.as_deref().unwrap_or(&self.working_folder),
            _ => self.beside(table, row),
        };
        let path =
            cell.text().filter(|path| !path.is_empty()).ok_or_else(|| empty(table, row, column))?;
        Ok(Place::new(join(root, Path::new(&*path))))
    }
}

impl FileList for TableFiles {
    fn file(&self, index: u64) -> io::Result<File> {
        let super::Shared { table, roots, .. } = &self.1;
        let place = match &self.0 {
            FileSource::Column(column) => roots.place(table, index, column)?,
            FileSource::Template(template, columns) => {
                let path = template.fill(|at, _| {
                    let text = table.cell(index, &columns[at])?.text().map(String::from);
                    text.ok_or_else(|| empty(table, index, &columns[at]))
                })?;
                Place::new(join(roots.beside(table, index), path.as_ref()))
            }
        };
        Ok(File::whole(place, NO_LABEL))
    }

    /// An empty cell is blamed on the table.
    fn name(&self, index: u64) -> Option<PathBuf> {
        Some(
            self.file(index).map_or_else(|_| self.1.table.file_of(index), |file| file.place.name()),
        )
    }

    super::of_the_table!();
}
