//! openpi's messages: MessagePack maps, in which a NumPy array is a map with binary keys.
//! They are only ever read as data.

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Fields, Value};
use rmp::Marker;
use rmpv::{Value as Pack, ValueRef};

/// The bytes of an array count as one item.
const MAX_ITEMS: usize = 100_000;
const MAX_DEPTH: usize = 16;
const MAX_KEY_BYTES: usize = 256;

/// Like rmpv's own reader, but with a bound on the items, each of which takes far more memory than its byte.
fn read<'a>(bytes: &mut &'a [u8], depth: usize, items: &mut usize) -> Result<ValueRef<'a>> {
    *items += 1;
    ensure!(*items <= MAX_ITEMS, "it has over {MAX_ITEMS} items; send arrays, not lists");
    ensure!(depth <= MAX_DEPTH, "it is nested over {MAX_DEPTH} deep");
    Ok(match Marker::from_u8(*bytes.first().context("it is cut short")?) {
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            let count = rmp::decode::read_array_len(bytes)?;
            ValueRef::Array((0..count).map(|_| read(bytes, depth + 1, items)).collect::<Result<_>>()?)
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            let count = rmp::decode::read_map_len(bytes)?;
            let entry = |_| Ok((read(bytes, depth + 1, items)?, read(bytes, depth + 1, items)?));
            ValueRef::Map((0..count).map(entry).collect::<Result<_>>()?)
        }
        _ => rmpv::decode::read_value_ref(bytes)?,
    })
}

fn text<'a>(item: &'a ValueRef) -> Option<&'a str> {
    match item {
        ValueRef::String(text) => text.as_str(),
        ValueRef::Binary(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    }
}

/// A number, or equal lists of them.
fn numbers(item: &ValueRef) -> Option<(Vec<usize>, Vec<f32>)> {
    let number = match item {
        ValueRef::Array(items) => {
            let (shapes, values): (Vec<_>, Vec<_>) = items.iter().map(numbers).collect::<Option<_>>()?;
            let inner = shapes.first().map_or(&[][..], Vec::as_slice);
            return shapes
                .iter()
                .all(|shape| shape == inner)
                .then(|| ([&[items.len()], inner].concat(), values.concat()));
        }
        ValueRef::Boolean(value) => f32::from(*value),
        ValueRef::Integer(value) => value.as_f64()? as f32,
        ValueRef::F32(value) => *value,
        ValueRef::F64(value) => *value as f32,
        _ => return None,
    };
    Some((Vec::new(), vec![number]))
}

/// What is neither numbers nor text is left out: robots send much that a policy does not read.
fn gather(item: &ValueRef, key: &str, fields: &mut Fields) -> Result<()> {
    let ValueRef::Map(entries) = item else {
        let floats = numbers(item).map(|(shape, values)| Value::Floats(shape, values));
        fields.extend(
            floats.or(text(item).map(|text| Value::Text(text.into()))).map(|value| (key.into(), value)),
        );
        return Ok(());
    };
    let get = |name| entries.iter().find(|entry| text(&entry.0) == Some(name)).map(|entry| &entry.1);
    if get("__ndarray__").is_some() {
        let (Some(ValueRef::Binary(data)), Some(dtype), Some(ValueRef::Array(shape))) =
            (get("data"), get("dtype").and_then(text), get("shape"))
        else {
            bail!("the array `{key}` lacks its data, dtype or shape");
        };
        let shape = shape.iter().map(|side| usize::try_from(side.as_u64()?).ok()).collect::<Option<_>>();
        let value = shape
            .context("its shape is not whole numbers")
            .and_then(|shape| Value::from_numpy(dtype, shape, data));
        fields.insert(key.into(), value.with_context(|| format!("the array `{key}` is wrong"))?);
    } else if let Some(data) = get("__npgeneric__").and(get("data")) {
        gather(data, key, fields)?;
    } else {
        for (name, item) in entries.iter().filter_map(|(name, item)| Some((text(name)?, item))) {
            ensure!(key.len() + name.len() < MAX_KEY_BYTES, "a key is over {MAX_KEY_BYTES} bytes");
            gather(item, &if key.is_empty() { name.into() } else { format!("{key}/{name}") }, fields)?;
        }
    }
    Ok(())
}

pub(crate) fn decode(mut bytes: &[u8]) -> Result<Fields> {
    let (item, mut fields) =
        (read(&mut bytes, 0, &mut 0).context("the request cannot be read as MessagePack")?, Fields::new());
    ensure!(matches!(item, ValueRef::Map(_)) && bytes.is_empty(), "the request must be one MessagePack map");
    gather(&item, "", &mut fields)?;
    Ok(fields)
}

pub(crate) fn map<K: Into<Pack>>(entries: impl IntoIterator<Item = (K, Pack)>) -> Pack {
    Pack::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

pub(crate) fn array(shape: &[usize], values: &[f32]) -> Pack {
    let data = Pack::Binary(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    let entries = [
        ("__ndarray__", true.into()),
        ("data", data),
        ("dtype", "<f4".into()),
        ("shape", shape.iter().copied().collect()),
    ];
    map(entries.map(|(key, value)| (key.as_bytes(), value)))
}

pub(crate) fn encode(message: &Pack) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, message).expect("memory takes any write");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request() -> Vec<u8> {
        let list = Pack::Array(vec![Pack::from_iter([1, 2]), Pack::from_iter([0.5, 4.0])]);
        let nested = map([("state", array(&[2], &[0.25, -1.0])), ("markers", list), ("unknown", Pack::Nil)]);
        encode(&map([("observation", nested), ("prompt", "pick it".into())]))
    }

    #[test]
    fn arrays_lists_and_text_are_read_by_their_joined_keys() {
        let expected = [
            ("observation/markers", Value::Floats(vec![2, 2], vec![1.0, 2.0, 0.5, 4.0])),
            ("observation/state", Value::vector(vec![0.25, -1.0])),
            ("prompt", Value::Text("pick it".into())),
        ];
        assert_eq!(decode(&request()).unwrap(), expected.map(|(key, value)| (key.to_owned(), value)).into());
    }

    #[test]
    fn a_damaged_request_is_refused_or_gives_whole_arrays() {
        let request = request();
        for at in 0..request.len() {
            assert!(decode(&request[..at]).is_err());
            for byte in 0..=255 {
                let damaged = [&request[..at], &[byte], &request[at + 1..]].concat();
                for value in decode(&damaged).unwrap_or_default().values() {
                    assert!(
                        value
                            .numbers()
                            .ok()
                            .is_none_or(|all| all.len() == value.shape().iter().product::<usize>())
                    );
                }
            }
        }
    }

    #[test]
    fn a_deep_or_long_request_is_refused() {
        let error = |bytes: &[u8]| format!("{:#}", decode(bytes).unwrap_err());
        assert!(error(&[0x91; 100_000]).contains("nested"));
        assert!(error(&[&[0xdd, 0xff, 0xff, 0xff, 0xff][..], &[0xc0; 200_000]].concat()).contains("items"));
    }
}
