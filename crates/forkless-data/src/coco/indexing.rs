//! Turns the entries of a COCO file into the rows of its index, and checks that they fit together.

use std::{
    collections::{BTreeSet, HashMap},
    io::BufReader,
    path::{Path, PathBuf},
};

use forkless_core::{Error, Reservation, SourceError};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Annotation, CocoParts, ImageRow, Overview, Segmentation,
    entries::{self, AnnotationEntry, CategoryEntry, Id, ImageEntry, whole},
    lists,
};
use crate::{
    Kind, NO_LABEL, as_utf8,
    encoding::Charset,
    index::{IndexBuilder, IndexSource, LARGE_BYTES},
    json::WithoutNans,
    manifest::{Paths, unreadable},
    store::{Version, open_stream, version_of},
};

/// A saved index is read in blocks of rows, so no row may be long.
const PIECE_BYTES: usize = 2 << 10;
const MAX_IMAGE_ROW_BYTES: usize = 16 << 10;
/// An entry in the table of images while that grows, and in the list that is made of it at the end.
const IMAGE_BYTES: usize = 256;
const RESERVED_AT_ONCE: u64 = 256 << 10;

pub(super) struct Source {
    pub path: PathBuf,
    pub root: PathBuf,
    pub parts: CocoParts,
    pub version: Version,
}

impl IndexSource for Source {
    fn path(&self) -> &Path {
        &self.path
    }

    fn root(&self) -> &Path {
        &self.root
    }

    fn identity(&self) -> String {
        let CocoParts { masks, keypoints } = self.parts;
        format!("coco {masks} {keypoints}")
    }

    fn is_unchanged(&self, source_state: &[u8]) -> bool {
        postcard::from_bytes::<Overview>(source_state)
            .is_ok_and(|overview| overview.stamp == self.version.stamp)
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        let path = self.path.as_path();
        // The version is taken again, so that the repair of a saved index notices a changed file.
        let version = version_of(path).map_err(|cause| unreadable(path, &cause))?;
        if version.len > LARGE_BYTES / 2 {
            index.save();
        }
        let text = open_stream(path, version).and_then(as_utf8);
        let text = BufReader::new(text.map_err(|cause| unreadable(path, &cause))?);
        let mut indexer = Indexer::new(self, index);
        let result = lists::read(BufReader::new(WithoutNans::new(text)), &mut indexer);
        if let Some(refusal) = indexer.refusal {
            return Err(refusal);
        }
        if indexer.index.is_done() {
            return Ok(Vec::new());
        }
        result.map_err(|cause| {
            let remedy = if cause.is_data() {
                "Correct that entry"
            } else {
                "The file must be whole, and in UTF-8, or in UTF-16 with a byte order mark"
            };
            let problem = format!("it cannot be read as COCO's JSON: {cause}. {remedy}");
            SourceError::new(path, Some(cause.line().max(1) as u64), problem)
        })?;
        let overview = indexer.finish().map_err(|problem| SourceError::new(path, None, problem))?;
        let overview = Overview { stamp: version.stamp, ..overview };
        Ok(postcard::to_allocvec(&overview).expect("it is plain data"))
    }
}

/// What has been seen of one image's id, in either list.
struct Seen {
    /// The image's row, and a hash of its file's name.
    listed: Option<(u64, u64)>,
    last_piece: i64,
}

impl Default for Seen {
    fn default() -> Self {
        Self { listed: None, last_piece: NO_LABEL }
    }
}

pub(super) struct Indexer<'a, 'b> {
    index: &'a mut IndexBuilder<'b>,
    parts: CocoParts,
    paths: Paths<'a>,
    images: HashMap<Id, Seen>,
    used_categories: BTreeSet<Id>,
    overview: Overview,
    boxes: u64,
    without_box: u64,
    repeated_images: u64,
    largest_coordinate: f32,
    has_masks: bool,
    memory: Vec<Reservation>,
    used_bytes: u64,
    /// The budget's error is kept here, since serde passes on only its text.
    refusal: Option<Error>,
}

