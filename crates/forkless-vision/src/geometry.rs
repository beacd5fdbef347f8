//! Sizes, rectangles and affine maps, in pixels. The whole crate uses them, and so does video.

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
    /// Rounded up.
    pub(crate) fn divided_by(self, divisor: usize) -> Self {
        Self::new(self.height.div_ceil(divisor), self.width.div_ceil(divisor))
    }

    /// Height first, as in torchvision.
    pub fn new(height: usize, width: usize) -> Self {
        Self { height, width }
    }

    /// With both sides `factor` times as long.
    pub fn times(self, factor: usize) -> Self {
        Self::new(self.height * factor, self.width * factor)
    }

    /// The number of pixels.
    pub fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// The size after, or before, an EXIF orientation is applied.
    pub fn oriented(self, orientation: u8) -> Self {
        if orientation > 4 { self.transposed() } else { self }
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

    /// Whether the centre of a box, given as left, top, right and bottom, is strictly inside it.
    pub(crate) fn has_centre_of(&self, &[left, top, right, bottom]: &[f64; 4]) -> bool {
        let is_within =
            |at: f64, span: &Range<usize>| (span.start as f64) < at && at < span.end as f64;
        is_within((left + right) / 2.0, &self.columns)
            && is_within((top + bottom) / 2.0, &self.rows)
    }

    /// The same part of a picture that is `factor` times as large.
    pub(crate) fn times(&self, factor: usize) -> Self {
        Self::new(self.rows.start * factor, self.columns.start * factor, self.size().times(factor))
    }

    /// Its size.
    pub fn size(&self) -> Size {
        Size::new(self.rows.len(), self.columns.len())
    }
}

/// Takes `(x, y)` to `(ax + by + c, dx + ey + f)`. The centre of the first pixel is at `(0.5, 0.5)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix(pub [f64; 6]);

impl Matrix {
    pub(crate) const IDENTITY: Self = Self::shift(0.0, 0.0);

    pub(crate) const fn shift(x: f64, y: f64) -> Self {
        Self([1.0, 0.0, x, 0.0, 1.0, y])
    }

    #[inline]
    pub(crate) fn apply(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [a, b, c, d, e, f] = self.0;
        [a * x + b * y + c, d * x + e * y + f]
    }

    /// This map, followed by `next`.
    pub(crate) fn then(self, next: Self) -> Self {
        let [a, b, c, d, e, f] = self.0;
        let [p, q, _, r, s, _] = next.0;
        let [x, y] = next.apply([c, f]);
        Self([p * a + q * d, p * b + q * e, x, r * a + s * d, r * b + s * e, y])
    }

    pub(crate) fn inverse(self) -> Self {
        let [a, b, c, d, e, f] = self.0;
        let area = a * e - b * d;
        Self::shift(-c, -f).then(Self([e / area, -b / area, 0.0, -d / area, a / area, 0.0]))
    }
}
