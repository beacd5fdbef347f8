//! Fields of type `Boxes`: bounding boxes, which move with the pictures. A box that leaves the
//! picture is dropped, together with its row in each column that has one for each box.

use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};
use forkless_core::{BoxError, DType};
use forkless_data::CocoImage;
use forkless_vision::{Geometry, move_box};
use serde::Deserialize;

use super::{
    Column, KindName,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile, wrong_shape},
};
use crate::record::{files::Files, filling::Planned, preview::DrawAs, values::Values};

impl Column {
    /// Each sample's boxes. A box that the transforms push out of the image is dropped.
    pub fn boxes(name: &str, samples: impl IntoIterator<Item: AsRef<[[f32; 4]]>>) -> Self {
        Self::new(
            name,
            KindName::Boxes,
            Files::of_values(Values::of_rows(DType::F32, &[4], samples)),
        )
    }

    /// For boxes: their format, as given and as delivered. The default is `Xyxy`.
    pub fn format(self, format: BoxFormat) -> Self {
        Self { format: Some(format), ..self }
    }
}

/// What the four numbers of a box are, in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BoxFormat {
    /// Left, top, right and bottom.
    #[default]
    Xyxy,
    /// Left, top, width and height.
    Xywh,
    /// The centre's x and y, width and height.
    Cxcywh,
    /// Not numbers but YOLO's text files, whose boxes are delivered as `Xyxy`.
    Yolo,
}

impl BoxFormat {
    /// The function that turns a box of this format into its left, top, right and bottom.
    fn to_corners(self) -> fn([f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy | Self::Yolo => |corners| corners,
            Self::Xywh => |[x, y, w, h]| [x, y, x + w, y + h],
            Self::Cxcywh => |[x, y, w, h]| [x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0],
        }
    }

    fn of_corners(self, [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy | Self::Yolo => [left, top, right, bottom],
            Self::Xywh => [left, top, right - left, bottom - top],
            Self::Cxcywh => {
                [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top]
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Boxes {
    values: Arc<Values>,
    format: BoxFormat,
}

impl FieldKind for Boxes {
    fn options() -> &'static [&'static str] {
        &["format"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let values = column.take_values()?;
        if values.dtype() != DType::F32 || !values.is_ragged() || values.row_shape() != [4] {
            return Err(wrong_shape(&values));
        }
        if are_fractions(&values) {
            return Err("no number is above 1, but boxes are in pixels; multiply them by the \
                        image's width and height, or give YOLO's files with format \"yolo\""
                .into());
        }
        Ok(Self { values, format: column.format.unwrap_or_default() })
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            values: Some(&self.values),
            is_list: true,
            requires: &[Requirement::Pixels],
            draw_as: DrawAs::Boxes { to_corners: self.format.to_corners() },
            ..Properties::default()
        }
    }
}

/// Whether the boxes are fractions of the image's size, as in YOLO's files. Every such box would be
/// dropped for being under a pixel wide.
fn are_fractions(boxes: &Values) -> bool {
    let numbers = boxes.bytes().as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes));
    let mut all = numbers.skip_while(|&number| number == 0.0).peekable();
    all.peek().is_some() && all.all(|number| number <= 1.0)
}

impl WithoutFile for Boxes {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        for view in context.views {
            let kept: Vec<[f32; 4]> = self.moved(context, view)?.into_iter().flatten().collect();
            planned.add_known_list(DType::F32, &[kept.len(), 4], cast_slice(&kept).into());
        }
        Ok(())
    }
}

impl Boxes {
    /// Those of each sample's annotations.
    pub(super) fn of_annotations() -> Self {
        Self { values: Values::boxes_of_annotations().into(), format: BoxFormat::Xyxy }
    }

    /// The left, top, right and bottom of each of a sample's boxes.
    pub fn corners(
        &self,
        index: u64,
        annotations: Option<&CocoImage>,
    ) -> Result<Vec<[f64; 4]>, String> {
        let format = self.format;
        let corners_of = |given: [f32; 4]| {
            let corners = format.to_corners()(given.map(f64::from));
            if !(corners[0] <= corners[2] && corners[1] <= corners[3]) {
                return Err(format!(
                    "its box {given:?} ends before it starts, read as {format:?}; correct it, or set the format"
                ));
            }
            Ok(corners)
        };
        let (_, bytes) = self.values.get(index, annotations);
        pod_collect_to_vec::<u8, [f32; 4]>(&bytes).into_iter().map(corners_of).collect()
    }

    /// Each of the sample's boxes as `view` moves it, or `None` for one that is dropped.
    fn moved(
        &self,
        context: &PlanContext<'_>,
        view: &Geometry,
    ) -> Result<Vec<Option<[f32; 4]>>, String> {
        let move_one = |corners| {
            let moved = move_box(corners, &view.ops, context.size)?;
            Some(self.format.of_corners(moved).map(|at| at as f32))
        };
        let all = self.corners(context.index, context.annotations.map(Arc::as_ref))?;
        Ok(all.into_iter().map(move_one).collect())
    }
}

/// For each of the sample's boxes, whether `view` keeps it.
pub(super) fn kept_boxes(context: &PlanContext<'_>, view: &Geometry) -> Result<Vec<bool>, String> {
    let boxes = context.columns.iter().find_map(|column| column.kind.boxes());
    let moved = boxes.expect("the column requires boxes").moved(context, view)?;
    Ok(moved.iter().map(Option::is_some).collect())
}

/// `bytes` has a row for each of the sample's boxes. This gives the rows of the boxes that `view`
/// keeps, and changes `shape` to match.
pub(super) fn keep_rows_of_kept_boxes(
    context: &PlanContext<'_>,
    view: &Geometry,
    shape: &mut [usize],
    bytes: &[u8],
) -> Result<Vec<u8>, String> {
    let boxes = kept_boxes(context, view)?;
    if boxes.len() != shape[0] {
        return Err(format!(
            "it has {} boxes, but {} of {:?}; give one for each box",
            boxes.len(),
            shape[0],
            context.name
        ));
    }
    let row_bytes = (bytes.len() / shape[0].max(1)).max(1);
    shape[0] = boxes.iter().filter(|is_kept| **is_kept).count();
    let kept = bytes.chunks(row_bytes).zip(&boxes).filter(|(_, is_kept)| **is_kept);
    Ok(kept.flat_map(|(row, _)| row).copied().collect())
}
