use piqt_core::{Role, Seed, Split};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::comparison::Axis;
use crate::curve::{Curve, band};
use crate::interval::{Measured, interval};
use crate::*;

/// Evaluated every 100 steps, each of which takes `pace` seconds.
fn run(rates: &[f64], pace: f64) -> Run {
    let mut run = Run::default();
    for (step, &rate) in (100..).step_by(100).zip(rates) {
        let by_task = [("pick <b>".into(), [(rate * 1e6) as usize, 1_000_000])].into();
        let train = Score { success: Some(rate), episodes: 1_000_000, by_task, ..Score::default() };
        run.results.push(Point { step, seconds: step as f64 * pace, train, held_out: None });
    }
    run
}

fn comparison(arms: [(&str, Vec<Run>); 2]) -> Comparison {
    let arms = arms.map(|(name, runs)| Arm { name: name.into(), settings: Vec::new(), runs });
    Comparison { title: "</title>".into(), arms: arms.into(), notes: Vec::new() }
}

fn exact(values: [f64; 3]) -> [Measured; 3] {
    values.map(|value| Measured { value, episodes: None })
}

#[test]
fn an_interval_is_welchs() {
    // The difference is 3, its standard error is √(1/3 + 4/3), and t at 2.94 degrees of freedom is 3.22.
    let found = interval([&exact([4.0, 5.0, 6.0]), &exact([0.0, 2.0, 4.0])], |[a, b]| a - b).unwrap();
    let [low, high] = found.ci95.unwrap();
    assert!(found.estimate == 3.0 && (low + 1.16).abs() < 0.2 && (high - 7.16).abs() < 0.2, "{found:?}");
}

#[test]
fn three_seeds_of_equal_arms_seldom_give_an_interval_that_excludes_zero() {
    let rng = &mut Seed(1).stream(Role::Analysis, 1);
    let misses = (0..400).filter(|_| {
        let [one, other] =
            [1.0, 2.5].map(|spread| exact([(); 3].map(|()| spread * rng.sample::<f64, _>(StandardNormal))));
        let [low, high] = interval([&one, &other], |[a, b]| a - b).unwrap().ci95.unwrap();
        low > 0.0 || high < 0.0
    });
    assert!((8..=28).contains(&misses.count()));
}

#[test]
fn seeds_that_agree_are_no_surer_than_their_episodes_and_one_seed_gives_no_interval() {
    let [one, other] = [0.52, 0.5].map(|value| [Measured { value, episodes: Some(100) }; 3]);
    assert!(interval([&one, &other], |[a, b]| a - b).unwrap().ci95.unwrap()[0] < -0.05);
    assert!(interval([&one[..1], &other], |[a, b]| a - b).unwrap().ci95.is_none());
}

#[test]
fn a_band_covers_only_what_every_run_does() {
    let curves =
        [Curve(vec![[0.0, 0.0], [4.0, 4.0]]), Curve(vec![[1.0, 3.0], [2.0, 4.0]]), Curve(Vec::new())];
    assert_eq!(band(&curves), [[1.0, 2.0, 2f64.sqrt()], [2.0, 3.0, 2f64.sqrt()]]);
}

#[test]
fn an_arm_that_is_ahead_by_steps_can_be_behind_by_the_clock() {
    let seeds = |rates: [f64; 4], pace| {
        [-0.01, 0.0, 0.01].map(|luck| run(&rates.map(|rate| rate + luck), pace)).into()
    };
    let found = comparison([
        ("plain", seeds([0.2, 0.48, 0.7, 0.8], 1.0)),
        ("slow", seeds([0.3, 0.6, 0.8, 0.9], 2.0)),
    ])
    .differences();
    let rows =
        found.iter().map(|row| (row.half_way, row.axis, row.at, (100.0 * row.difference.estimate).round()));
    assert_eq!(
        Vec::from_iter(rows),
        [
            (true, Axis::Step, 200.0, 12.0),
            (true, Axis::Seconds, 200.0, -18.0),
            (false, Axis::Step, 400.0, 10.0),
            (false, Axis::Seconds, 400.0, -20.0)
        ]
    );
    assert!(found.iter().all(|row| row.split == Split::Train) && found[0].difference.ci95.unwrap()[0] > 0.05);
    assert!((found[0].relative.unwrap().estimate - 0.25).abs() < 1e-9);
}

#[test]
fn names_stay_text_and_an_arm_with_no_results_is_only_listed() {
    let comparison =
        comparison([("<script>alert(1)</script>", vec![run(&[0.0], 1.0)]), ("later", vec![Run::default()])]);
    assert!(comparison.differences().is_empty());
    let page = page("<i>mine", &[comparison]).unwrap();
    assert!(["<script>alert", "<i>mine", "pick <b>", "NaN"].iter().all(|raw| !page.contains(raw)));
    assert!(
        ["&lt;script&gt;alert", "pick &lt;b&gt;", "later", "<svg"].iter().all(|shown| page.contains(shown))
    );
}
