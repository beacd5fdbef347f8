//! Where samples are: folders, manifests, shards and tables, on disk or in object stores, and their index.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.

mod classes;
mod coco;
mod encoding;
mod folder;
mod frame_folder;
mod frame_order;
mod index;
mod json;
mod kind;
mod labelled_folder;
mod left_out;
mod lerobot;
mod manifest;
mod names;
mod pairing;
mod parallel;
mod progress;
mod segment;
mod shards;
mod store;
mod sys;
mod table;
mod template;
mod text_partners;
mod yolo;

pub use classes::Classes;
pub use coco::{Annotation, Coco, CocoImage, CocoParts, Segmentation};
pub use encoding::{as_utf8, text, with_line_feeds};
pub use folder::scan_folder;
use forkless_core::dataset_api::{is_address, join, without_secrets};
pub use frame_folder::list_frames;
pub use index::{Index, IndexContents, LABEL_BOUND, NO_LABEL, Packed, SavedBytes};
pub use kind::Kind;
pub use labelled_folder::read_folder;
pub use lerobot::{Episode, Feature, FeatureKind, Recording};
pub use manifest::{ManifestOptions, read_manifest};
pub use names::Names;
pub use pairing::{can_be_paired, name_files, pair_files};
pub use parallel::try_map;
pub use progress::Progress;
pub use segment::Segment;
pub use shards::Shards;
pub use store::{Blob, Member, Packing, PageCell, Place, SnappyPart, Stamp, open_regular};
pub use table::{
    BufferSource, Cell, Contents, Data, Element, GivenTable, Holds, Location, Number, NumberKind,
    Table, TableColumn, is_a_table, is_metadata, table_files, values_of_page,
};
pub use template::Template;
pub use text_partners::TextPartners;
pub use yolo::YoloLabels;

#[cfg(fuzzing)]
pub use index::read_saved;
