//! Fields of type `Keypoints`: points that move with the pictures.

use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};
use forkless_core::{BoxError, DType};
use forkless_vision::{Geometry, Size, mirrors, move_point};

use super::{
    Column, KindName,
    boxes::keep_rows_of_kept_boxes,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile, wrong_shape},
};
use crate::record::{files::Files, filling::Planned, preview::DrawAs, values::Values};

impl Column {
    /// Each sample's points: x, y and a visibility, which becomes 0 outside the image.
    pub fn keypoints(name: &str, samples: impl IntoIterator<Item: AsRef<[[f32; 3]]>>) -> Self {
        Self::new(
            name,
            KindName::Keypoints,
            Files::of_values(Values::of_rows(DType::F32, &[3], samples)),
        )
    }

    /// For keypoints: each box has a set of points, which is dropped with the box.
    pub(crate) fn for_each_box(self) -> Self {
        Self { per_box: true, ..self }
    }

    /// For keypoints: which point takes each one's place in a mirror image.
    pub fn flip_order(self, order: impl Into<Vec<usize>>) -> Self {
        Self { flip_order: Some(order.into()), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Keypoints {
    values: Arc<Values>,
    flip_order: Option<Vec<usize>>,
    /// Whether each box has a set of points, which is dropped with the box.
    per_box: bool,
}

impl FieldKind for Keypoints {
    fn options() -> &'static [&'static str] {
        &["flip_order", "per_box"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let values = column.take_values()?;
        let axes = values.row_shape().len() + usize::from(values.is_ragged());
        let are_points =
            values.dtype() == DType::F32 && axes >= 2 && matches!(values.row_shape(), [.., 2 | 3]);
        if !are_points || (column.per_box && !values.is_ragged()) {
            return Err(wrong_shape(&values));
        }
        if let Some(order) = &column.flip_order
            && !(0..order.len()).all(|point| order.contains(&point))
        {
            return Err(format!("flip_order must have each number below {} once", order.len()));
        }
        Ok(Self { values, flip_order: column.flip_order.take(), per_box: column.per_box })
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            values: Some(&self.values),
            is_list: self.values.is_ragged(),
            requires: if self.per_box {
                &[Requirement::Pixels, Requirement::Boxes]
            } else {
                &[Requirement::Pixels]
            },
            draw_as: DrawAs::Keypoints,
            ..Properties::default()
        }
    }
}

impl WithoutFile for Keypoints {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        for view in context.views {
            let (mut shape, bytes) = context.values(&self.values);
            let mut moved = self.moved(&shape, &bytes, view, context.size)?;
            if self.per_box {
                moved = keep_rows_of_kept_boxes(context, view, &mut shape, &moved)?;
            }
            if self.values.is_ragged() {
                planned.add_known_list(DType::F32, &shape, moved);
            } else {
                planned.add_known(DType::F32, &shape, moved);
            }
        }
        Ok(())
    }
}

impl Keypoints {
    /// One sample's points, as `view` moves them in a picture of `size`.
    fn moved(
        &self,
        shape: &[usize],
        bytes: &[u8],
        view: &Geometry,
        size: Size,
    ) -> Result<Vec<u8>, String> {
        let count = shape[shape.len() - 2];
        let width = shape[shape.len() - 1];
        let mut numbers = pod_collect_to_vec::<u8, f32>(bytes);
        for point in numbers.chunks_mut(width) {
            let ([x, y], is_inside) =
                move_point([point[0].into(), point[1].into()], &view.ops, size);
            point[0] = x as f32;
            point[1] = y as f32;
            if !is_inside && let Some(visibility) = point.get_mut(2) {
                *visibility = 0.0;
            }
        }
        if let Some(order) = &self.flip_order
            && !numbers.is_empty()
        {
            if order.len() != count {
                return Err(format!(
                    "it has {count} keypoints, so flip_order must have as many numbers"
                ));
            }
            if mirrors(&view.ops) {
                let mut swapped = Vec::with_capacity(numbers.len());
                for points in numbers.chunks(count * width) {
                    swapped.extend(order.iter().flat_map(|at| &points[at * width..][..width]));
                }
                numbers = swapped;
            }
        }
        Ok(cast_slice(&numbers).into())
    }
}
