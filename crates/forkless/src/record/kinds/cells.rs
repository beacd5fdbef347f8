//! Fields of type `Columns`: the numbers or the text in a table's cells, which the transforms leave
//! alone. The table's source gives a column of files another type.

use std::{mem, sync::Arc};

use forkless_core::{BoxError, DType, Sample};
use forkless_data::Place;
use serde::Deserialize;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties},
    numbers::plan_numbers,
};
use crate::record::{
    files::{CellList, ColumnData, Files},
    filling::Planned,
};

/// The columns of a table that a field is made of.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a column's name, or a list of them")]
pub(crate) enum ColumnNames {
    One(String),
    Stacked(Vec<String>),
}

impl Column {
    /// A column of a table, as whatever it holds: images, videos, numbers or text.
    pub fn of_table(name: &str, column: &str) -> Self {
        let columns = Some(ColumnNames::One(column.into()));
        Self { columns, ..Self::new(name, KindName::Columns, Files::default()) }
    }

    /// Several columns of numbers in a table, stacked on a new first axis.
    pub fn stacked(name: &str, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        let columns = Some(ColumnNames::Stacked(columns.into_iter().map(Into::into).collect()));
        Self { columns, ..Self::new(name, KindName::Columns, Files::default()) }
    }

    pub(crate) fn of_cells(name: &str, list: impl CellList + 'static) -> Self {
        Self::new(name, KindName::Columns, Files(ColumnData::Cells(Arc::new(list))))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Cells(Arc<dyn CellList>);

/// One sample's shape and bytes.
struct Value<'a>(&'a Cells, Vec<usize>, Vec<u8>);

impl FieldKind for Cells {
    fn options() -> &'static [&'static str] {
        &["columns"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let ColumnData::Cells(list) = mem::take(&mut column.files.0) else {
            return Err(
                "Columns are those of a table. Give `table`, and name them as `columns`".into()
            );
        };
        column.files = Files::opened(list.clone());
        Ok(Self(list))
    }

    fn properties(&self) -> Properties<'_> {
        let form = self.0.form();
        let is_class = form.dtype == DType::I64 && form.shape.as_ref().is_some_and(Vec::is_empty);
        Properties {
            is_text: form.is_text,
            is_list: form.shape.is_none(),
            can_be_class: is_class,
            target_shape: form.shape.as_deref().filter(|_| !is_class),
            ..Properties::default()
        }
    }
}

impl FromFile for Cells {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Texts
    }

    fn reads_ahead(&self) -> bool {
        false
    }

    fn read_header(
        &self,
        _: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let (shape, bytes) = self.0.value(context.index, &context.reader.storage, sample)?;
        Ok(Box::new(Value(self, shape, bytes)))
    }
}

impl Header for Value<'_> {
    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let Self(Cells(list), shape, bytes) = *self;
        if list.form().is_text {
            planned.add_text(bytes);
            return Ok(());
        }
        let is_ragged = list.form().shape.is_none();
        plan_numbers(list.form().dtype, &shape, bytes, is_ragged, context, planned)?;
        if is_ragged {
            planned.set_listed();
        }
        Ok(())
    }
}
