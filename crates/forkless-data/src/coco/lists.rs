//! Parses COCO's JSON as a stream, and hands each entry of its three lists to the `Indexer`.

use std::{fmt, io::Read, marker::PhantomData};

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{entries::AnnotationEntry, indexing::Indexer};

pub(super) fn read(json: impl Read, indexer: &mut Indexer<'_, '_>) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_reader(json);
    json.deserialize_map(Lists(indexer))?;
    json.end()
}

struct Lists<'i, 'a, 'b>(&'i mut Indexer<'a, 'b>);

impl<'de> Visitor<'de> for Lists<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with \"images\" and \"annotations\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(indexer) = self;
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "images" => map.next_value_seed(each(|entry| indexer.add_image(&entry)))?,
                "categories" => map.next_value_seed(each(|entry| indexer.add_category(&entry)))?,
                "annotations" if indexer.reads_more_than_boxes() => {
                    map.next_value_seed(each(|entry| indexer.add_annotation(&entry)))?;
                }
                "annotations" => {
                    map.next_value_seed(each(|entry| indexer.add_annotation(&only_box(entry))))?;
                }
                _ => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }
}

fn only_box(entry: AnnotationEntry<IgnoredAny>) -> AnnotationEntry<Value> {
    let AnnotationEntry { image_id, category_id, bbox, iscrowd, .. } = entry;
    AnnotationEntry { image_id, category_id, bbox, iscrowd, ..AnnotationEntry::default() }
}

/// Reads a list, or `null`, and calls a function with each entry.
struct Each<T, F>(F, PhantomData<T>);

fn each<T, F: FnMut(T) -> Result<(), String>>(take: F) -> Each<T, F> {
    Each(take, PhantomData)
}

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result<(), String>> DeserializeSeed<'de>
    for Each<T, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result<(), String>> Visitor<'de> for Each<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element()? {
            self.0(entry).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
