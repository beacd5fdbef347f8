//! Fields of type `Text`: a text in memory for each sample.

use std::sync::Arc;

use forkless_core::{BoxError, DType};

use super::{
    Column, KindName,
    interface::{FieldKind, PlanContext, Properties, WithoutFile, wrong_shape},
};
use crate::record::{files::Files, filling::Planned, values::Values};

impl Column {
    /// A text for each sample. A batch has a list of their bytes.
    pub fn text(name: &str, texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self::new(name, KindName::Text, Files::of_values(Values::of_rows(DType::U8, &[], texts)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Text {
    values: Arc<Values>,
}

impl FieldKind for Text {
    fn new(column: &mut Column) -> Result<Self, String> {
        let values = column.take_values()?;
        if values.is_ragged() { Ok(Self { values }) } else { Err(wrong_shape(&values)) }
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            values: Some(&self.values),
            is_text: true,
            is_list: true,
            ..Properties::default()
        }
    }
}

impl WithoutFile for Text {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let (shape, bytes) = context.values(&self.values);
        planned.add_known_list(self.values.dtype(), &shape, bytes.into());
        Ok(())
    }
}
