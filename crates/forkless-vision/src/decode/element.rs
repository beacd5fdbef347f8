//! The types in which files store numbers, and how to read them. `raster` and `npy` use it.

use forkless_core::DType;
use half::f16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Bool,
    Unsigned,
    Signed,
    Float,
}

impl Number {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "boolean",
            Self::Unsigned => "unsigned",
            Self::Signed => "signed",
            Self::Float => "floating-point",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Element {
    pub number: Number,
    /// 1, 2 or 4 only for unsigned numbers, the first in a byte's highest bits.
    pub bits: usize,
    pub is_big_endian: bool,
}

/// Runs `$body` with `$read` as the function from an element's bytes to its value.
macro_rules! with_reader {
    ($element:expr, $read:ident => $body:expr) => {
        match ($element.number, $element.bits) {
            (Number::Float, 16) => with_reader!($element, u16, |bits| f16::from_bits(bits).to_f32(), $read => $body),
            (Number::Float, 32) => with_reader!($element, f32, |value| value, $read => $body),
            (Number::Float, _) => with_reader!($element, f64, |value| value, $read => $body),
            (Number::Signed, 8) => with_reader!($element, i8, |value| value, $read => $body),
            (Number::Signed, 16) => with_reader!($element, i16, |value| value, $read => $body),
            (Number::Signed, 32) => with_reader!($element, i32, |value| value, $read => $body),
            (Number::Unsigned, 16) => with_reader!($element, u16, |value| value, $read => $body),
            (Number::Unsigned, 32) => with_reader!($element, u32, |value| value, $read => $body),
            (Number::Unsigned, 64) => with_reader!($element, u64, |value| value, $read => $body),
            (Number::Signed, 64) => with_reader!($element, i64, |value| value, $read => $body),
            (Number::Bool | Number::Unsigned | Number::Signed, _) => with_reader!($element, u8, |value| value, $read => $body),
        }
    };
    ($element:expr, $type:ty, $then:expr, $read:ident => $body:expr) => {{
        let (is_big_endian, then) = ($element.is_big_endian, $then);
        let $read = |bytes: &[u8]| {
            let bytes = *bytes.first_chunk().expect("the length has been checked");
            then(if is_big_endian { <$type>::from_be_bytes(bytes) } else { <$type>::from_le_bytes(bytes) })
        };
        $body
    }};
}

impl Element {
    pub fn native(number: Number, bits: usize) -> Self {
        Self { number, bits, is_big_endian: cfg!(target_endian = "big") }
    }

    /// Reads the elements that start every `step` bytes, or packed ones in turn.
    #[allow(clippy::unnecessary_cast)]
    pub fn read_floats(self, bytes: &[u8], step: usize, values: &mut [f32]) {
        if self.bits < 8 {
            let bits = self.bits;
            let value =
                |at: usize| bytes[at * bits / 8] >> (8 - bits - at * bits % 8) & ((1 << bits) - 1);
            return values.iter_mut().enumerate().for_each(|(at, to)| *to = value(at).into());
        }
        with_reader!(self, read => match step == self.bits / 8 {
            true if step == 1 => values.iter_mut().zip(bytes).for_each(|(to, from)| *to = read(&[*from; 8]) as f32),
            // Flow has pairs of floats. A constant step lets the loop vectorise, but the last pair
            // may be cut short.
            false if step == 8 => {
                let (pairs, rest) = bytes.as_chunks::<8>();
                values.iter_mut().zip(pairs).for_each(|(to, from)| *to = read(from) as f32);
                values.iter_mut().skip(pairs.len()).take(1).for_each(|to| *to = read(rest) as f32);
            }
            _ => values.iter_mut().enumerate().for_each(|(at, to)| *to = read(&bytes[at * step..]) as f32),
        });
    }

    /// The type of a field of these. Whole numbers other than bytes become int64.
    pub fn dtype(self) -> DType {
        match (self.number, self.bits) {
            (Number::Bool, _) => DType::Bool,
            (Number::Unsigned, 8) => DType::U8,
            (Number::Float, 16) => DType::F16,
            (Number::Float, 32) => DType::F32,
            (Number::Float, _) => DType::F64,
            (Number::Unsigned | Number::Signed, _) => DType::I64,
        }
    }

    /// Writes the elements that start at `offsets` as [`Self::dtype`].
    #[allow(clippy::unnecessary_cast)]
    pub fn copy(self, bytes: &[u8], offsets: impl Iterator<Item = usize>, output: &mut [u8]) {
        let dtype = self.dtype();
        let is_foreign = self.is_big_endian != cfg!(target_endian = "big");
        let elements = output.chunks_exact_mut(dtype.size()).zip(offsets);
        if dtype == DType::I64 {
            return with_reader!(self, read => elements.for_each(|(to, at)| {
                to.copy_from_slice(&(read(&bytes[at..]) as i64).to_ne_bytes());
            }));
        }
        for (to, at) in elements {
            to.copy_from_slice(&bytes[at..][..to.len()]);
            if is_foreign {
                to.reverse();
            }
        }
    }
}
