//! A file that `Storage` has opened, in a form that can also be sent to a helper process.

use std::{io, ops::Range, sync::Arc};

use forkless_core::dataset_api::{Bytes, Trouble};
use forkless_data::{Blob, Place, Stamp};
use forkless_vision::ImageError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OpenFile {
    /// It is `None` for bytes that a user has given.
    pub place: Option<Place>,
    pub stamp: Stamp,
    pub len: u64,
    /// Without it the file is opened again. Only bytes in memory are sent to a helper.
    #[serde(serialize_with = "send", deserialize_with = "receive")]
    pub blob: Option<Blob>,
}

impl OpenFile {
    pub fn new(place: &Place, blob: Blob, stamp: Stamp) -> Self {
        Self { place: Some(place.clone()), stamp, len: blob.len(), blob: Some(blob) }
    }

    pub fn of_bytes(bytes: Bytes) -> Self {
        let blob = Blob::of_bytes(bytes);
        Self { place: None, stamp: Stamp::default(), len: blob.len(), blob: Some(blob) }
    }

    /// Closes its descriptor. `blob` then opens the file again.
    pub fn close(&mut self) {
        self.blob.take_if(|blob| blob.in_memory().is_none());
    }

    pub fn bytes_in_memory(&self) -> Option<u64> {
        self.blob.as_ref().and_then(Blob::in_memory).map(|_| self.len)
    }

    /// The scratch that reading all of `blob` takes.
    pub fn scratch_len(&self) -> usize {
        if self.holes().is_empty() && self.bytes_in_memory().is_some() {
            return 0;
        }
        let zeros: u64 = self.holes().iter().map(|hole| hole.end - hole.start).sum();
        ((self.len + zeros) as usize).next_multiple_of(64)
    }

    /// The same file with other contents, such as its pixels.
    pub fn with_contents(&self, bytes: Bytes) -> Self {
        let mut place = self.place.clone();
        if let Some(member) = place.as_mut().and_then(|place| place.member.as_mut()) {
            member.holes.clear();
        }
        Self { place, stamp: self.stamp, ..Self::of_bytes(bytes) }
    }

    fn holes(&self) -> &[Range<u64>] {
        self.place
            .as_ref()
            .and_then(|place| place.member.as_ref())
            .map_or(&[], |member| &member.holes)
    }

    /// Its contents.
    pub fn blob(&self) -> Result<Blob, ImageError> {
        Ok(self.stored()?.with_holes(self.holes()))
    }

    /// Its `len` bytes as they are stored, which for a sparse member of a shard lack the zeros.
    pub fn stored(&self) -> Result<Blob, ImageError> {
        if let Some(blob) = &self.blob {
            return Ok(blob.clone());
        }
        let (blob, stamp) =
            self.place.as_ref().ok_or(io::Error::from(io::ErrorKind::NotFound))?.open()?;
        if stamp.hash == self.stamp.hash {
            Ok(blob)
        } else {
            Err(ImageError::Io(Trouble::change().into()))
        }
    }
}

fn send<S: Serializer>(blob: &Option<Blob>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(blob.as_ref().and_then(Blob::in_memory).unwrap_or_default())
}

fn receive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Blob>, D::Error> {
    struct Copy;

    impl Visitor<'_> for Copy {
        type Value = Option<Blob>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok((!bytes.is_empty()).then(|| Blob::of_bytes(Arc::new(bytes.to_vec()))))
        }
    }
    deserializer.deserialize_bytes(Copy)
}
