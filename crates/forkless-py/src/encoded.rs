//! An image file in memory that is known to decode, for Python to put that off.

use std::{
    fs::File,
    io::{Cursor, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::dataset_api::Bytes;
use forkless_vision::Intact;
use pyo3::{prelude::*, pybacked::PyBackedBytes};

/// A larger file is left to Pillow, which does not hold all of it.
pub const MAX_ENCODED_BYTES: u64 = 64 << 20;

#[pyclass(frozen, module = "forkless._native")]
pub struct Encoded {
    pub bytes: Bytes,
    intact: Intact,
}

#[pymethods]
impl Encoded {
    /// None unless the file is intact. Pillow then says what is wrong, in its own way.
    #[staticmethod]
    fn of_file(py: Python<'_>, path: PathBuf) -> Option<Self> {
        py.detach(|| Self::new(Arc::new(read(&path)?)))
    }

    #[staticmethod]
    fn of_bytes(py: Python<'_>, bytes: PyBackedBytes) -> Option<Self> {
        // Getting the GIL back would take longer than checking a small file.
        let is_small = bytes.len() < 256 << 10;
        let check = || Self::new(Arc::new(bytes));
        if is_small { check() } else { py.detach(check) }
    }

    /// Whether it is a JPEG, Pillow's mode, and the width and height.
    fn header(&self) -> (bool, &'static str, (usize, usize)) {
        let Intact { is_jpeg, size, mode } = self.intact;
        (is_jpeg, mode, (size.width, size.height))
    }

    /// By its EXIF or XMP, or None if the header cannot be read.
    fn orientation(&self) -> Option<u8> {
        let bytes = self.contents();
        let header = forkless_vision::probe(&mut Cursor::new(bytes), bytes.len() as u64, true, !0);
        Some(header.ok()?.orientation)
    }

    fn contents(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}

impl Encoded {
    fn new(bytes: Bytes) -> Option<Self> {
        Some(Self { intact: Intact::of((*bytes).as_ref())?, bytes })
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    // What is read from a pipe would be lost to Pillow.
    let metadata =
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_ENCODED_BYTES)?;
    let mut file = File::open(path).ok()?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    (&mut file).take(8).read_to_end(&mut bytes).ok()?;
    Intact::may_start_with(&bytes).then_some(())?;
    file.take(MAX_ENCODED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
