//! The columns of a file of COCO's annotations.

use std::{path::Path, sync::Arc};

use forkless_core::{Budget, Error};
use forkless_data::{Annotation, Coco};

use super::column::{Column, Files, Info};

pub(crate) fn columns(file: &Path, root: &Path, budget: &Budget) -> Result<Vec<Column>, Error> {
    let coco = Coco::read(file, root, budget)?;
    let corners =
        |&Annotation { bbox: [x, y, width, height], .. }: &_| [x, y, x + width, y + height];
    let per_box = |name, value: fn(&Annotation) -> i64| {
        Column::per_box(
            name,
            coco.annotations.iter().map(|image| image.iter().map(value).collect::<Vec<_>>()),
        )
    };
    let values = [
        Column::boxes(
            "boxes",
            coco.annotations.iter().map(|image| image.iter().map(corners).collect::<Vec<_>>()),
        ),
        per_box("labels", |annotation| annotation.category_id),
        per_box("iscrowd", |annotation| annotation.iscrowd),
        Column::integers("image_id", &coco.image_ids),
        Column {
            annotated_sizes: Some(coco.sizes.into()),
            ..Column::info("original_size", Info::OriginalSize)
        },
        Column::info("size", Info::Size),
    ];
    Ok([Column::images("image", Files::default()).with_index(Arc::new(coco.images))]
        .into_iter()
        .chain(values)
        .collect())
}
