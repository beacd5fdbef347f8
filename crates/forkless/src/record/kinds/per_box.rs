//! Fields of type `PerBox`: numbers for each box, such as its label, which are dropped with it.

use std::sync::Arc;

use forkless_core::{BoxError, DType};

use super::{
    Column, KindName,
    boxes::keep_rows_of_kept_boxes,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile, wrong_shape},
};
use crate::record::{files::Files, filling::Planned, values::Values};

/// The one column of YOLO's files that is not the box.
const CLASS: &str = "class";

impl Column {
    /// A number for each box, such as its label, which is dropped with the box.
    pub fn per_box(name: &str, samples: impl IntoIterator<Item: AsRef<[i64]>>) -> Self {
        Self::new(
            name,
            KindName::PerBox,
            Files::of_values(Values::of_rows(DType::I64, &[], samples)),
        )
    }

    /// The class of each box of [`Column::yolo_boxes`].
    pub fn yolo_classes(name: &str) -> Self {
        Self { values: Some(CLASS.into()), ..Self::new(name, KindName::PerBox, Files::default()) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PerBox {
    values: Arc<Values>,
    is_of_yolo: bool,
}

impl FieldKind for PerBox {
    fn options() -> &'static [&'static str] {
        &["values"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        match column.values.as_deref() {
            Some(CLASS) => {
                return Ok(Self {
                    values: Values::labels_of_annotations().into(),
                    is_of_yolo: true,
                });
            }
            Some(other) => {
                return Err(format!("YOLO's files have the column {CLASS:?}, but no {other:?}"));
            }
            None => {}
        }
        let values = column.take_values()?;
        if values.is_ragged() {
            Ok(Self { values, is_of_yolo: false })
        } else {
            Err(wrong_shape(&values))
        }
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            values: Some(&self.values),
            is_list: true,
            requires: if self.is_of_yolo {
                &[Requirement::Pixels, Requirement::Boxes, Requirement::YoloBoxes]
            } else {
                &[Requirement::Pixels, Requirement::Boxes]
            },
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
