//! What the fuzz targets share. Each must end in a value or an error, whatever its input.

use std::{
    fs::File,
    io::{Cursor, Write},
    os::fd::AsRawFd,
    path::PathBuf,
};

use forkless_vision::{Dense, Geometry, Raster};
use rustix::fs::{MemfdFlags, memfd_create};

/// A file in memory, and a path that leads to it.
pub fn file_of(bytes: &[u8]) -> (File, PathBuf) {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    let path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
    (file, path)
}

/// Loads a file as flow, as depth and as a mask.
pub fn load_raster(bytes: &[u8]) {
    let Ok(raster) = Raster::probe(&mut Cursor::new(bytes), bytes.len() as u64, 1 << 28) else {
        return;
    };
    let views = [Geometry::default()];
    for kind in [Dense::Flow { scale: 1.0 }, Dense::Depth { scale: 1.0 }, Dense::Mask { fill: 0 }] {
        let Ok(memory) = kind.memory(&raster, &views) else { continue };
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
