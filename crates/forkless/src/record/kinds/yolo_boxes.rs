//! Fields of type `Boxes` in the format `yolo`: a text file of boxes for each image. Once it is read,
//! its boxes and classes are the sample's annotations, as COCO's would be.

use std::io;

use forkless_core::{BoxError, Sample};
use forkless_data::{CocoImage, Place, YoloLabels};
use forkless_vision::{ImageError, Size};

use super::{
    BoxFormat, Column, KindName,
    boxes::Boxes,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties, WithoutFile},
};
use crate::record::{files::Files, filling::Planned};

impl Column {
    /// Boxes from YOLO's text files, as pixels in `Xyxy`. An image whose file is absent or empty has
    /// none. The record's images are turned upright, since that is what the boxes are fractions of.
    pub fn yolo_boxes(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Boxes, files).format(BoxFormat::Yolo)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct YoloBoxes(pub Boxes);

impl FieldKind for YoloBoxes {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self(Boxes::of_annotations()))
    }

    fn properties(&self) -> Properties<'_> {
        self.0.properties()
    }
}

impl FromFile for YoloBoxes {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Captions
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let labels = match context.read_decoded_text(place, sample) {
            Ok(text) => YoloLabels::parse(&text)?,
            Err(cause) if is_absent(&cause) => YoloLabels::default(),
            Err(cause) => return Err(cause),
        };
        Ok(Box::new(Labelled { boxes: &self.0, labels }))
    }
}

fn is_absent(cause: &BoxError) -> bool {
    matches!(cause.downcast_ref(), Some(ImageError::Io(cause)) if cause.kind() == io::ErrorKind::NotFound)
}

struct Labelled<'a> {
    boxes: &'a Boxes,
    labels: YoloLabels,
}

impl Header for Labelled<'_> {
    fn annotations(&self, size: Size) -> Option<CocoImage> {
        Some(self.labels.in_image(size.height, size.width))
    }

    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        self.boxes.plan(context, planned)
    }
}
