//! Reads COCO's JSON for detection: the images, and the boxes in each. The `forkless` crate makes
//! records of the result.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    io::{BufReader, Read},
    marker::PhantomData,
    path::Path,
};

use forkless_core::{Budget, Error, Reservation, SourceError};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use crate::{
    Index, Kind, NO_LABEL, Packed,
    encoding::{Charset, open_text},
    manifest::{Paths, unreadable},
};

/// The memory of one image, annotation or category while the file is read, look-up tables included.
const ENTRY_BYTES: u64 = 256;
/// A category with a higher id has no name.
const MAX_NAMED_ID: i64 = 1 << 20;
const ENTRIES_PER_RESERVATION: usize = 1 << 10;

/// The images of a file, in the file's order, with the annotations of each. A class's number is its
/// category id.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Coco {
    pub images: Index,
    pub image_ids: Vec<i64>,
    /// Each image's height and width as the file states them, or 0. Its boxes are for that size.
    pub sizes: Vec<[i64; 2]>,
    pub annotations: Vec<Vec<Annotation>>,
    _memory: Vec<Reservation>,
}

/// One box: its left, top, width and height.
#[derive(Clone, Copy, Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Annotation {
    #[serde(deserialize_with = "whole")]
    image_id: i64,
    pub bbox: [f32; 4],
    #[serde(deserialize_with = "whole")]
    pub category_id: i64,
    #[serde(default, deserialize_with = "whole")]
    pub iscrowd: i64,
}

#[derive(Deserialize)]
struct Image {
    #[serde(deserialize_with = "whole")]
    id: i64,
    file_name: String,
    #[serde(default, deserialize_with = "whole_or_zero")]
    height: i64,
    #[serde(default, deserialize_with = "whole_or_zero")]
    width: i64,
}

#[derive(Deserialize)]
struct Category {
    #[serde(deserialize_with = "whole")]
    id: i64,
    #[serde(default)]
    name: String,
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

    /// Reads `path`. Its file names start from `root`.
    pub fn read(path: &Path, root: &Path, budget: &Budget) -> Result<Self, Error> {
        let stream = open_text(path).map_err(|cause| unreadable(path, &cause))?;
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(stream));
        let mut reader = ListsReader { budget, held: Vec::new(), refusal: None };
        let lists = json.deserialize_map(&mut reader).and_then(|lists| json.end().map(|()| lists));
        if let Some(refusal) = reader.refusal {
            return Err(refusal);
        }
        let Lists { images, annotations, categories } = lists.map_err(|cause| {
    let problem = format!(
        "it is not COCO's JSON for detection: {cause}. Each annotation needs a bbox of four \
                 numbers, and the file must be UTF-8, or UTF-16 with a byte order mark"
    );
    SourceError::new(path, Some(cause.line().max(1) as u64), problem)
})?;
        let refuse = |problem: String| Error::from(SourceError::new(path, None, problem));

        let mut position_of_id = HashMap::new();
        let mut names = Packed::new(budget);
        let mut paths = Paths::new(root, Kind::Images, Charset::Utf8);
        for (at, Image { id, file_name, .. }) in images.iter().enumerate() {
            if position_of_id.insert(*id, at).is_some() {
                return Err(refuse(format!(
                    "two images have the id {id}. Number them anew when you join files"
                )));
            }
            if file_name.contains('\0') {
                return Err(refuse(format!("the file_name of image {id} holds NUL. Correct it")));
            }
            let name =
                paths.local(file_name.as_bytes()).map_err(|problem| refuse(problem.into()))?;
            names.push(&name, NO_LABEL);
        }
        let mut by_image = vec![Vec::new(); images.len()];
        let known: HashSet<i64> = categories.iter().map(|category| category.id).collect();
        for annotation in annotations {
            let id = annotation.image_id;
            let Some(at) = position_of_id.get(&id) else {
                return Err(refuse(format!(
                    "an annotation is of image {id}, which is not listed. Add the image, or remove \
                     the annotation"
                )));
            };
            let Annotation { bbox, category_id, .. } = annotation;
            if !known.is_empty() && !known.contains(&category_id) {
                return Err(refuse(format!(
                    "image {id} has a box of category {category_id}, which is not listed. Add the category"
                )));
            }
            if bbox[2] < 0.0 || bbox[3] < 0.0 {
                return Err(refuse(format!(
                    "image {id} has the box {bbox:?}, whose width or height is negative. Correct it"
                )));
            }
            by_image[*at].push(annotation);
        }
        if images.is_empty() {
            return Err(refuse(
                "it lists no \"images\". Give a file of annotations, not one of results".into(),
            ));
        }
        let mut classes = Vec::new();
        for Category { id, name } in
            categories.into_iter().filter(|category| (0..MAX_NAMED_ID).contains(&category.id))
        {
            classes.resize(classes.len().max(id as usize + 1), String::new());
            classes[id as usize] = name;
        }
        Ok(Self {
            images: Index::new(root, names)?.with_classes(classes),
            image_ids: images.iter().map(|image| image.id).collect(),
            sizes: images.iter().map(|image| [image.height, image.width]).collect(),
            annotations: by_image,
            _memory: reader.held,
        })
    }
}

/// Reads a whole number, which tools write as 3, 3.0, "3" or true.
fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let exact = || {
        value
            .as_f64()
            .filter(|real| real.fract() == 0.0 && real.abs() < 1e15)
            .map(|real| real as i64)
    };
    let number = value
        .as_i64()
        .or_else(exact)
        .or_else(|| value.as_str()?.parse().ok())
        .or(value.as_bool().map(i64::from));
    number.ok_or_else(|| {
        de::Error::custom(format!("{:.40} is not a whole number", value.to_string()))
    })
}

fn whole_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    Ok(whole(serde_json::Value::deserialize(deserializer)?).unwrap_or(0))
}

#[derive(Default)]
struct Lists {
    images: Vec<Image>,
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

/// Reads the three lists, and charges them to the budget as they grow. Other keys are skipped.
struct ListsReader<'a> {
    budget: &'a Budget,
    held: Vec<Reservation>,
    /// The budget's error is kept here, since serde passes on only its text.
    refusal: Option<Error>,
}

struct ListReader<'a, 'b, T>(&'a mut ListsReader<'b>, PhantomData<T>);

impl<'de> Visitor<'de> for &mut ListsReader<'_> {
    type Value = Lists;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with \"images\" and \"annotations\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut lists = Self::Value::default();
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "images" => lists
                    .images
                    .extend(map.next_value_seed(ListReader::<Image>(self, PhantomData))?),
                "annotations" => {
                    lists
                        .annotations
                        .extend(map.next_value_seed(ListReader::<Annotation>(self, PhantomData))?)
                }
                "categories" => {
                    lists
                        .categories
                        .extend(map.next_value_seed(ListReader::<Category>(self, PhantomData))?)
                }
                _ => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(lists)
    }
}

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for ListReader<'_, '_, T> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<T>, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: DeserializeOwned> Visitor<'de> for ListReader<'_, '_, T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
        let Self(reader, _) = self;
        let mut list = Vec::new();
        while let Some(entry) = entries.next_element()? {
            if list.len().is_multiple_of(ENTRIES_PER_RESERVATION) {
                let bytes = ENTRIES_PER_RESERVATION as u64 * ENTRY_BYTES;
                match reader.budget.reserve("the index", bytes) {
                    Ok(more) => reader.held.push(more),
                    Err(error) => return Err(de::Error::custom(reader.refusal.insert(error))),
                }
            }
            list.push(entry);
        }
        Ok(list)
    }
}
