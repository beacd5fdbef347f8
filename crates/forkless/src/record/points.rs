//! A sample's boxes and keypoints, and what is dropped with the boxes.

use bytemuck::{cast_slice, pod_collect_to_vec};
use forkless_core::DType;
use forkless_vision::{Geometry, Size, mirrors, move_box, move_point};

use super::{
    column::{BoxFormat, Column, Kind},
    planned::Planned,
};

impl BoxFormat {
    #[doc(hidden)]
    pub fn to_corners(self, [a, b, c, d]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => [a, b, c, d],
            Self::Xywh => [a, b, a + c, b + d],
            Self::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        }
    }

    fn of_corners(self, [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => [left, top, right, bottom],
            Self::Xywh => [left, top, right - left, bottom - top],
            Self::Cxcywh => {
                [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top]
            }
        }
    }
}

/// One view of one sample.
pub(super) struct Points<'a> {
    pub columns: &'a [Column],
    pub index: u64,
    pub source: Size,
    pub view: &'a Geometry,
}

impl Points<'_> {
    /// Adds the field of a column of boxes, of keypoints or of values for each box.
    pub fn plan(&self, column: &Column, planned: &mut Planned) -> Result<(), String> {
        let table = column.table().expect("it has been checked");
        let (mut shape, bytes) = table.get(self.index);
        let mut bytes = match column.kind {
            Kind::Boxes => {
                let kept: Vec<[f32; 4]> = self.boxes(column)?.into_iter().flatten().collect();
                planned.known(DType::F32, &[kept.len(), 4], cast_slice(&kept).into(), true);
                return Ok(());
            }
            Kind::Keypoints => self.keypoints(column, &shape, bytes)?,
            _ => bytes.into(),
        };
        if column.kind == Kind::PerBox || column.per_box {
            let boxes = self
                .columns
                .iter()
                .find(|column| column.kind == Kind::Boxes)
                .expect("it has been checked");
            let boxes = self.boxes(boxes)?;
            if boxes.len() != shape[0] {
                return Err(format!(
                    "it has {} boxes, but {} of {:?}; give one for each box",
                    boxes.len(),
                    shape[0],
                    column.name
                ));
            }
            let rows = bytes.chunks((bytes.len() / shape[0].max(1)).max(1)).zip(&boxes);
            bytes = rows
                .filter(|(_, moved)| moved.is_some())
                .flat_map(|(row, _)| row)
                .copied()
                .collect();
            shape[0] = boxes.iter().flatten().count();
        }
        planned.known(table.dtype(), &shape, bytes, column.is_list());
        Ok(())
    }

    fn boxes(&self, column: &Column) -> Result<Vec<Option<[f32; 4]>>, String> {
        let format = column.format.unwrap_or_default();
        let moved = |given: [f32; 4]| {
            let corners = format.to_corners(given.map(f64::from));
            if !(corners[0] <= corners[2] && corners[1] <= corners[3]) {
                return Err(format!(
                    "its box {given:?} ends before it starts, read as {format:?}; correct it, or set the format"
                ));
            }
            Ok(move_box(corners, &self.view.ops, self.source)
                .map(|moved| format.of_corners(moved).map(|at| at as f32)))
        };
        let bytes = column.table().expect("it has been checked").get(self.index).1;
        pod_collect_to_vec::<u8, [f32; 4]>(bytes).into_iter().map(moved).collect()
    }

    fn keypoints(&self, column: &Column, shape: &[usize], bytes: &[u8]) -> Result<Vec<u8>, String> {
        let (count, width) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let mut values = pod_collect_to_vec::<u8, f32>(bytes);
        for point in values.chunks_mut(width) {
            let ([x, y], is_inside) =
                move_point([point[0].into(), point[1].into()], &self.view.ops, self.source);
            (point[0], point[1]) = (x as f32, y as f32);
            point[2..].iter_mut().filter(|_| !is_inside).for_each(|visibility| *visibility = 0.0);
        }
        if let Some(order) = column.flip_order.as_ref().filter(|_| !values.is_empty()) {
            if order.len() != count {
                return Err(format!(
                    "it has {count} keypoints, so flip_order must have as many numbers"
                ));
            }
            if mirrors(&self.view.ops) {
                let things = values.chunks(count * width);
                values = things
                    .flat_map(|thing| order.iter().flat_map(|at| &thing[at * width..][..width]))
                    .copied()
                    .collect();
            }
        }
        Ok(cast_slice(&values).into())
    }
}