impl<'a, 'b> Indexer<'a, 'b> {
    fn new(source: &'a Source, index: &'a mut IndexBuilder<'b>) -> Self {
        Self {
            index,
            parts: source.parts,
            paths: Paths::new(&source.root, Kind::Images, Charset::Utf8),
            images: HashMap::new(),
            used_categories: BTreeSet::new(),
            overview: Overview::default(),
            boxes: 0,
            without_box: 0,
            repeated_images: 0,
            largest_coordinate: 0.0,
            has_masks: false,
            memory: Vec::new(),
            used_bytes: 0,
            refusal: None,
        }
    }

    pub fn reads_more_than_boxes(&self) -> bool {
        self.parts != CocoParts::default()
    }

    pub fn add_category(&mut self, entry: &CategoryEntry) -> Result<(), String> {
        let bytes = self.overview.categories.add(entry)?;
        self.reserve(bytes)
    }

    pub fn add_image(&mut self, entry: &ImageEntry) -> Result<(), String> {
        let id = Id::of(&entry.id, "an image's id")?;
        let name = entry.file_name().filter(|name| !name.contains('\0'));
        let name = name.ok_or_else(|| format!("image {id} has no usable file_name"))?;
        let file_name = String::from_utf8_lossy(&self.paths.local(name.as_bytes())?).into_owned();
        let listing = (self.index.len(), xxh3_64(file_name.as_bytes()));
        match *self.seen(&id)?.listed.get_or_insert(listing) {
            first if first == listing => {}
            (_, name_hash) if name_hash == listing.1 => {
                self.repeated_images += 1;
                return Ok(());
            }
            _ => return Err(format!("two images have the id {id}, as when files are joined")),
        }
        self.overview.has_text_ids |= id.number().is_none();
        let size = [&entry.height, &entry.width].map(|side| whole(side).unwrap_or(0));
        let row = serde_json::to_vec(&ImageRow { file_name, id, size }).expect("it is plain data");
        if row.len() > MAX_IMAGE_ROW_BYTES {
            return Err("an image's file_name and id are over 16 KiB long".into());
        }
        self.push(&row, NO_LABEL)
    }

    pub fn add_annotation(&mut self, entry: &AnnotationEntry<Value>) -> Result<(), String> {
        let Some(bbox) = entries::bbox(&entry.bbox)? else {
            self.without_box += 1;
            return Ok(());
        };
        let image = Id::of(&entry.image_id, "an annotation's image_id")?;
        let mut annotation = Annotation {
            bbox,
            category: Id::of(&entry.category_id, "an annotation's category_id")?,
            label: 0,
            iscrowd: whole(&entry.iscrowd).unwrap_or(0),
            keypoints: Vec::new(),
            segmentation: None,
        };
        if self.parts.keypoints {
            annotation.keypoints = entries::keypoints(&entry.keypoints)?;
        }
        if self.parts.masks {
            annotation.segmentation = Segmentation::of(&entry.segmentation)?;
        }
        self.note(&annotation)?;

        let text = serde_json::to_vec(&annotation).expect("it is plain data");
        let mut previous = self.seen(&image)?.last_piece;
        for piece in text.chunks(PIECE_BYTES) {
            self.push(piece, previous)?;
            previous = self.index.len() as i64 - 1;
        }
        self.seen(&image)?.last_piece = previous;
        Ok(())
    }

    /// Keeps what `finish` checks.
    fn note(&mut self, annotation: &Annotation) -> Result<(), String> {
        let [x, y, width, height] = annotation.bbox;
        self.boxes += 1;
        self.largest_coordinate = self.largest_coordinate.max(x + width).max(y + height);
        self.has_masks |= annotation.segmentation.is_some();
        self.overview.keypoints = self.overview.keypoints.max(annotation.keypoints.len());
        if !self.used_categories.contains(&annotation.category) {
            self.reserve(64 + annotation.category.text_len())?;
            self.used_categories.insert(annotation.category.clone());
        }
        Ok(())
    }

