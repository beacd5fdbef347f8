//! Fields of type `Path`: the path of the sample's first file, as text.

use std::os::unix::ffi::OsStringExt;

use forkless_core::BoxError;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, Requirement, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Path;

impl FieldKind for Path {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            is_text: true,
            is_list: true,
            requires: &[Requirement::Files],
            ..Properties::default()
        }
    }
}

impl WithoutFile for Path {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let file = context.first_file.expect("the column requires files");
        planned.add_text(file.place.name().into_os_string().into_vec());
        Ok(())
    }
}
