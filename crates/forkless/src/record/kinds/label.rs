//! Fields of type `Label`: the label that a folder or a manifest gives the sample's first file.

use forkless_core::BoxError;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, Requirement, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Label;

impl FieldKind for Label {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { can_be_class: true, requires: &[Requirement::Files], ..Properties::default() }
    }
}

impl WithoutFile for Label {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let file = context.first_file.expect("the column requires files");
        context.plan_class(file.label, planned)
    }
}
