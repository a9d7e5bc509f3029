//! TensorBoard's event file: scalars in protobuf messages, framed as TFRecords.

use std::io::{self, Write};

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, so that a zero is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

pub fn write_header(out: &mut dyn Write, wall_time: f64) -> io::Result<()> {
    write_record(out, &Event { wall_time, file_version: Some("brain.Event:2".into()), ..Event::default() })
}

pub fn write_scalars<'a>(
    out: &mut dyn Write,
    wall_time: f64,
    step: u64,
    scalars: impl Iterator<Item = (&'a str, f64)>,
) -> io::Result<()> {
    let values =
        scalars.map(|(tag, value)| Scalar { tag: tag.into(), simple_value: Some(value as f32) }).collect();
    write_record(
        out,
        &Event { wall_time, step: step as i64, file_version: None, summary: Some(Summary { values }) },
    )
}

fn write_record(out: &mut dyn Write, event: &Event) -> io::Result<()> {
    let masked_crc = |bytes| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let body = event.encode_to_vec();
    let length = (body.len() as u64).to_le_bytes();
    out.write_all(&[&length[..], &masked_crc(&length), &body, &masked_crc(&body)].concat())
}
