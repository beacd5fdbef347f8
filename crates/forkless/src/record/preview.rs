//! What `forkless preview` needs to know of a record in order to draw it.

use forkless_core::Rng;
use forkless_vision::{Chain, Size};

/// How `preview` draws a group of fields. Each kind of field chooses one of these.
#[derive(Clone, Copy, Debug, Default)]
pub enum DrawAs {
    /// As an image, or as the frames of a clip.
    Picture,
    /// As a colour for each class, over the first picture.
    Mask,
    /// As a colour for each thing, over the first picture.
    InstanceMasks,
    /// As a colour for each distance, over the first picture.
    Depth,
    /// As a colour for each direction, and as the second picture pulled back onto the first.
    Flow {
        /// What the vectors have been multiplied by.
        scale: f32,
    },
    /// Not by itself: it says where the flow before it has a vector.
    Validity,
    /// As outlines on the pictures.
    Boxes {
        /// Turns a box's four numbers into its left, top, right and bottom.
        to_corners: fn([f64; 4]) -> [f64; 4],
    },
    /// As small squares on the pictures.
    Keypoints,
    /// Not at all.
    #[default]
    Nothing,
}

/// The values that each channel's black and white have after `chain`, which may normalise them.
pub(super) fn black_and_white(chain: &Chain) -> [[f32; 2]; 3] {
    // Any size that the crops fit in will do.
    let views = chain.draw(Size::new(1 << 13, 1 << 13), 0, &mut Rng::new(0)).unwrap_or_default();
    let last_segment = views.first().and_then(|view| view.last());
    let tones = last_segment.map(|last| &last.plan.output.tones[..]).unwrap_or_default();
    let after_tones =
        |value, channel| tones.iter().fold(value, |value, tone| tone.apply(value, channel));
    [0, 1, 2].map(|channel| [after_tones(0.0, channel), after_tones(255.0, channel)])
}
