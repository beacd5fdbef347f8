//! The draws of a chain that one sample's fields share.

use forkless_core::{BoxError, Rng};
use forkless_vision::{Chain, Geometry, Size};

use crate::job::Render;

/// By clip, then by position, then by view. There is one position unless positions differ.
pub(super) struct Draws(Vec<Vec<Vec<Render>>>);

impl Draws {
    pub fn new(
        chain: &Chain,
        size: Size,
        [clips, positions]: [usize; 2],
        rng: &mut Rng,
    ) -> Result<Self, BoxError> {
        let positions = if chain.varies() { positions } else { 1 };
        let draw_clip = |_| {
            let start = rng.clone();
            let draw = |position| {
                *rng = start.clone();
                Ok(chain.draw(size, position, rng)?.into_iter().map(Render).collect())
            };
            (0..positions).map(draw).collect::<Result<_, BoxError>>()
        };
        (0..clips).map(draw_clip).collect::<Result<_, _>>().map(Self)
    }

    /// How many of a clip's `frames` have a draw of their own.
    pub fn positions(&self, frames: usize) -> usize {
        self.0[0].len().min(frames)
    }

    pub fn views(&self, clip: usize, position: usize) -> &[Render] {
        let positions = &self.0[clip];
        &positions[position.min(positions.len() - 1)]
    }

    /// What each view does to whatever goes with the pictures.
    pub fn geometries(&self) -> Result<Vec<Geometry>, BoxError> {
        let geometry = |(first, second): (&Render, &Render)| {
            let second = (self.0[0].len() > 1).then(|| second.ops()).transpose()?;
            Ok(Geometry { ops: first.ops()?, second })
        };
        self.views(0, 0).iter().zip(self.views(0, 1)).map(geometry).collect()
    }
}
