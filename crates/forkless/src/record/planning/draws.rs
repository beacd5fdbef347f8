//! The random choices of the transforms for one sample. They are made once and shared by all of its
//! fields, which is what keeps an image, its mask and its boxes aligned.

use forkless_core::{BoxError, Rng};
use forkless_vision::{Chain, Geometry, Op, Size, Subject};

use crate::job::Render;

/// Indexed by clip, then by position, then by view.
///
/// A position is a frame of a clip, or one of a record's images. Unless the chain treats positions
/// differently, only the first is drawn.
#[derive(Clone, Default)]
pub(crate) struct Draws(Vec<Vec<Vec<Render>>>);

impl Draws {
    pub fn new(
        chain: &Chain,
        subject: Subject<'_>,
        clips: usize,
        positions: usize,
        rng: &mut Rng,
    ) -> Result<Self, BoxError> {
        let positions = if chain.varies() { positions } else { 1 };
        let mut by_clip = Vec::with_capacity(clips);
        for _ in 0..clips {
            // Every position starts from the same random state, and so shares the clip's choices.
            let start = rng.clone();
            let mut by_position = Vec::with_capacity(positions);
            for position in 0..positions {
                *rng = start.clone();
                by_position
                    .push(chain.draw(subject, position, rng)?.into_iter().map(Render).collect());
            }
            by_clip.push(by_position);
        }
        Ok(Self(by_clip))
    }

    /// Adds ops to the end of every view.
    pub fn append(&mut self, ops: &[Op]) {
        self.0.iter_mut().flatten().flatten().for_each(|view| view.append(ops));
    }

    /// The same choices, for a picture of `size` that is `factor` times as large.
    pub fn enlarged(&self, factor: usize, size: Size) -> Self {
        let mut enlarged = self.clone();
        enlarged.0.iter_mut().flatten().flatten().for_each(|view| view.enlarge(factor, size));
        enlarged
    }

    /// How many of a clip's `frames` have a draw of their own.
    pub fn positions(&self, frames: usize) -> usize {
        self.0[0].len().min(frames)
    }

    pub fn views(&self, clip: usize, position: usize) -> &[Render] {
        let positions = &self.0[clip];
        &positions[position.min(positions.len() - 1)]
    }

    /// How each view moves the pixels of the first two positions, for masks, flow and boxes to follow.
    pub fn geometries(&self) -> Result<Vec<Geometry>, BoxError> {
        let positions_differ = self.0[0].len() > 1;
        let geometry = |(first, second): (&Render, &Render)| {
            let second = if positions_differ { Some(second.ops()?) } else { None };
            Ok(Geometry { ops: first.ops()?, second })
        };
        self.views(0, 0).iter().zip(self.views(0, 1)).map(geometry).collect()
    }
}
