//! The categories of a COCO file: their labels, their names, and how their keypoints mirror.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entries::{CategoryEntry, Id, text};

/// A category with a higher id has no name.
const MAX_NAMED_ID: i64 = 1 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Categories {
    /// Each one's position in the file's list, and its name.
    by_id: BTreeMap<Id, (usize, String)>,
    /// The names of the keypoints, of the first category that has any.
    keypoint_names: Vec<String>,
    keypoint_names_differ: bool,
}

impl Categories {
    /// Returns about how much memory the category takes.
    pub fn add(&mut self, entry: &CategoryEntry) -> Result<usize, String> {
        let id = Id::of(&entry.id, "a category's id")?;
        let name = text(&entry.name).unwrap_or_default();
        let bytes = 256 + 3 * (name.len() + id.text_len());
        let position = self.by_id.get(&id).map_or(self.by_id.len(), |known| known.0);
        self.by_id.insert(id, (position, name));
        let points = entry.keypoints.as_array().into_iter().flatten();
        let names: Vec<String> = points.map(|name| text(name).unwrap_or_default()).collect();
        if self.keypoint_names.is_empty() {
            self.keypoint_names = names;
        } else if !names.is_empty() {
            self.keypoint_names_differ |= names != self.keypoint_names;
        }
        Ok(bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.by_id.contains_key(id)
    }

    /// Whether some ids are text, so that positions have to serve as labels.
    pub fn are_numbered_by_position(&self) -> bool {
        // Text sorts after every number.
        self.by_id.last_key_value().is_some_and(|(id, _)| id.number().is_none())
    }

    /// `id` is a number, or is listed.
    pub fn label(&self, id: &Id) -> i64 {
        match id.number() {
            Some(number) if !self.are_numbered_by_position() => number,
            Some(_) | None => self.by_id[id].0 as i64,
        }
    }

    /// The name of each label.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (id, (_, name)) in &self.by_id {
            let label = self.label(id);
            if (0..MAX_NAMED_ID).contains(&label) {
                names.resize(names.len().max(label as usize + 1), String::new());
                names[label as usize].clone_from(name);
            }
        }
        names
    }

    /// Pairs the keypoints whose names differ in "left" and "right".
    pub fn flip_order(&self) -> Option<Vec<usize>> {
        let names: Vec<String> =
            self.keypoint_names.iter().map(|name| name.to_lowercase()).collect();
        let partner = |(at, name): (usize, &String)| {
            let mirrored = match (name.contains("left"), name.contains("right")) {
                (true, false) => name.replace("left", "right"),
                (false, true) => name.replace("right", "left"),
                (true, true) | (false, false) => return at,
            };
            names.iter().position(|other| *other == mirrored).unwrap_or(at)
        };
        let order: Vec<usize> = names.iter().enumerate().map(partner).collect();
        let is_symmetric = order.iter().enumerate().all(|(at, &partner)| order[partner] == at);
        let has_pairs = !order.is_sorted();
        (is_symmetric && has_pairs && !self.keypoint_names_differ).then_some(order)
    }
}
