//! Fields of type `InstanceMasks`: a mask for each box, drawn from COCO's polygons or run lengths. They
//! move with the pictures, and are dropped with their boxes.

use std::sync::Arc;

use forkless_core::{BoxError, DType, Sample, Stage};
use forkless_data::CocoImage;
use forkless_vision::{Geometry, MaskMap, Memory, Nearest, Size};

use super::{
    Column, KindName,
    boxes::kept_boxes,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile},
};
use crate::record::{
    files::Files,
    filling::{Planned, Task},
    preview::DrawAs,
};

impl Column {
    /// For each box of COCO's annotations, 1 inside the thing and 0 elsewhere, as uint8 `[N, H, W]`.
    pub(crate) fn instance_masks(name: &str) -> Self {
        Self { has_annotations: true, ..Self::new(name, KindName::InstanceMasks, Files::default()) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct InstanceMasks;

impl FieldKind for InstanceMasks {
    fn new(column: &mut Column) -> Result<Self, String> {
        if column.has_annotations {
            Ok(Self)
        } else {
            Err("masks for each box come from COCO's JSON; give coco, with masks = true".into())
        }
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            is_list: true,
            requires: &[Requirement::Pixels, Requirement::Boxes],
            draw_as: DrawAs::InstanceMasks,
            ..Properties::default()
        }
    }
}

impl WithoutFile for InstanceMasks {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let image = context.annotations.expect("the column has annotations");
        for view in context.views {
            let kept = kept_boxes(context, view)?;
            let Size { height, width } = view.size(context.size);
            let count = kept.iter().filter(|is_kept| **is_kept).count();
            let field = planned.add_field(DType::U8, &[count, height, width]);
            planned.set_listed();
            let source = context.size;
            let task = DrawMasks {
                image: image.clone(),
                kept,
                view: view.clone(),
                source,
                nearest: context.planner.nearest_for_masks,
                field,
            };
            let planes = Memory { scratch: task.planes_len(), heap: 0 };
            planned.add_task(task, MaskMap::memory(view, source).plus(planes));
        }
        Ok(())
    }
}

#[derive(Debug)]
struct DrawMasks {
    image: Arc<CocoImage>,
    /// For each annotation, whether the view keeps its box.
    kept: Vec<bool>,
    view: Geometry,
    source: Size,
    nearest: Nearest,
    field: usize,
}

impl DrawMasks {
    /// One mask at the image's own size, and the scratch that drawing it takes.
    fn planes_len(&self) -> usize {
        (2 * self.source.area()).next_multiple_of(64)
    }
}

impl Task for DrawMasks {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let Self { source, view, .. } = self;
        let (planes, scratch) = scratch.split_at_mut(self.planes_len());
        let (plane, for_drawing) = planes.split_at_mut(source.area());
        let mut outputs = fields[self.field].chunks_exact_mut(view.size(*source).area());
        sample.timed(Stage::Transform, || {
            for_drawing.fill(0);
            let map = MaskMap::new(view, *source, self.nearest, scratch);
            // Dropped masks are drawn too, so that whether a sample loads does not depend on the crop.
            for (annotation, &is_kept) in self.image.annotations.iter().zip(&self.kept) {
                plane.fill(0);
                if let Some(segmentation) = &annotation.segmentation {
                    segmentation.draw(source.height, plane, &mut for_drawing[..source.area()])?;
                }
                if is_kept {
                    map.apply(plane, outputs.next().expect("there is one for each kept box"));
                }
            }
            Ok(())
        })
    }
}
