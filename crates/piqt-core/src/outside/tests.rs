use rand::{Rng, RngExt};

use super::*;
use crate::{Bounds, Ending, ImageShape, Role, Seed, Stream};

fn stream(index: u64) -> Stream {
    Seed(0).stream(Role::Learning, index)
}

fn fields<const N: usize>(values: [(&str, Value); N]) -> Fields {
    values.map(|(key, value)| (key.to_owned(), value)).into()
}

fn image(shape: &[usize], rng: &mut Stream) -> Value {
    let mut bytes = vec![0; shape.iter().product()];
    rng.fill_bytes(&mut bytes);
    Value::Bytes(shape.to_vec(), bytes)
}

/// An episode that sees `seen` throughout, with actions from 0 to 512.
fn record(seen: &Fields, rewards: &[f32]) -> Record {
    Record {
        observations: vec![seen.clone(); rewards.len() + 1],
        actions: (0..rewards.len()).map(|step| vec![512.0 * (step % 2) as f32]).collect(),
        rewards: Some(rewards.to_vec()),
        ..Record::default()
    }
}

fn survey(seen: &Fields, episodes: &[&[f32]]) -> Survey {
    let forms = seen.iter().map(|(key, value)| (key.clone(), Form::of(value))).collect();
    let mut survey = Survey::new(Space { fields: forms, action_shape: vec![1], action: None });
    episodes.iter().for_each(|rewards| survey.add(&record(seen, rewards)).unwrap());
    survey
}

fn interface(seen: &Fields) -> Interface {
    survey(seen, &[&[0.0, 1.0]]).interface(|size| fit(size, [32, 32])).unwrap()
}

fn error<T>(result: anyhow::Result<T>) -> String {
    format!("{:#}", result.err().unwrap())
}

#[test]
fn layout_and_number_type_do_not_change_what_is_seen() {
    for seed in 0..30 {
        let rng = &mut stream(seed);
        let [height, width, colours] =
            [rng.random_range(8..60), rng.random_range(8..60), rng.random_range(1..5)];
        let last = image(&[height, width, colours], rng);
        let numbers = last.numbers().unwrap();
        let first =
            (0..colours).flat_map(|colour| numbers[colour..].iter().step_by(colours).map(|x| x / 255.0));
        let first = Value::Floats(vec![colours, height, width], first.collect());
        let [last, first] = [last.clone(), first].map(|value| fields([("pixels", value)]));
        assert_eq!(
            interface(&last).observe(&last, 0).unwrap(),
            interface(&first).observe(&first, 0).unwrap()
        );
        assert_eq!(interface(&last).observe(&last, 0).unwrap(), interface(&last).observe(&first, 0).unwrap());
    }
}

#[test]
fn a_resized_pixel_is_the_mean_of_the_area_that_it_covers() {
    for seed in 0..30 {
        let rng = &mut stream(seed);
        let [height, width, tall, wide] = [(); 4].map(|()| rng.random_range(8..24));
        let value = image(&[height, width, 2], rng);
        let numbers = value.numbers().unwrap();
        let resized = Picture::new(&value, [0.0, 1.0]).unwrap().resized([tall, wide]);
        for (index, &got) in resized.bytes.iter().enumerate() {
            // On a grid fine enough for both sizes, the mean is a plain one.
            let (row, column) = (index / 2 / wide, index / 2 % wide);
            let old =
                |cell| (row * height + cell / width) / tall * width + (column * width + cell % width) / wide;
            let sum: f32 = (0..height * width).map(|cell| numbers[2 * old(cell) + index % 2]).sum();
            assert!((sum / (height * width) as f32 - f32::from(got)).abs() < 0.501);
        }
    }
}

#[test]
fn cameras_and_stacked_frames_become_channels_in_the_order_of_their_keys() {
    let flat = |shape: &[usize], value| Value::Bytes(shape.to_vec(), vec![value; shape.iter().product()]);
    let stacked = Value::Bytes(vec![2, 8, 8, 1], [[2; 64], [3; 64]].concat());
    let seen = fields([("wrist", stacked), ("front", flat(&[64, 128], 1))]);
    let interface = interface(&seen);
    assert_eq!(interface.spec.image, ImageShape { height: 23, width: 45, channels: 3 });
    assert_eq!(interface.observe(&seen, 0).unwrap().image, [1, 2, 3].repeat(23 * 45));
}

#[test]
fn a_field_is_found_under_another_tools_name_but_never_guessed() {
    let (picture, state) = (image(&[8, 8, 3], &mut stream(0)), Value::vector(vec![1.0]));
    let own = fields([("pixels", picture.clone()), ("agent_pos", state.clone())]);
    let observe = |seen| interface(&own).observe(&seen, 0);
    let renamed =
        fields([("observation.images.image", picture.clone()), ("observation/state", state.clone())]);
    assert_eq!(observe(renamed).unwrap(), observe(own.clone()).unwrap());
    assert!(
        error(observe(fields([("wrist", picture.clone()), ("state", state)]))).contains("reads `pixels`")
    );
    assert!(
        error(observe(fields([
            ("image", picture.clone()),
            ("rgb", picture),
            ("state", Value::vector(vec![1.0]))
        ])))
        .contains("both")
    );
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let seen = fields([
        ("joints", Value::vector(vec![0.0, 1.0])),
        ("markers", Value::Floats(vec![1, 2], vec![0.5; 2])),
    ]);
    let read = |key: &str, value| {
        let changed = Fields::from_iter(seen.clone().into_iter().chain([(key.into(), value)]));
        let interface = interface(&seen);
        error(interface.context(&changed, &|_| Ok(Vec::new())).and(interface.observe(&changed, 0)))
    };
    assert!(read("joints", Value::vector(vec![0.0, f32::NAN])).contains("`joints` is wrong: value 1 is NaN"));
    assert!(read("joints", Value::vector(vec![0.0])).contains("1 values, not 2"));
    assert!(read("markers", Value::Floats(vec![1, 2], vec![40.0, 12.0])).contains("not in pixels"));
    assert!(read("action_low", Value::vector(vec![600.0])).contains("dimension 0"));
    assert!(error(Space::bounds(vec![0.0; 2], vec![1.0, f32::INFINITY])).contains("dimension 1"));
    assert!(error(Value::from_numpy("<f4", vec![usize::MAX, 2], &[0; 8])).contains("do not fill"));
    assert!(error(Value::from_numpy("|O", vec![1], &[0; 8])).contains("dtype"));
}

