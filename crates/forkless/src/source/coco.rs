//! The source `coco`: a file of COCO's annotations, with boxes, masks and keypoints.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytemuck::cast_slice;
use forkless_core::{BoxError, Budget, DType, Error, Sample, dataset_api::folder_of};
use forkless_data::{CocoImage, CocoParts, NO_LABEL, Place};

use super::{DatasetSource, Description, fields, resolve};
use crate::record::{Column, File, FileList, Files, Info, KindName, OpenColumn, Values, of_each};

const DEFAULT_CONFIG: &str = r#"
loader = { batch_size = 8, shuffle = true, unequal = "pad" }
[dataset]
coco = ""
transforms = [{ type = "Resize", size = 800, max_size = 1333 }, { type = "RandomHorizontalFlip" }, { type = "ToTensor" }]
"#;

pub(super) struct Coco;

impl DatasetSource for Coco {
    fn is_chosen(&self, description: &Description) -> bool {
        description.coco.is_some()
    }

    fn check(&self, description: &Description) -> Result<(), Error> {
        fields::check_no_labelled_keys(description)?;
        if description.fields.is_some() {
            return Err(Error::InvalidArgument("give either coco or fields".into()));
        }
        Ok(())
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        let file = description.coco.as_ref().expect("it has been chosen");
        let root = description.root.as_deref().unwrap_or(folder_of(file));
        let parts = CocoParts { masks: description.masks, keypoints: description.keypoints };
        let coco = forkless_data::Coco::read(file, root, parts, budget)?;
        fields::open_columns(columns(coco, description)?, description, budget)
    }

    fn resolve_paths(&self, description: &mut Description, folder: &Path) {
        resolve(&mut description.coco, folder);
    }

    /// A folder is where the images are, and a file has the annotations.
    fn set_data(&self, description: &mut Description, data: PathBuf) {
        if data.is_dir() {
            description.root = Some(data);
        } else {
            description.coco = Some(data);
        }
    }

    fn list_file<'a>(&self, description: &'a Description) -> Option<&'a Path> {
        description.coco.as_deref()
    }

    fn default_config(&self, path: &Path) -> Option<String> {
        forkless_data::Coco::is_at(path).then(|| DEFAULT_CONFIG.into())
    }
}

/// Refuses COCO's keys where nothing would read them.
pub(super) fn check_keys(description: &Description) -> Result<(), Error> {
    let problem = if description.coco.is_none() && (description.masks || description.keypoints) {
        "masks and keypoints are for coco. Leave them out, or give fields"
    } else if description.flip_order.is_some() && !description.keypoints {
        "flip_order is for COCO's keypoints. Turn keypoints on, or leave it out"
    } else {
        return Ok(());
    };
    Err(Error::InvalidArgument(problem.into()))
}

fn columns(coco: forkless_data::Coco, description: &Description) -> Result<Vec<Column>, Error> {
    let list = |name, kind, dtype, row_shape: &[usize], bytes| {
        let values = Values::of_annotations(dtype, row_shape, true, bytes);
        Column::new(name, kind, Files::of_values(values))
    };
    let image_id = if coco.has_text_ids() {
        list("image_id", KindName::Text, DType::U8, &[], |image| image.name().into())
    } else {
        let bytes = |image: &CocoImage| image.number().unwrap_or_default().to_ne_bytes().into();
        let values = Values::of_annotations(DType::I64, &[], false, bytes);
        Column::new("image_id", KindName::Numbers, Files::of_values(values))
    };
    let mut columns = vec![
        Column::new("boxes", KindName::Boxes, Files::of_values(Values::boxes_of_annotations())),
        Column::new("labels", KindName::PerBox, Files::of_values(Values::labels_of_annotations())),
        list("iscrowd", KindName::PerBox, DType::I64, &[], |image| of_each(image, |a| a.iscrowd)),
        image_id,
        Column::info("original_size", Info::OriginalSize),
        Column::info("size", Info::Size),
    ];
    if description.masks {
        columns.push(Column::instance_masks("masks"));
    }
    if description.keypoints {
        let count = coco.keypoints();
        let points = |image: &CocoImage| {
            image.annotations.iter().flat_map(|a| cast_slice(&a.keypoints)).copied().collect()
        };
        let column = list("keypoints", KindName::Keypoints, DType::F32, &[count, 3], points);
        columns.push(match description.flip_order.clone().or_else(|| coco.flip_order()) {
            Some(order) if order.len() != count && count > 0 => {
                return Err(Error::InvalidArgument(format!(
                    "flip_order has {} numbers, but must have one for each of the {count} keypoints",
                    order.len()
                )));
            }
            Some(order) => column.for_each_box().flip_order(order),
            None => column.for_each_box(),
        });
    }
    columns.insert(0, Column::images("image", Files::opened(Arc::new(coco))));
    Ok(columns)
}

impl FileList for forkless_data::Coco {
    fn len(&self) -> u64 {
        self.len()
    }

    fn file(&self, index: u64) -> io::Result<File> {
        Ok(File::whole(Place::new(self.path(index)?), NO_LABEL))
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint()
    }

    fn size_bytes(&self) -> u64 {
        self.charged_bytes()
    }

    fn classes(&self) -> &[String] {
        self.classes()
    }

    fn annotations(
        &self,
        index: u64,
        sample: &mut Sample<'_>,
    ) -> Result<Option<CocoImage>, BoxError> {
        self.image(index, &mut |bytes| sample.reserve(bytes)).map(Some)
    }
}
