//! Sizes and rectangles, in pixels.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

/// The height and width of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Rows.
    pub height: usize,
    /// Columns.
    pub width: usize,
}

impl Size {
    /// Height first, as in torchvision.
    pub fn new(height: usize, width: usize) -> Self {
        Self { height, width }
    }

    /// The number of pixels.
    pub fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    pub(crate) fn transposed(self) -> Self {
        Self::new(self.width, self.height)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{} (height x width)", self.height, self.width)
    }
}

/// A part of an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rect {
    /// Its rows.
    pub rows: Range<usize>,
    /// Its columns.
    pub columns: Range<usize>,
}

impl Rect {
    /// The rectangle of `size` whose first pixel is at `top` and `left`.
    pub fn new(top: usize, left: usize, size: Size) -> Self {
        Self { rows: top..top + size.height, columns: left..left + size.width }
    }

    /// The smallest rectangle that holds both.
    pub fn union(&self, other: &Self) -> Self {
        let span = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        Self { rows: span(&self.rows, &other.rows), columns: span(&self.columns, &other.columns) }
    }

    /// Its size.
    pub fn size(&self) -> Size {
        Size::new(self.rows.len(), self.columns.len())
    }
}
