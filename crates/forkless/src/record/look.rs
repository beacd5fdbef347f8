//! What a preview needs to know of records in order to draw them.

use forkless_core::Rng;
use forkless_vision::Size;

use super::{
    Recordset,
    column::{BoxFormat, Kind},
};

/// What a group of fields is, to the eye.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Look {
    Picture,
    Mask,
    Depth,
    Flow,
    /// Where the flow before it has a vector.
    Validity,
    Boxes(BoxFormat),
    Keypoints,
    Other,
}

impl Recordset {
    /// That of each of `groups`.
    pub fn looks(&self) -> Vec<Look> {
        let look = |name: &String| match self.columns.iter().find(|column| column.name == *name) {
            None => Look::Validity,
            Some(column) => match column.kind {
                Kind::Images | Kind::Videos => Look::Picture,
                Kind::Masks => Look::Mask,
                Kind::Depths => Look::Depth,
                Kind::Flows => Look::Flow,
                Kind::Boxes => Look::Boxes(column.format.unwrap_or_default()),
                Kind::Keypoints => Look::Keypoints,
                _ => Look::Other,
            },
        };
        self.groups.iter().map(|group| look(&group.name)).collect()
    }

    /// What each channel's black and white have become in a batch.
    pub fn black_and_white(&self) -> [[f32; 2]; 3] {
        // Any size that the crops fit in will do.
        let views = self
            .planner
            .chain
            .draw(Size::new(1 << 13, 1 << 13), 0, &mut Rng::new(0))
            .unwrap_or_default();
        let tones = views
            .first()
            .and_then(|view| view.last())
            .map(|last| &last.plan.output.tones[..])
            .unwrap_or_default();
        [0, 1, 2].map(|channel| {
            [0.0, 255.0]
                .map(|value| tones.iter().fold(value, |value, tone| tone.apply(value, channel)))
        })
    }

    /// What the flow of the group `name` has been multiplied by.
    pub fn scale_of(&self, name: &str) -> f32 {
        self.columns
            .iter()
            .find(|column| column.name == name)
            .and_then(|column| column.scale)
            .unwrap_or(1.0)
    }
}
