//! Fields of type `PerBox`: numbers for each box, such as its label, which are dropped with it.

use std::sync::Arc;

use forkless_core::{BoxError, DType};

use super::{
    Column, KindName,
    boxes::keep_rows_of_kept_boxes,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile, wrong_shape},
};
use crate::record::{files::Files, filling::Planned, values::Values};

impl Column {
    /// A number for each box, such as its label, which is dropped with the box.
    pub fn per_box(name: &str, samples: impl IntoIterator<Item: AsRef<[i64]>>) -> Self {
        Self::new(
            name,
            KindName::PerBox,
            Files::of_values(Values::of_rows(DType::I64, &[], samples)),
        )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PerBox {
    values: Arc<Values>,
}

impl FieldKind for PerBox {
    fn new(column: &mut Column) -> Result<Self, String> {
        let values = column.take_values()?;
        if values.is_ragged() { Ok(Self { values }) } else { Err(wrong_shape(&values)) }
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            values: Some(&self.values),
            is_list: true,
            requires: &[Requirement::Pixels, Requirement::Boxes],
            ..Properties::default()
        }
    }
}

impl WithoutFile for PerBox {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        for view in context.views {
            let (mut shape, bytes) = context.values(&self.values);
            let kept = keep_rows_of_kept_boxes(context, view, &mut shape, &bytes)?;
            planned.add_known_list(self.values.dtype(), &shape, kept);
        }
        Ok(())
    }
}
