//! Tells from a file's name whether it is a sample. Folder scans, pairing and manifests all ask
//! here.

use std::{fs, io::Read, os::unix::ffi::OsStrExt, path::Path};

/// The extensions that torchvision's `ImageFolder` takes.
const IMAGES: &[&str] = &["jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp"];
/// A folder scan leaves these out, with a warning, but a manifest may list them. Likewise `OTHER_VIDEOS`.
const OTHER_IMAGES: &[&str] =
    &["gif", "jpe", "jfif", "mpo", "pbm", "pnm", "pam", "avif", "jp2", "j2k", "psd", "qoi", "ico"];
/// Pictures that cannot be loaded. A folder scan warns of these too.
const FOREIGN_IMAGES: &[&str] =
    &["heic", "heif", "jxl", "exr", "hdr", "tga", "dcm", "dng", "cr2", "nef", "arw"];
// Loading refuses some of these, and says why.
const RASTERS: &[&str] = &[
    "png", "tif", "tiff", "bmp", "pbm", "pgm", "ppm", "pnm", "webp", "pfm", "flo", "npy", "gif",
    "jpg", "jpeg",
];
const VIDEOS: &[&str] = &[
    "mp4", "m4v", "mov", "qt", "mkv", "webm", "avi", "3gp", "3g2", "mpg", "mpeg", "m1v", "m2v",
    "vob", "ts", "mts", "m2ts", "flv", "f4v", "wmv", "asf", "ogv", "gif",
];
const OTHER_VIDEOS: &[&str] = &[
    "ogg", "divx", "mxf", "rm", "rmvb", "dv", "y4m", "ivf", "h264", "h265", "hevc", "mjpeg", "mjpg",
];

/// What a dataset is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Image files.
    #[default]
    Images,
    /// Video files, and folders of numbered frames.
    Videos,
    /// Masks, depth or flow.
    Rasters,
    /// NumPy's arrays.
    Arrays,
    /// Texts, and numbers written out.
    Texts,
    /// Texts alone, such as captions or labels.
    Captions,
}

impl Kind {
    /// What a folder or a manifest seems to hold, going by the first files that it has.
    pub fn guess(source: &Path) -> Self {
        let mut start = Vec::new();
        let read = crate::encoding::open_text(source)
            .and_then(|file| file.take(1 << 14).read_to_end(&mut start));
        let kind = match read {
            Ok(_) => start.split(|byte| b" \t\r\n,;\"".contains(byte)).find_map(Self::of_name),
            // It cannot be read as a file, so it may be a folder.
            Err(_) => Self::of_first_file(source, 8),
        };
        kind.unwrap_or_default()
    }

    fn of_name(name: &[u8]) -> Option<Self> {
        // A GIF may be either, so it decides nothing.
        [Self::Images, Self::Videos].into_iter().find(|kind| kind.takes(name) && !is_gif(name))
    }

    fn of_first_file(folder: &Path, depth: u32) -> Option<Self> {
        fs::read_dir(folder).ok()?.flatten().take(64).find_map(|entry| {
            let inside = || Self::of_first_file(&entry.path(), depth.checked_sub(1)?);
            Self::of_name(entry.file_name().as_bytes()).or_else(inside)
        })
    }

    /// Whether `path` is named like a sample itself, and so is no manifest.
    pub fn is_named_like(self, path: &Path) -> bool {
        self.could_be(path.as_os_str().as_bytes())
    }

    pub(crate) fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Images => IMAGES,
            Self::Videos => VIDEOS,
            Self::Rasters => RASTERS,
            Self::Arrays => &["npy"],
            Self::Texts => &["txt", "cls", "json"],
            Self::Captions => &["txt"],
        }
    }

    /// Whether a folder's file of this name is a sample. macOS writes `._` files beside others.
    pub(crate) fn takes(self, name: &[u8]) -> bool {
        has_extension(name, self.extensions()) && !name.starts_with(b"._")
    }

    /// The extension of a file that a folder scan leaves out, though it may be meant as a sample.
    pub(crate) fn related_extension(self, name: &[u8]) -> Option<&'static str> {
        let related: &[&[&'static str]] = match self {
            Self::Images => &[OTHER_IMAGES, FOREIGN_IMAGES, VIDEOS, OTHER_VIDEOS],
            Self::Videos => &[VIDEOS, OTHER_VIDEOS],
            Self::Rasters => &[OTHER_IMAGES, FOREIGN_IMAGES, &["npz"]],
            Self::Arrays => &[&["npz"]],
            Self::Texts | Self::Captions => &[],
        };
        let found = related.iter().find_map(|extensions| find_extension(name, extensions));
        found.filter(|_| !name.starts_with(b"._"))
    }

    /// Whether a manifest's cell looks like the path of a sample of this kind.
    pub(crate) fn could_be(self, cell: &[u8]) -> bool {
        let others = match self {
            Self::Videos => OTHER_VIDEOS,
            Self::Images | Self::Rasters | Self::Arrays | Self::Texts | Self::Captions => {
                OTHER_IMAGES
            }
        };
        has_extension(cell, self.extensions()) || has_extension(cell, others)
    }
}

pub(crate) fn is_gif(name: &[u8]) -> bool {
    has_extension(name, &["gif"])
}

fn has_extension(name: &[u8], extensions: &[&'static str]) -> bool {
    find_extension(name, extensions).is_some()
}

fn find_extension(name: &[u8], extensions: &[&'static str]) -> Option<&'static str> {
    let found = &name[memchr::memrchr(b'.', name)? + 1..];
    extensions.iter().copied().find(|known| found.eq_ignore_ascii_case(known.as_bytes()))
}
