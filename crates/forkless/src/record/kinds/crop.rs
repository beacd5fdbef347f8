//! Fields of type `Crop`: the top and left of each view's first crop, as SDXL is conditioned on.

use forkless_core::BoxError;
use forkless_vision::Op;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Crop;

impl FieldKind for Crop {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            requires: &[Requirement::Pixels],
            ..Properties::default()
        }
    }
}

impl WithoutFile for Crop {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        for view in context.views {
            let corner = view.ops.iter().find_map(|op| {
                let Op::Crop(rect) = op else { return None };
                Some([rect.rows.start as i64, rect.columns.start as i64])
            });
            planned.add_integers(&[2], corner.unwrap_or_default());
        }
        Ok(())
    }
}
