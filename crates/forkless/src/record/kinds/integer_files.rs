//! Fields of type `IntegerFiles`: files that each hold one whole number, such as a class.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties},
};
use crate::record::{files::Files, filling::Planned};

impl Column {
    /// Files that each hold a whole number, as a shard's `cls` members do.
    pub fn integer_files(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::IntegerFiles, files)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct IntegerFiles;

impl FieldKind for IntegerFiles {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { can_be_class: true, ..Properties::default() }
    }
}

impl FromFile for IntegerFiles {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Texts
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let bytes = context.read_text(place, sample)?;
        let text = String::from_utf8_lossy(&bytes);
        let digits = text.trim_start_matches('\u{feff}').trim().trim_end_matches(".0");
        let Ok(number) = digits.parse() else {
            let start: String = text.chars().take(40).collect();
            return Err(format!("it holds {start:?}, but must hold one whole number").into());
        };
        Ok(Box::new(Integer(number)))
    }
}

/// The number in one file.
struct Integer(i64);

impl Header for Integer {
    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        context.plan_class(self.0, planned)
    }
}
