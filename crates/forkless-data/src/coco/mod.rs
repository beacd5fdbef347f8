//! Indexes COCO's JSON: the images, and the boxes, masks and keypoints in each. The `forkless` crate
//! makes records of the result.
//!
//! The file is read once, as a stream, into an ordinary [`Index`], so a large one is saved and takes
//! almost no memory. Annotations come in any order, so those of one image form a chain of rows:
//!
//! | row | its text | its label |
//! |---|---|---|
//! | an image | an [`ImageRow`] as JSON | none |
//! | a piece of an annotation | part of an [`Annotation`] as JSON | the image's previous piece, if any |
//! | one for each image, after all others | the number of the image's row | the image's last piece, if any |

mod categories;
mod entries;
mod indexing;
mod lists;
mod segmentation;

use std::{
    ffi::OsStr,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use categories::Categories;
use entries::Id;
use forkless_core::{BoxError, Budget, Error};
pub use segmentation::Segmentation;
use serde::{Deserialize, Serialize};

use crate::{
    Index, NO_LABEL,
    encoding::open_text,
    index::{absolute, file_name, fingerprint_of, load},
    manifest::unreadable,
    store::version_of,
};

/// A sample reserves this many times the text of its annotations: for the text, and for its numbers.
const BYTES_PER_TEXT_BYTE: u64 = 12;

/// What is read beside the boxes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct CocoParts {
    pub masks: bool,
    pub keypoints: bool,
}

/// The images of a file, in the file's order, with the annotations of each.
#[derive(Debug)]
pub struct Coco {
    index: Index,
    root: PathBuf,
    overview: Overview,
}

/// What is known of the whole file once it has been read. It is the index's `source_state`.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Overview {
    stamp: u64,
    images: u64,
    has_text_ids: bool,
    /// The most keypoints that an annotation has.
    keypoints: usize,
    categories: Categories,
    /// They are given again whenever the saved index is opened.
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct ImageRow {
    /// As it is spelled on this machine.
    file_name: String,
    id: Id,
    size: [i64; 2],
}

/// One image, with all that the file says about it.
#[derive(Debug)]
pub struct CocoImage {
    id: Id,
    /// Its height and width as the file states them, or 0. Its annotations are for that size.
    pub size: [i64; 2],
    /// In the file's order.
    pub annotations: Vec<Annotation>,
}

/// One thing in an image.
#[derive(Debug, Serialize, Deserialize)]
pub struct Annotation {
    /// Its left, top, width and height.
    #[serde(rename = "b")]
    pub bbox: [f32; 4],
    #[serde(rename = "c")]
    category: Id,
    /// Its category's id, or its category's position if the ids are text.
    #[serde(skip)]
    pub label: i64,
    /// 1 for a group of things.
    #[serde(rename = "i")]
    pub iscrowd: i64,
    /// An x, a y and a visibility for each of [`Coco::keypoints`], if they were asked for.
    #[serde(rename = "k", default, skip_serializing_if = "Vec::is_empty")]
    pub keypoints: Vec<[f32; 3]>,
    /// Its mask, if masks were asked for and it has one.
    #[serde(rename = "s", default, skip_serializing_if = "Option::is_none")]
    pub segmentation: Option<Segmentation>,
}

impl CocoImage {
    /// An image that has only boxes: each one's label, and its left, top, width and height.
    pub(crate) fn of_boxes(boxes: impl Iterator<Item = (i64, [f32; 4])>) -> Self {
        let annotation = |(label, bbox)| Annotation {
            bbox,
            category: Id::Number(label),
            label,
            iscrowd: 0,
            keypoints: Vec::new(),
            segmentation: None,
        };
        Self { id: Id::Number(0), size: [0; 2], annotations: boxes.map(annotation).collect() }
    }

    /// Its id, unless that is text.
    pub fn number(&self) -> Option<i64> {
        self.id.number()
    }

    /// Its id as text.
    pub fn name(&self) -> String {
        self.id.to_string()
    }
}

