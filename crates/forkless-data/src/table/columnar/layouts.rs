//! Makes our arrays of Arrow's types: from the buffers that a file lists, or from decoded arrays.

use std::io;

use arrow_data::ArrayData;
use arrow_schema::{DataType, UnionMode};

use crate::table::{
    arrays::{Array, Buffer, Layout, Offsets},
    cell::Element,
    input::damaged,
};

/// Gives the parts of some arrays in the order in which Arrow's files list them.
pub(super) trait Parts {
    /// Begins an array, and says whether it has nulls.
    fn begin(&mut self) -> io::Result<bool>;
    fn buffer(&mut self) -> io::Result<Buffer>;
    /// How many more buffers the next array of views has.
    fn view_buffers(&mut self) -> io::Result<u64>;
}

fn element_of(data_type: &DataType) -> Option<Element> {
    Some(match data_type {
        DataType::Boolean => Element::Bool,
        DataType::Int8 => Element::Int8,
        DataType::UInt8 => Element::Uint8,
        DataType::Int16 => Element::Int16,
        DataType::UInt16 => Element::Uint16,
        DataType::Int32 => Element::Int32,
        DataType::UInt32 => Element::Uint32,
        DataType::Int64 => Element::Int64,
        DataType::UInt64 => Element::Uint64,
        DataType::Float16 => Element::Float16,
        DataType::Float32 => Element::Float32,
        DataType::Float64 => Element::Float64,
        _ => return None,
    })
}

/// The layout of a type with these buffers, apart from its validity, and these children.
fn layout_of(
    data_type: &DataType,
    buffers: Vec<Buffer>,
    mut children: Vec<Array>,
) -> Option<Layout> {
    use DataType::*;
    let mut buffers = buffers.into_iter();
    let is_wide = matches!(data_type, LargeUtf8 | LargeBinary | LargeList(_));
    let mut offsets = || Some(Offsets { is_wide, buffer: buffers.next()? });
    Some(match data_type {
        Null => Layout::Null,
        Utf8 | LargeUtf8 | Binary | LargeBinary => {
            let is_text = matches!(data_type, Utf8 | LargeUtf8);
            Layout::Bytes { is_text, offsets: offsets()?, values: buffers.next()? }
        }
        List(_) | LargeList(_) => {
            Layout::List { offsets: offsets()?, items: children.pop()?.into() }
        }
        FixedSizeList(_, size) => {
            Layout::FixedList { size: (*size).try_into().ok()?, items: children.pop()?.into() }
        }
        Struct(fields) => {
            Layout::Struct(fields.iter().map(|field| field.name().clone()).zip(children).collect())
        }
        other => Layout::Numbers { element: element_of(other)?, values: buffers.next()? },
    })
}

/// Takes all of an array's parts, even if its type is of no use.
pub(super) fn listed(data_type: &DataType, parts: &mut dyn Parts) -> io::Result<Array> {
    use DataType::*;
    let has_nulls = parts.begin()?;
    let has_validity = !matches!(data_type, Null | Union(..) | RunEndEncoded(..));
    let validity = if has_validity { Some(parts.buffer()?) } else { None };
    let (buffers, children): (u64, Vec<&DataType>) = match data_type {
        Null => (0, Vec::new()),
        Utf8 | LargeUtf8 | Binary | LargeBinary => (2, Vec::new()),
        Utf8View | BinaryView => (parts.view_buffers()?.saturating_add(1), Vec::new()),
        List(item) | LargeList(item) | Map(item, _) => (1, vec![item.data_type()]),
        ListView(item) | LargeListView(item) => (2, vec![item.data_type()]),
        FixedSizeList(item, _) => (0, vec![item.data_type()]),
        Struct(fields) => (0, fields.iter().map(|field| field.data_type()).collect()),
        Union(fields, mode) => {
            let children = fields.iter().map(|field| field.1.data_type()).collect();
            (1 + u64::from(*mode == UnionMode::Dense), children)
        }
        RunEndEncoded(ends, values) => (0, vec![ends.data_type(), values.data_type()]),
        _ => (1, Vec::new()),
    };
    let buffers = (0..buffers).map(|_| parts.buffer()).collect::<io::Result<_>>()?;
    let children =
        children.into_iter().map(|child| listed(child, parts)).collect::<io::Result<_>>()?;
    let layout = layout_of(data_type, buffers, children).unwrap_or(Layout::Unsupported);
    Ok(Array { offset: 0, validity: validity.filter(|_| has_nulls), layout })
}

/// A copy of an array that has not been sliced.
pub(super) fn decoded(data: &ArrayData) -> io::Result<Array> {
    if data.offset() > 0 {
        return Err(damaged("an array starts within its buffers"));
    }
    let buffers = data.buffers().iter().map(|buffer| Buffer::of_bytes(buffer)).collect();
    let children = data.child_data().iter().map(decoded).collect::<io::Result<_>>()?;
    Ok(Array {
        offset: 0,
        validity: data.nulls().map(|nulls| Buffer::of_bytes(&nulls.inner().sliced())),
        layout: layout_of(data.data_type(), buffers, children).unwrap_or(Layout::Unsupported),
    })
}
