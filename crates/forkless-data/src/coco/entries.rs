//! The entries of COCO's three lists, in all the ways that tools write them. `lists` parses these.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The id of an image or a category. Tools write the same number as 3, 3.0 or "3".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Id {
    Number(i64),
    Text(String),
}

impl Id {
    /// `what` names the key in an error.
    pub fn of(value: &Value, what: &str) -> Result<Self, String> {
        match (whole(value), value) {
            (Some(number), _) => Ok(Self::Number(number)),
            (None, Value::String(text)) => Ok(Self::Text(text.clone())),
            // Ids made by hashing may be over 2^63.
            (None, Value::Number(number)) if number.is_u64() => Ok(Self::Text(number.to_string())),
            (None, Value::Null) => Err(format!("{what} is missing")),
            (None, _) => Err(format!("{what} {:.40} is not a whole number", value.to_string())),
        }
    }

    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
        }
    }

    pub fn text_len(&self) -> usize {
        match self {
            Self::Number(_) => 0,
            Self::Text(text) => text.len(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an image")]
pub(super) struct ImageEntry {
    pub id: Value,
    file_name: Value,
    coco_url: Value,
    pub height: Value,
    pub width: Value,
}

impl ImageEntry {
    /// LVIS has only an address, which ends in the folder of a split and the file's name.
    pub fn file_name(&self) -> Option<String> {
        text(&self.file_name).or_else(|| {
            let mut parts = self.coco_url.as_str()?.rsplit('/');
            let (name, folder) = (parts.next()?, parts.next()?);
            Some(format!("{folder}/{name}"))
        })
    }
}

/// `Large` is `IgnoredAny` if neither masks nor keypoints are wanted, since they are most of a file.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an annotation")]
pub(super) struct AnnotationEntry<Large: Default> {
    pub image_id: Value,
    pub category_id: Value,
    pub bbox: Value,
    pub iscrowd: Value,
    pub segmentation: Large,
    pub keypoints: Large,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a category")]
pub(super) struct CategoryEntry {
    pub id: Value,
    pub name: Value,
    pub keypoints: Value,
}

pub(super) fn whole(value: &Value) -> Option<i64> {
    let exact = || real(value).filter(|real| real.fract() == 0.0 && real.abs() < 1e15);
    match value {
        Value::String(text) => text.parse().ok(),
        Value::Bool(flag) => Some((*flag).into()),
        _ => value.as_i64().or_else(|| exact().map(|real| real as i64)),
    }
}

/// A finite number, which may be in quotes.
pub(super) fn real(value: &Value) -> Option<f64> {
    let real = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (real as f32).is_finite().then_some(real)
}

/// A name, which may be written as a number.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// `None` for an annotation without a usable box.
pub(super) fn bbox(value: &Value) -> Result<Option<[f32; 4]>, String> {
    let unfit = || format!("the bbox {:.60} is not four numbers", value.to_string());
    let numbers = match value {
        Value::Null => return Ok(None),
        Value::Array(numbers) if numbers.iter().all(Value::is_null) => return Ok(None),
        Value::Array(numbers) => <&[Value; 4]>::try_from(&numbers[..]).map_err(|_| unfit())?,
        _ => return Err(unfit()),
    };
    if numbers.iter().any(Value::is_null) {
        return Ok(None);
    }
    let [Some(x), Some(y), Some(width), Some(height)] = numbers.each_ref().map(real) else {
        return Err(unfit());
    };
    Ok((width >= 0.0 && height >= 0.0).then(|| [x, y, width, height].map(|real| real as f32)))
}

/// A point that is not a number counts as not labelled.
pub(super) fn keypoints(value: &Value) -> Result<Vec<[f32; 3]>, String> {
    const MAX_KEYPOINTS: usize = 1 << 10;
    let point = |values: &[Value; 3]| match values.each_ref().map(real) {
        [Some(x), Some(y), Some(visibility)] => [x, y, visibility].map(|real| real as f32),
        _ => [0.0; 3],
    };
    let is_flat = |values: &Vec<Value>| !values.iter().any(Value::is_array);
    match value.as_array().filter(|values| is_flat(values)).map(|values| values.as_chunks()) {
        Some((points, [])) if points.len() <= MAX_KEYPOINTS => {
            Ok(points.iter().map(point).collect())
        }
        _ if value.is_null() => Ok(Vec::new()),
        _ => Err(format!(
            "keypoints must be one list with an x, a y and a visibility for each of up to {MAX_KEYPOINTS} points"
        )),
    }
}
