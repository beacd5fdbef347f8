//! The plain way to run a plan: decode everything, then one whole op at a time, a pixel at a time.
//! Every fast path is tested against it. Warps, filters and colours have one kernel each, which is
//! tested against Pillow; here it is given whole images.

use crate::{
    ImageError, Interpolation, Op, PaddingMode, Plan, Rect, Rescaling, Size, Source,
    kernels::{
        colour,
        erase::{erase, write_element},
        filter::Filtering,
        remap::AxisMap,
        resize::{PRECISION_BITS, Resampling, vertical_first},
        rows::{Rows, RowsMut, buffer_len},
        warp::Warp,
    },
};

struct Picture {
    size: Size,
    channels: usize,
    values: Vec<u8>,
}

impl Picture {
    fn at(&self, y: usize, x: usize, channel: usize) -> u8 {
        assert!(y < self.size.height && x < self.size.width);
        self.values[(y * self.size.width + x) * self.channels + channel]
    }

    fn generate(&self, size: Size, value: impl Fn(usize, usize, usize) -> u8) -> Self {
        let channels = self.channels;
        let width = size.width;
        let value = |i: usize| value(i / channels / width, i / channels % width, i % channels);
        Self { size, channels, values: (0..size.area() * channels).map(value).collect() }
    }

    fn transposed(&self) -> Self {
        self.generate(self.size.transposed(), |y, x, c| self.at(x, y, c))
    }

    fn with_width(&self, resampling: Option<Resampling>) -> Self {
        let Some(resampling) = resampling else {
            return self.generate(self.size, |y, x, c| self.at(y, x, c));
        };
        let mut kernels = Vec::new();
        resampling.for_each_kernel(|start, weights| kernels.push((start, weights.to_vec())));
        self.generate(Size::new(self.size.height, kernels.len()), |y, x, c| {
            let (start, weights) = &kernels[x];
            let terms =
                weights.iter().enumerate().map(|(i, w)| w * i32::from(self.at(y, start + i, c)));
            ((terms.sum::<i32>() + (1 << (PRECISION_BITS - 1))) >> PRECISION_BITS).clamp(0, 255)
                as u8
        })
    }

    fn resized(&self, rescaling: &Rescaling) -> Self {
        let [rows, columns] =
            Resampling::both(rescaling, self.size, Rect::new(0, 0, rescaling.size));
        if vertical_first(self.size, rescaling.size) {
            self.transposed().with_width(rows).transposed().with_width(columns)
        } else {
            self.with_width(columns).transposed().with_width(rows).transposed()
        }
    }

    fn run_kernel(&self, size: Size, kernel: impl FnOnce(Rows<'_>, RowsMut<'_>)) -> Self {
        let channels = self.channels;
        let [mut from, mut to] = [self.size, size].map(|size| vec![0; buffer_len(size, channels)]);
        let rows = RowsMut::new(&mut from, self.size, channels).rows();
        rows.zip(self.values.chunks(self.size.width * channels))
            .for_each(|(to, from)| to.copy_from_slice(from));
        kernel(Rows::new(&from, self.size, channels), RowsMut::new(&mut to, size, channels));
        self.generate(size, |y, x, c| Rows::new(&to, size, channels).row(y)[x * channels + c])
    }

    fn apply(&self, op: &Op) -> Self {
        let Size { height, width } = self.size;
        let size = op.output_size(self.size);
        let whole = Rect::new(0, 0, size);
        match op {
            Op::Affine(affine) => {
                let maps = AxisMap::of_warp(affine, self.size, &whole);
                if let Some(maps) = maps
                    && affine.interpolation == Interpolation::Nearest
                {
                    let [rows, columns] = maps.map(|map| map.origins().collect::<Vec<_>>());
                    let value = |y: usize, x: usize, c| {
                        rows[y].zip(columns[x]).map_or(affine.fill[c], |(y, x)| self.at(y, x, c))
                    };
                    return self.generate(size, value);
                }
                let mut warp = Warp::new(affine, self.size, whole);
                warp.source = Rect::new(0, 0, self.size);
                self.run_kernel(size, |from, to| warp.run(from, to))
            }
            &Op::Colour(change) => {
                self.run_kernel(size, |from, to| colour::change(change, from, &whole, to))
            }
            &Op::Filter(filter) => {
                self.run_kernel(size, |from, to| Filtering::new(filter, size, whole).run(from, to))
            }
            Op::Crop(rect) => self
                .generate(size, |y, x, c| self.at(rect.rows.start + y, rect.columns.start + x, c)),
            &Op::Resize(_, filter) => self.resized(&Rescaling::of_whole(self.size, size, filter)),
            Op::Rescale(rescaling) => self.resized(rescaling),
            Op::FlipHorizontal => self.generate(size, |y, x, c| self.at(y, width - 1 - x, c)),
            Op::FlipVertical => self.generate(size, |y, x, c| self.at(height - 1 - y, x, c)),
            Op::KeepBoxesIn(_) => self.generate(size, |y, x, c| self.at(y, x, c)),
            Op::Transpose => self.transposed(),
            Op::Pad(pad) => self.generate(size, |y, x, c| {
                let y = fold_inside(y as isize - pad.top as isize, height as isize, pad.mode);
                let x = fold_inside(x as isize - pad.left as isize, width as isize, pad.mode);
                y.zip(x).map_or(pad.fill[c], |(y, x)| self.at(y, x, c))
            }),
        }
    }
}

fn fold_inside(mut at: isize, len: isize, mode: PaddingMode) -> Option<usize> {
    while !(0..len).contains(&at) {
        at = match mode {
            PaddingMode::Constant => return None,
            PaddingMode::Reflect if len > 1 => {
                if at < 0 {
                    -at
                } else {
                    2 * (len - 1) - at
                }
            }
            PaddingMode::Symmetric => {
                if at < 0 {
                    -at - 1
                } else {
                    2 * len - 1 - at
                }
            }
            PaddingMode::Edge | PaddingMode::Reflect => at.clamp(0, len - 1),
        };
    }
    Some(at as usize)
}

/// The bytes that [`execute`](crate::execute) must write for `plan`.
pub fn execute(source: Source<'_>, plan: &Plan) -> Result<Vec<u8>, ImageError> {
    let plain_header;
    let source = match source {
        Source::File(header, bytes) => {
            plain_header = header.for_reference();
            Source::File(&plain_header, bytes)
        }
        Source::Pixels(_) | Source::Part(..) => source,
    };
    let whole = Plan::new(plan.source, plan.channels);
    let mut values = vec![0; whole.output_bytes()];
    crate::execute(
        source,
        &whole,
        &mut vec![0; crate::memory(source, &whole).scratch],
        &mut values,
    )?;
    let decoded = Picture { size: plan.source, channels: plan.channels.count(), values };
    let picture = plan.ops.iter().fold(decoded, |picture, op| picture.apply(op));

    let mut bytes = vec![0; plan.output_bytes()];
    let [first, second, third] = plan.shape();
    for i in 0..first * second * third {
        let (y, x, channel) = if plan.output.layout.is_channels_last() {
            (i / third / second, i / third % second, i % third)
        } else {
            (i / third % second, i % third, i / third / second)
        };
        let byte = picture.at(y, x, channel);
        let value =
            plan.output.tones.iter().fold(f32::from(byte), |v, tone| tone.apply(v, channel));
        write_element(value, plan.output.dtype, &mut bytes[i * plan.output.dtype.size()..]);
    }
    erase(plan, &mut bytes);
    Ok(bytes)
}
