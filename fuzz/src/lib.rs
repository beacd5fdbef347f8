//! What the fuzz targets share. Each must end in a value or an error, whatever its input.

use std::{
    fs::File,
    io::{Cursor, Write},
    os::fd::AsRawFd,
    path::PathBuf,
};

use forkless_vision::{
    Channels, Dense, Geometry, Header, ImageError, Op, Plan, Raster, Rect, Source,
};
use rustix::fs::{MemfdFlags, memfd_create};

/// A loader's budget refuses more. These keep each run quick, and under the fuzzer's limit on memory.
const MAX_PIXELS: u64 = 1 << 18;
const MAX_SCRATCH: usize = 32 << 20;

/// A file in memory, and a path that leads to it.
pub fn file_of(bytes: &[u8]) -> (File, PathBuf) {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    let path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
    (file, path)
}

pub fn header(bytes: &[u8]) -> Option<Header> {
    let header =
        forkless_vision::probe(&mut Cursor::new(bytes), bytes.len() as u64, true, MAX_PIXELS)
            .ok()?;
    assert!((1..=8).contains(&header.orientation));
    Some(header)
}

/// Plans for all of an image, and for a crop that reaches its last pixel.
pub fn plans(header: &Header) -> [Plan; 2] {
    let size = header.size;
    let whole = Plan::new(size, Channels::Rgb);
    let corner = Rect { rows: size.height / 2..size.height, columns: size.width / 2..size.width };
    let mut cropped = whole.clone();
    cropped.ops.push(Op::Crop(corner));
    [whole, cropped]
}

/// `None` if it would take too much memory.
pub fn decode(source: Source<'_>, plan: &Plan) -> Option<Result<Vec<u8>, ImageError>> {
    let memory = forkless_vision::memory(source, plan);
    if memory.scratch.saturating_add(memory.heap as usize) > MAX_SCRATCH {
        return None;
    }
    let mut scratch = vec![0u64; memory.scratch.div_ceil(8)];
    let mut output = vec![0; plan.output_bytes()];
    let scratch = bytemuck::cast_slice_mut(&mut scratch);
    Some(forkless_vision::execute(source, plan, scratch, &mut output).map(|_| output))
}

/// Loads a file as flow, as depth and as a mask.
pub fn load_raster(bytes: &[u8]) {
    let Ok(raster) = Raster::probe(&mut Cursor::new(bytes), bytes.len() as u64, MAX_PIXELS) else {
        return;
    };
    let views = [Geometry::default()];
    for kind in [Dense::Flow { scale: 1.0 }, Dense::Depth { scale: 1.0 }, Dense::Mask { fill: 0 }] {
        let Ok(memory) = kind.memory(&raster, &views) else { continue };
        if memory.scratch > MAX_SCRATCH {
            continue;
        }
        let (dtype, shape) = kind.field(raster.size);
        let len = dtype.size() * shape.iter().product::<usize>();
        let (mut scratch, mut output) =
            (vec![0u64; memory.scratch.div_ceil(8)], vec![0u64; len.div_ceil(8)]);
        let output = &mut bytemuck::cast_slice_mut(&mut output)[..len];
        let _ = kind.execute(
            (&raster, bytes),
            &views,
            bytemuck::cast_slice_mut(&mut scratch),
            &mut [output],
        );
    }
}
