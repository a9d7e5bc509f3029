//! Parquet files.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

pub const ALL_ROWS: Range<usize> = 0..usize::MAX;

pub fn gather(reader: impl RecordBatchReader) -> Result<RecordBatch> {
    Ok(concat_batches(&reader.schema(), &reader.collect::<Result<Vec<_>, _>>()?)?)
}

/// These rows of the wanted columns. Row groups without any of them are not read.
pub fn read(path: &Path, rows: Range<usize>, wanted: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let read = || {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
        let (mut groups, mut start, mut skipped) = (Vec::new(), 0, 0);
        for (index, group) in builder.metadata().row_groups().iter().enumerate() {
            let end = start + group.num_rows() as usize;
            if end <= rows.start {
                skipped = end;
            } else if start < rows.end {
                groups.push(index);
            }
            start = end;
        }
        let columns = builder.schema().fields().iter().enumerate().filter(|(_, field)| wanted(field.name()));
        let mask = ProjectionMask::roots(builder.parquet_schema(), columns.map(|(index, _)| index));
        let builder = builder.with_projection(mask).with_row_groups(groups);
        gather(builder.with_offset(rows.start - skipped).with_limit(rows.len().min(start)).build()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads one column with `read`, and names it in any error.
pub fn column<T>(table: &RecordBatch, name: &str, read: impl FnOnce(&ArrayRef) -> Result<T>) -> Result<T> {
    optional(table, name, read)?.with_context(|| format!("there is no column `{name}`"))
}

pub fn optional<T>(
    table: &RecordBatch,
    name: &str,
    read: impl FnOnce(&ArrayRef) -> Result<T>,
) -> Result<Option<T>> {
    table.column_by_name(name).map(read).transpose().with_context(|| format!("the column `{name}` is wrong"))
}

pub fn create(path: &Path, schema: SchemaRef) -> Result<ArrowWriter<File>> {
    fs::create_dir_all(path.parent().expect("it is in a dataset's folder"))?;
    let notes = schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(notes.collect()));
    Ok(ArrowWriter::try_new(File::create(path)?, schema, Some(properties.build()))?)
}

pub fn write(path: &Path, table: &RecordBatch) -> Result<()> {
    let mut writer = create(path, table.schema())?;
    writer.write(table)?;
    Ok(writer.into_inner()?.sync_all()?)
}
