use std::fs;
use std::path::Path;

use piqt_core::outside::{Fields, Form, Record, Space, Value, names};
use piqt_core::{Bounds, Role, Seed};
use rand::{Rng, RngExt};

use crate::{About, Dataset, Format, Images, Writing};

const WRITTEN: [Format; 4] = [Format::Piqt, Format::MinariHdf5, Format::MinariArrow, Format::LeRobot3];

fn made_up(seed: u64, episodes: usize) -> (About, Vec<Record>) {
    let rng = &mut Seed(seed).stream(Role::Learning, 0);
    let [height, width, joints, actions] = [8..20, 8..20, 1..5, 1..4].map(|range| rng.random_range(range));
    let mut record = |_| {
        let steps = rng.random_range(2..9);
        let mut observation = |_| {
            let mut image = vec![0; height * width * 3];
            rng.fill_bytes(&mut image);
            let mut floats = |shape: &[usize]| {
                Value::Floats(shape.into(), (0..shape.iter().product()).map(|_| rng.random()).collect())
            };
            let fields = [
                ("arm/joints", floats(&[joints])),
                ("depth", floats(&[16, 16])),
                ("image", Value::Bytes(vec![height, width, 3], image)),
                ("instruction", Value::Text(format!("=pick \"n°{steps}\""))),
            ];
            Fields::from(fields.map(|(key, value)| (key.to_owned(), value)))
        };
        Record {
            task: format!("=pick \"n°{steps}\""),
            skill: "pick".into(),
            observations: (0..=steps).map(&mut observation).collect(),
            actions: (0..steps).map(|_| (0..actions).map(|_| rng.random()).collect()).collect(),
            rewards: Some((0..steps).map(|_| rng.random()).collect()),
            successes: Some((0..steps).map(|_| rng.random()).collect()),
            terminated: rng.random(),
        }
    };
    let records = Vec::from_iter((0..episodes).map(&mut record));
    let fields =
        records[0].observations[0].iter().map(|(key, value)| (key.clone(), Form::of(value))).collect();
    let space = Space { fields, action_shape: vec![actions], action: Some(Bounds::full(actions)) };
    (About { space, fps: Some(2.5), origin: Some(serde_json::json!({"seed": seed})) }, records)
}

fn write(path: &Path, format: Format, (about, records): &(About, Vec<Record>)) {
    let mut writing = Writing::create(path, format, about).unwrap();
    records.iter().for_each(|record| writing.add(record.clone()).unwrap());
    writing.finish().unwrap();
}

fn read(path: &Path) -> anyhow::Result<Vec<Record>> {
    let mut records = Vec::new();
    Dataset::open(path)?.each(Images::Whole, |record| {
        records.push(record);
        Ok(())
    })?;
    Ok(records)
}

#[test]
fn every_format_gives_back_what_was_written() {
    for (seed, format) in (0..).zip(WRITTEN.repeat(3)) {
        // The larger ones span several blocks and row groups.
        let (folder, mut data) =
            (tempfile::tempdir().unwrap(), made_up(seed, if seed < 4 { 900 } else { 3 }));
        let path = &folder.path().join("data-v0");
        write(path, format, &data);
        let (about, mut records) = (Dataset::open(path).unwrap().about, read(path).unwrap());
        if format == Format::LeRobot3 {
            data.1.iter_mut().for_each(|record| drop(record.observations.pop()));
            for fields in records.iter_mut().flat_map(|record| &mut record.observations) {
                *fields = fields
                    .iter()
                    .map(|(key, value)| (names::short(key).replace('.', "/"), value.clone()))
                    .collect();
            }
        }
        assert!(records == data.1, "{format}, seed {seed}");
        assert_eq!(
            (about.origin, about.fps, about.space.action),
            (data.0.origin, data.0.fps, data.0.space.action)
        );
    }
}

#[test]
fn a_dataset_is_never_overwritten_nor_left_half_written() {
    let (folder, data) = (tempfile::tempdir().unwrap(), made_up(0, 2));
    let path = &folder.path().join("data");
    let mut writing = Writing::create(path, Format::Piqt, &data.0).unwrap();
    writing.add(data.1[0].clone()).unwrap();
    assert!(writing.add(made_up(1, 1).1.remove(0)).is_err());
    drop(writing);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    write(path, Format::Piqt, &data);
    assert!(Writing::create(path, Format::LeRobot3, &data.0).is_err());
    assert!(read(path).unwrap() == data.1);
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let files =
        ["episodes.bin", "data/main_data.hdf5", "data/1/part-0.arrow", "data/chunk-000/file-000.parquet"];
    for (format, file) in WRITTEN.into_iter().zip(files) {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("data");
        write(path, format, &made_up(0, 3));
        let bytes = fs::read(path.join(file)).unwrap();
        for tenths in 0..10 {
            fs::write(path.join(file), &bytes[..bytes.len() * tenths / 10]).unwrap();
            assert!(read(path).is_err(), "{format} at {tenths} tenths");
        }
    }
}

#[test]
fn a_path_template_cannot_lead_out_of_the_dataset() {
    let folder = tempfile::tempdir().unwrap();
    let (path, info) = (&folder.path().join("data"), &folder.path().join("data/meta/info.json"));
    write(path, Format::LeRobot3, &made_up(0, 1));
    fs::write(info, fs::read_to_string(info).unwrap().replace("\"data/chunk", "\"../data/data/chunk"))
        .unwrap();
    assert!(format!("{:#}", read(path).unwrap_err()).contains("leads out"));
}

#[test]
fn a_depth_image_is_not_cut_to_eight_bits() {
    let mut png = std::io::Cursor::new(Vec::new());
    image::DynamicImage::new_luma16(16, 16).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let form = Form::of(&Value::Bytes(vec![16, 16, 1], vec![0; 256]));
    let error = crate::columns::decode_image(png.get_ref(), &form, Images::Resized([8, 8])).unwrap_err();
    assert!(error.to_string().contains("16 bits"), "{error}");
}
