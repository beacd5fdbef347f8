//! Reads the numbers or the text of one field out of a table's cells, in the types that `datasets`
//! gives torch: float32, int64 and bool.

use std::{io, path::PathBuf, sync::Arc};

use forkless_core::{BoxError, DType, Sample, dataset_api::Trouble};
use forkless_data::{
    Cell, Data, Element, Holds, NO_LABEL, Number, NumberKind, Place, Table, TableColumn,
};

use crate::{
    record::{CellForm, CellList, File, FileList},
    storage::Storage,
};

/// A smaller value is within each thread's allowance.
const SMALL_BYTES: usize = 16 << 10;

/// One column, or several that are stacked.
#[derive(Debug)]
pub(in crate::source) struct CellValues {
    pub table: Arc<Table>,
    pub columns: Vec<TableColumn>,
    pub is_stacked: bool,
    pub form: CellForm,
}

pub(in crate::source) fn dtype_of(kind: NumberKind) -> DType {
    match kind {
        NumberKind::Bool => DType::Bool,
        NumberKind::Integer => DType::I64,
        NumberKind::Float => DType::F32,
    }
}

/// What a column of values gives. `None` for any other.
pub(super) fn form_of(column: &TableColumn) -> Option<CellForm> {
    match &column.contents.holds {
        Holds::Numbers { kind, shape } => {
            let shape =
                shape.as_ref().map(|shape| shape.iter().map(|&side| side as usize).collect());
            Some(CellForm::of_numbers(dtype_of(*kind), shape))
        }
        // As pandas reads a column that is empty.
        Holds::Nothing => Some(CellForm::of_numbers(DType::F32, Some(Vec::new()))),
        Holds::Text => Some(CellForm::TEXT),
        Holds::Files | Holds::Struct(_) | Holds::Other => None,
    }
}

/// What `columns` give when they are stacked, or why they cannot be.
pub(super) fn stacked_form(columns: &[TableColumn]) -> Result<CellForm, String> {
    let mut forms = Vec::new();
    for column in columns {
        let form = form_of(column).filter(|form| form.shape.is_some());
        forms.push(form.ok_or_else(|| {
            format!(
                "column {:?} cannot be stacked, as not all of its cells are numbers of one shape",
                column.name
            )
        })?);
    }
    let first = forms.first().ok_or("its list of columns is empty")?;
    if let Some(at) = forms.iter().position(|form| form.shape != first.shape) {
        return Err(format!(
            "columns {:?} and {:?} differ in shape",
            columns[0].name, columns[at].name
        ));
    }
    let has = |dtype: &DType| forms.iter().any(|form| form.dtype == *dtype);
    let dtype = [DType::F32, DType::I64].into_iter().find(has).unwrap_or(DType::Bool);
    let shape = first.shape.as_ref().map(|shape| [&[columns.len()], &shape[..]].concat());
    Ok(CellForm::of_numbers(dtype, shape))
}

impl CellValues {
    /// Adds a row's bytes to `bytes`, and gives their shape.
    pub fn read(
        &self,
        row: u64,
        bytes: &mut Vec<u8>,
        storage: &Storage,
        sample: &mut Sample<'_>,
    ) -> Result<Vec<usize>, BoxError> {
        let mut shape = Vec::new();
        for column in &self.columns {
            shape = self.read_cell(row, column, bytes, storage, sample).map_err(|cause| {
                if Trouble::of(&*cause).is_some() {
                    return cause;
                }
                format!("{} {cause}", self.table.describe(row, column)).into()
            })?;
        }
        if self.is_stacked {
            shape.insert(0, self.columns.len());
        }
        Ok(shape)
    }

    fn read_cell(
        &self,
        row: u64,
        column: &TableColumn,
        bytes: &mut Vec<u8>,
        storage: &Storage,
        sample: &mut Sample<'_>,
    ) -> Result<Vec<usize>, BoxError> {
        sample.reserve(self.table.memory_for(row, column))?;
        let cell = self.table.cell(row, column)?;
        if self.form.is_text {
            bytes.extend(cell.text().unwrap_or_default().bytes());
            return Ok(Vec::new());
        }
        let Cell::Numbers { element, shape, data } = cell else {
            let has_one_number = self
                .form
                .shape
                .as_ref()
                .is_some_and(|shape| shape.len() == usize::from(self.is_stacked));
            let missing = (has_one_number && self.form.dtype == DType::F32)
                .then_some(Number::Float(f64::NAN));
            let number =
                cell.number().or(missing).ok_or("is empty, where there must be a number")?;
            return self.push(number, bytes).map(|()| Vec::new());
        };
        let shape: Vec<usize> = shape.into_iter().map(|side| side as usize).collect();
        let len = shape.iter().product::<usize>() * self.form.dtype.size();
        if len > SMALL_BYTES {
            sample.reserve(2 * len as u64)?;
        }
        let stored = match data {
            Data::Here(stored) => stored,
            Data::At(location) => {
                let blob = storage
                    .open_cached(&self.table.place(&location, row, column), true, sample)?
                    .blob()?;
                sample.reserve(blob.len())?;
                let mut stored = vec![0; blob.len() as usize];
                blob.read_exact_at(&mut stored, 0).map(|()| stored)?
            }
        };
        match (element, self.form.dtype) {
            (Element::Float32, DType::F32) | (Element::Int64, DType::I64) => bytes.extend(stored),
            _ => {
                bytes.reserve(len);
                stored
                    .chunks(element.size())
                    .try_for_each(|one| self.push(element.read(one), bytes))?;
            }
        }
        Ok(shape)
    }

    fn push(&self, number: Number, bytes: &mut Vec<u8>) -> Result<(), BoxError> {
        match self.form.dtype {
            DType::I64 => {
                let whole = number.as_integer().ok_or("has a number that int64 cannot hold")?;
                bytes.extend(whole.to_ne_bytes());
            }
            DType::Bool => bytes.push(u8::from(number.as_float() != 0.0)),
            _ => bytes.extend((number.as_float() as f32).to_ne_bytes()),
        }
        Ok(())
    }
}

/// A field of values, which has a sample for each row.
#[derive(Debug)]
pub(super) struct TableValues(pub CellValues, pub super::Shared);

impl FileList for TableValues {
    fn file(&self, index: u64) -> io::Result<File> {
        Ok(File::whole(Place::new(self.0.table.file_of(index)), NO_LABEL))
    }

    fn name(&self, index: u64) -> Option<PathBuf> {
        Some(self.0.table.file_of(index))
    }

    super::of_the_table!();
}

impl CellList for TableValues {
    fn form(&self) -> &CellForm {
        &self.0.form
    }

    fn value(
        &self,
        index: u64,
        storage: &Storage,
        sample: &mut Sample<'_>,
    ) -> Result<(Vec<usize>, Vec<u8>), BoxError> {
        let mut bytes = Vec::new();
        Ok((self.0.read(index, &mut bytes, storage, sample)?, bytes))
    }
}
