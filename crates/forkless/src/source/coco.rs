//! The source `coco`: a file of COCO's annotations for detection.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{Budget, Error, dataset_api::folder_of};
use forkless_data::Annotation;

use super::{DatasetSource, Description, fields, resolve};
use crate::record::{Column, Files, Info, OpenColumn};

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
        let columns = columns(forkless_data::Coco::read(file, root, budget)?);
        fields::open_columns(columns, description, budget)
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

fn columns(coco: forkless_data::Coco) -> Vec<Column> {
    let corners = |annotation: &Annotation| {
        let [x, y, width, height] = annotation.bbox;
        [x, y, x + width, y + height]
    };
    let annotations = &coco.annotations;
    vec![
        Column::images("image", Files::opened(Arc::new(coco.images))),
        Column::boxes("boxes", by_image(annotations, corners)),
        Column::per_box("labels", by_image(annotations, |annotation| annotation.category_id)),
        Column::per_box("iscrowd", by_image(annotations, |annotation| annotation.iscrowd)),
        Column::integers("image_id", &coco.image_ids),
        Column::annotated_sizes("original_size", coco.sizes.into()),
        Column::info("size", Info::Size),
    ]
}

/// For each image, a value of each of its annotations.
fn by_image<T>(
    annotations: &[Vec<Annotation>],
    value: fn(&Annotation) -> T,
) -> impl Iterator<Item = Vec<T>> {
    annotations.iter().map(move |of_image| of_image.iter().map(value).collect())
}