impl Coco {
    /// Whether the file at `path` is JSON that starts with one of COCO's keys.
    pub fn is_at(path: &Path) -> bool {
        let mut start = Vec::new();
        let stream = open_text(path);
        let _ = stream.and_then(|stream| stream.take(256).read_to_end(&mut start));
        start.retain(|byte| !byte.is_ascii_whitespace());
        let keys = [
            "info\":{",
            "licenses\":[",
            "images\":[",
            "annotations\":[",
            "categories\":[",
            "type\":\"instances",
        ];
        start
            .strip_prefix(b"{\"")
            .is_some_and(|rest| keys.iter().any(|key| rest.starts_with(key.as_bytes())))
    }

    /// Reads `path`, or its saved index. Its file names start from `root`.
    pub fn read(
        path: &Path,
        root: &Path,
        parts: CocoParts,
        budget: &Budget,
    ) -> Result<Self, Error> {
        let version = version_of(path).map_err(|cause| unreadable(path, &cause))?;
        let source = indexing::Source { path: absolute(path), root: root.into(), parts, version };
        let index = load(source, budget)?;
        let overview: Overview =
            postcard::from_bytes(index.source_state()).expect("it has been checked");
        for warning in &overview.warnings {
            tracing::warn!("{:?}: {warning}", crate::without_secrets(path));
        }
        let index = index.with_classes(overview.categories.names());
        Ok(Self { index, root: absolute(root), overview })
    }

    /// The number of images.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> u64 {
        self.overview.images
    }

    /// The name of each label.
    pub fn classes(&self) -> &[String] {
        self.index.classes()
    }

    /// Whether any image's id is not a whole number.
    pub fn has_text_ids(&self) -> bool {
        self.overview.has_text_ids
    }

    /// How many keypoints each annotation has, once those with fewer are filled up with zeros.
    pub fn keypoints(&self) -> usize {
        self.overview.keypoints
    }

    /// Which keypoint takes each one's place in a mirror image, if their names tell.
    pub fn flip_order(&self) -> Option<Vec<usize>> {
        self.overview.categories.flip_order().filter(|order| order.len() == self.keypoints())
    }

    /// An image's file.
    pub fn path(&self, index: u64) -> io::Result<PathBuf> {
        let (image, _) = self.image_row(index)?;
        Ok(crate::join(&self.root, OsStr::from_bytes(image.file_name.as_bytes()).as_ref()))
    }

    /// Reads an image's annotations. It calls `reserve` before it takes memory for them.
    pub fn image(
        &self,
        index: u64,
        reserve: &mut dyn FnMut(u64) -> Result<(), BoxError>,
    ) -> Result<CocoImage, BoxError> {
        let (ImageRow { id, size, .. }, mut next) = self.image_row(index)?;
        // The chain leads backwards, so the text is collected backwards.
        let mut text = Vec::new();
        let mut reserved = 0;
        while let Ok(row) = u64::try_from(next) {
            let (piece, previous) = self.index.row(row)?;
            let needed = BYTES_PER_TEXT_BYTE * (text.len() + piece.len()) as u64;
            if needed > reserved {
                let more = (needed - reserved).max(reserved).max(32 << 10);
                reserve(more)?;
                reserved += more;
            }
            text.extend(piece.iter().rev());
            next = previous;
        }
        text.reverse();
        let mut annotations: Vec<Annotation> =
            serde_json::Deserializer::from_slice(&text).into_iter().collect::<Result<_, _>>()?;
        for annotation in &mut annotations {
            annotation.label = self.overview.categories.label(&annotation.category);
            annotation.keypoints.resize(self.keypoints(), [0.0; 3]);
        }
        Ok(CocoImage { id, size, annotations })
    }

    /// With the row of its last piece of an annotation.
    fn image_row(&self, index: u64) -> io::Result<(ImageRow, i64)> {
        let (number, last_piece) = self.index.row(self.index.len() - self.len() + index)?;
        let (image, _) = self.index.row(serde_json::from_slice(&number)?)?;
        Ok((serde_json::from_slice(&image)?, last_piece))
    }

    /// As [`Index::fingerprint`] of a list of the images.
    pub fn fingerprint(&self) -> u64 {
        let row = |index| Ok((self.image_row(index)?.0.file_name.into_bytes().into(), NO_LABEL));
        fingerprint_of(self.len(), row, file_name)
    }

    /// What the index takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        self.index.charged_bytes()
    }
}
