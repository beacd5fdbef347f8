//! Gives a column of text files the partner of each of another column's pictures. `fields` does
//! that for YOLO's labels, and for captions that go with a list.

use std::{io, path::Path, sync::Arc};

use forkless_core::Error;
use forkless_data::{NO_LABEL, Place, TextPartners};

use crate::record::{File, FileList};

#[derive(Debug)]
pub(super) struct Partners {
    pictures: Arc<dyn FileList>,
    texts: TextPartners,
}

impl Partners {
    pub fn new(source: &Path, pictures: Arc<dyn FileList>) -> Result<Self, Error> {
        let picture = |at| {
            let file = (at < pictures.len()).then(|| pictures.file(at).ok()).flatten();
            file.map(|file| file.place.path().into()).unwrap_or_default()
        };
        Ok(Self { texts: TextPartners::find(source, pictures.len(), picture)?, pictures })
    }
}

impl FileList for Partners {
    fn len(&self) -> u64 {
        self.pictures.len()
    }

    fn file(&self, index: u64) -> io::Result<File> {
        let path = self.texts.path_for(self.pictures.file(index)?.place.path());
        Ok(File::whole(Place::new(path), NO_LABEL))
    }

    fn fingerprint(&self) -> u64 {
        self.pictures.fingerprint()
    }

    fn size_bytes(&self) -> u64 {
        0
    }
}