    fn seen(&mut self, image: &Id) -> Result<&mut Seen, String> {
        if !self.images.contains_key(image) {
            self.reserve(IMAGE_BYTES + image.text_len())?;
        }
        Ok(self.images.entry(image.clone()).or_default())
    }

    fn push(&mut self, row: &[u8], label: i64) -> Result<(), String> {
        self.index.push(row, label);
        if self.index.is_done() { Err("no more rows are wanted".into()) } else { Ok(()) }
    }

    fn reserve(&mut self, bytes: usize) -> Result<(), String> {
        self.used_bytes += bytes as u64;
        while self.used_bytes > self.memory.len() as u64 * RESERVED_AT_ONCE {
            match self.index.budget.reserve("the index", RESERVED_AT_ONCE) {
                Ok(more) => self.memory.push(more),
                Err(error) => return Err(self.refusal.insert(error).to_string()),
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Overview, String> {
        let listed = |seen: &Seen| Some((seen.listed?.0, seen.last_piece));
        let mut rows: Vec<(u64, i64)> = self.images.values().filter_map(listed).collect();
        rows.sort_unstable();
        if rows.is_empty() {
            return Err(
                "it lists no \"images\". Give a file of annotations, not one of results".into()
            );
        }
        self.check()?;
        self.overview.images = rows.len() as u64;
        self.overview.warnings = self.warnings();
        for (row, last_piece) in rows {
            self.index.push(row.to_string().as_bytes(), last_piece);
        }
        Ok(self.overview)
    }

    fn unlisted_categories(&self) -> impl DoubleEndedIterator<Item = &Id> {
        self.used_categories.iter().filter(|id| !self.overview.categories.contains(id))
    }

    fn check(&self) -> Result<(), String> {
        if let Some(id) = self.unlisted_categories().next_back()
            && (id.number().is_none() || self.overview.categories.are_numbered_by_position())
        {
            return Err(format!(
                "it has a box of category {id}, which is not listed. Add the category"
            ));
        }
        let has_boxes = self.boxes > 0;
        let matches_an_image = |seen: &Seen| seen.listed.is_some() && seen.last_piece != NO_LABEL;
        let problem = if !has_boxes && self.without_box > 0 {
            "none of its annotations has a bbox. Give a file of instances or of keypoints"
        } else if has_boxes && !self.images.values().any(matches_an_image) {
            "none of its annotations is of an image that it lists. Check the ids"
        } else if self.largest_coordinate > 0.0 && self.largest_coordinate <= 1.0 {
            "no number of a box is above 1, but boxes are in pixels. Multiply them by the image's width and height"
        } else if has_boxes && self.parts.masks && !self.has_masks {
            "none of its annotations has a segmentation. Turn masks off"
        } else if has_boxes && self.parts.keypoints && self.overview.keypoints == 0 {
            "none of its annotations has keypoints. Turn keypoints off, or give the file that has them"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }

    /// About what pycocotools accepts too, but which is often a mistake.
    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.without_box > 0 {
            warnings.push(format!(
                "{} annotations are left out, as their bbox is missing, empty, not a number or of negative size",
                self.without_box
            ));
        }
        let unlisted = self.images.iter().filter(|(_, seen)| seen.listed.is_none());
        if let Some(id) = unlisted.clone().map(|(id, _)| id).min() {
            warnings.push(format!(
                "the annotations of {} images are left out, such as image {id}, which is not listed",
                unlisted.count()
            ));
        }
        if let Some(id) = self.unlisted_categories().next()
            && !self.overview.categories.is_empty()
        {
            warnings.push(format!("it has a box of category {id}, which is not listed"));
        }
        if self.repeated_images > 0 {
            warnings
                .push(format!("{} images are listed again, and count once", self.repeated_images));
        }
        warnings
    }
}
