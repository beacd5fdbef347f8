//! Fields of type `OriginalSize`: the height and width of the sample before any transform.

use std::sync::Arc;

use forkless_core::BoxError;
use forkless_vision::Size;

use super::{
    Column, Info,
    interface::{FieldKind, PlanContext, Properties, Requirement, WithoutFile},
};
use crate::record::filling::Planned;

impl Column {
    /// Original sizes that are checked against the height and width that annotations state for each
    /// sample. A stated size of 0 is not checked.
    pub(crate) fn annotated_sizes(name: &str, sizes: Arc<[[i64; 2]]>) -> Self {
        Self { annotated_sizes: Some(sizes), ..Self::info(name, Info::OriginalSize) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct OriginalSize {
    annotated: Option<Arc<[[i64; 2]]>>,
}

impl FieldKind for OriginalSize {
    fn new(column: &mut Column) -> Result<Self, String> {
        Ok(Self { annotated: column.annotated_sizes.take() })
    }

    fn properties(&self) -> Properties<'_> {
        Properties { requires: &[Requirement::Pixels], ..Properties::default() }
    }
}

impl WithoutFile for OriginalSize {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let size = context.size;
        if let Some(annotated) = &self.annotated {
            let [height, width] = annotated[context.index as usize];
            let stated = Size::new(height as usize, width as usize);
            if height > 0 && width > 0 && stated != size {
                let remedy =
                    "try the other setting of exif, or give the images that were annotated";
                let problem =
                    format!("it is {size}, but its boxes are for one that is {stated}; {remedy}");
                return Err(problem.into());
            }
        }
        planned.add_integers(&[2], [size.height as i64, size.width as i64]);
        Ok(())
    }
}
