//! Makes JPEGs of every kind, and runs plans in dirty scratch.
#![allow(dead_code, unsafe_code)]

use std::io::Cursor;

use forkless_core::Rng;
use forkless_vision::*;
use turbojpeg_sys::*;

pub fn noise(len: usize, rng: &mut Rng) -> Vec<u8> {
    (0..len).map(|_| rng.next_u64() as u8).collect()
}

pub fn find(file: &[u8], marker: &[u8]) -> usize {
    memchr::memmem::find(file, marker).unwrap()
}

pub fn header(file: &[u8]) -> Result<Header, ImageError> {
    probe(&mut Cursor::new(file), file.len() as u64, true, MAX_PIXELS)
}

pub fn run(source: Source<'_>, plan: &Plan) -> Result<Vec<u8>, ImageError> {
    let (mut scratch, mut output) =
        (vec![0xa5; memory(source, plan).scratch], vec![0x5a; plan.output_bytes()]);
    execute(source, plan, &mut scratch, &mut output).map(|_| output)
}

/// The RGB pixels of a file, or of its top left corner.
pub fn decode(file: &[u8], corner: Option<usize>) -> Result<Vec<u8>, ImageError> {
    let header = header(file)?;
    let mut plan = Plan::new(header.size, Channels::Rgb);
    plan.ops.extend(corner.map(|side| Op::Crop(Rect::new(0, 0, Size::new(side, side)))));
    run(Source::File(&header, file), &plan)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Coding {
    #[default]
    Baseline,
    Restarts,
    Progressive,
    Arithmetic,
    Lossless,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Jpeg {
    /// TurboJPEG's number: 4:4:4, 4:2:2, 4:2:0, grey, 4:4:0, 4:1:1, 4:4:1.
    pub subsampling: i32,
    pub coding: Coding,
    pub cmyk: bool,
}

impl Jpeg {
    /// A picture of noise.
    pub fn encode(&self, size: Size, rng: &mut Rng) -> Vec<u8> {
        let (format, channels) = match self.subsampling {
            3 => (TJPF_TJPF_GRAY, 1),
            0..=2 if self.cmyk => (TJPF_TJPF_CMYK, 4),
            _ => (TJPF_TJPF_RGB, 3),
        };
        let pixels = noise(size.area() * channels, rng);
        let coding = match self.coding {
            Coding::Baseline => TJPARAM_TJPARAM_OPTIMIZE,
            Coding::Restarts => TJPARAM_TJPARAM_RESTARTROWS,
            Coding::Progressive => TJPARAM_TJPARAM_PROGRESSIVE,
            Coding::Arithmetic => TJPARAM_TJPARAM_ARITHMETIC,
            Coding::Lossless => TJPARAM_TJPARAM_LOSSLESS,
        };
        // SAFETY: the pixels match the size and format, and TurboJPEG allocates the output.
        unsafe {
            let handle = tj3Init(TJINIT_TJINIT_COMPRESS as _);
            for (parameter, value) in [
                (TJPARAM_TJPARAM_QUALITY, 85),
                (TJPARAM_TJPARAM_SUBSAMP, self.subsampling),
                (coding, 1),
            ] {
                assert_eq!(tj3Set(handle, parameter as _, value), 0);
            }
            let (mut start, mut len) = (std::ptr::null_mut(), 0);
            assert_eq!(
                tj3Compress8(
                    handle,
                    pixels.as_ptr(),
                    size.width as _,
                    0,
                    size.height as _,
                    format,
                    &mut start,
                    &mut len
                ),
                0
            );
            let file = std::slice::from_raw_parts(start, len as _).to_vec();
            tj3Free(start.cast());
            tj3Destroy(handle);
            file
        }
    }
}