#[test]
fn numpy_values_of_either_byte_order_are_read() {
    let read = |dtype, data: &[u8]| Value::from_numpy(dtype, vec![1], data).unwrap().numbers().unwrap()[0];
    assert_eq!(
        [read("<i2", &[0, 255]), read(">i2", &[255, 0]), read("<f2", &[0, 60])],
        [-256.0, -256.0, 1.0]
    );
}

#[test]
fn actions_are_stored_in_one_scale_and_come_back_inside_their_bounds() {
    let mut interface = interface(&fields([("state", Value::vector(vec![0.0]))]));
    assert_eq!([0.0, 128.0, 512.0].map(|value| interface.scale_in(&[value]).unwrap()[0]), [-1.0, -0.5, 1.0]);
    let rng = &mut stream(0);
    for _ in 0..1000 {
        let mut ends = [(); 4].map(|()| rng.random_range(-9.0..9.0_f32));
        ends.sort_by(f32::total_cmp);
        interface.action = Bounds { low: vec![ends[0]], high: vec![ends[3]] };
        let safe = Bounds { low: vec![ends[1]], high: vec![ends[2]] };
        let back = interface.scale_out(&interface.scale_in(&safe.high).unwrap(), &safe)[0];
        assert!(back <= ends[2] && back > ends[2] - 1e-5);
    }
}

#[test]
fn the_kind_of_reward_is_recognised() {
    let kind = |episodes: &[&[f32]]| survey(&Fields::new(), episodes).rewards();
    assert_eq!(kind(&[&[0.0, 0.0]]), Rewards::Sparse([0.0, 1.0]));
    assert_eq!(kind(&[&[0.0, 0.0], &[0.0, 100.0]]), Rewards::Sparse([0.0, 100.0]));
    assert_eq!(kind(&[&[-1.0, 0.0, 0.0, 0.0]]), Rewards::Sparse([-1.0, 0.0]));
    assert_eq!(kind(&[&[-1.0, -1.0]]), Rewards::Dense([-1.0, 0.0]));
    assert_eq!(kind(&[&[1.0, 1.0, 0.0]]), Rewards::Dense([0.0, 1.0]));
    assert_eq!(kind(&[&[0.0, 0.0, -1.0]]), Rewards::Dense([-1.0, 0.0]));
    assert_eq!(kind(&[&[-3.0, -0.5, -2.0]]), Rewards::Dense([-3.0, 0.0]));
    assert!(error(Rewards::Sparse([0.0, 1.0]).map(0.3, None, false, 0.9)).contains("env.reward.dense"));
}

#[test]
fn dense_rewards_keep_the_order_of_returns_however_soon_an_episode_ends() {
    let (rewards, discount, rng) = (Rewards::Dense([-2.0, 1.0]), 0.9, &mut stream(0));
    for _ in 0..100 {
        let raw: Vec<f32> = (0..rng.random_range(1..30)).map(|_| rng.random_range(-2.0..1.0)).collect();
        let mapped = raw
            .iter()
            .enumerate()
            .map(|(step, &r)| rewards.map(r, None, step + 1 == raw.len(), discount).unwrap());
        let value =
            |rewards: Vec<f32>| rewards.iter().rev().fold(0.0, |later, reward| reward + discount * later);
        let (mapped, raw) = (value(mapped.collect()), value(raw.clone()));
        assert!((mapped - ((1.0 - discount) * raw + 2.0) / 3.0).abs() < 1e-5);
    }
}

#[test]
fn without_its_last_observation_an_episode_never_bootstraps_from_a_made_up_one() {
    let seen = fields([("state", Value::vector(vec![0.0]))]);
    let episode = |terminated, last| {
        let mut record = Record { terminated, ..record(&seen, &[0.0, 0.0, last]) };
        record.observations.pop();
        let episode = record.into_episode(&interface(&seen), 0.9, &|_| unreachable!()).unwrap().unwrap();
        (episode.steps(), episode.observations.len(), episode.ending, episode.success)
    };
    assert_eq!(episode(true, 1.0), (3, 4, Ending::Terminated, true));
    assert_eq!(episode(false, 0.0), (2, 3, Ending::Truncated, false));
    // A win's target is 1 whatever follows it.
    assert_eq!(episode(false, 1.0), (3, 4, Ending::Truncated, true));
    assert!(!record(&seen, &[0.4, 0.9, 1.3]).ends_won());
}
