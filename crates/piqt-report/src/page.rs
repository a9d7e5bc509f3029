//! One HTML page that needs no other file and no network.

use anyhow::Result;
use maud::{DOCTYPE, Html, html};
use piqt_core::Split;

use crate::comparison::{Arm, Axis, Comparison, Run, SPLITS};
use crate::curve::{Band, Curve, band, mean};
use crate::results::{Exhibits, Landscape};
use crate::{charts, tables};

/// The browser then fetches nothing, whatever a stored result holds.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// The log's values that are drawn, with their labels.
const LOGGED: [(&str, &str, Unit); 8] = [
    ("success", "success while exploring", Unit::Percent),
    ("q", "Q of replayed actions", Unit::Own),
    ("td_error", "TD error", Unit::Own),
    ("bellman_loss", "Bellman loss", Unit::Own),
    ("predictive_information", "predictive information, nats", Unit::Own),
    ("ranking_loss", "ranking loss", Unit::Own),
    ("foresight_loss", "foresight loss", Unit::Own),
    ("steps_per_second", "steps a second", Unit::Own),
];
/// The most episodes of an arm in its scatter plot.
const MAX_DOTS: usize = 600;

/// How a chart shows its values.
#[derive(Clone, Copy)]
enum Unit {
    Own,
    Percent,
}

fn legend<'a>(names: impl IntoIterator<Item = &'a str>) -> Html {
    html! { ul.legend { @for (index, name) in names.into_iter().enumerate() {
        @let colour = charts::colour(index);
        li { i style={ "background: rgb(" (colour.0) "," (colour.1) "," (colour.2) ")" } {} (name) }
    } } }
}

/// A band for each arm against this axis. `label` is the values'.
fn plot(
    comparison: &Comparison,
    axis: Axis,
    (label, unit): (&str, Unit),
    curves: impl Fn(&Arm) -> Vec<Curve>,
) -> Result<Option<Html>> {
    let (label, factor, range) = match unit {
        Unit::Own => (label.into(), 1.0, None),
        Unit::Percent => (format!("{label}, %"), 100.0, Some(0.0..100.0)),
    };
    let (along, tick) =
        if axis == Axis::Step { ("gradient steps", 1.0) } else { ("minutes of training", 60.0) };
    let scaled = |arm| {
        band(&curves(arm))
            .into_iter()
            .map(|[x, mean, spread]| [x / tick, mean * factor, spread * factor])
            .collect()
    };
    let bands: Vec<Band> = comparison.arms.iter().map(scaled).collect();
    charts::bands([along, &label], &bands, range)
}

fn scores(comparison: &Comparison) -> Result<Vec<Html>> {
    let mut figures = Vec::new();
    for split in SPLITS {
        let (label, unit) =
            if comparison.is_success() { ("success", Unit::Percent) } else { ("mean return", Unit::Own) };
        for axis in [Axis::Step, Axis::Seconds] {
            let chart =
                plot(comparison, axis, (&format!("{split} {label}"), unit), |arm| arm.curves(axis, split))?;
            figures.extend(chart);
        }
    }
    Ok(figures)
}

fn logs(comparison: &Comparison) -> Result<Vec<Html>> {
    let timed = (Axis::Seconds, LOGGED[0]);
    let mut plots = Vec::from(LOGGED.map(|logged| (Axis::Step, logged)));
    plots.insert(1, timed);
    let draw = |(axis, (key, label, unit)): (Axis, (&str, &str, Unit))| {
        let curve = |run: &Run| {
            let lines = run.log.get(key).into_iter().flatten();
            Curve::thinned(&Vec::from_iter(
                lines.map(|line| [line[usize::from(axis == Axis::Seconds)], line[2]]),
            ))
        };
        plot(comparison, axis, (label, unit), |arm| arm.runs.iter().map(curve).collect()).transpose()
    };
    plots.into_iter().filter_map(draw).collect()
}

fn scatters(comparison: &Comparison) -> Result<Vec<Html>> {
    let draw = |arm: &Arm| {
        let each = MAX_DOTS.div_ceil(arm.runs.len().max(1));
        let episodes =
            Vec::from_iter(arm.runs.iter().flat_map(|run| run.results.episodes.iter().take(each)).copied());
        let figure = || Ok(html! { figure { (charts::scatter(&episodes)?) figcaption { (arm.name) } } });
        (!episodes.is_empty()).then(figure)
    };
    comparison.arms.iter().filter_map(draw).collect()
}

fn landscape(landscape: &Landscape) -> Result<Html> {
    let values = landscape.values.iter().flatten();
    let [low, high] =
        values.fold([1.0, 0.0], |[low, high]: [f32; 2], &value| [low.min(value), high.max(value)]);
    Ok(html! { .figures {
        @if let Some(frame) = &landscape.frame {
            figure {
                img src=(frame) alt="The frame that the policy saw";
                figcaption { "What it saw before step " (landscape.step + 1) " of “" (landscape.task) "”" }
            }
        }
        figure {
            (charts::heat_map(landscape, [low, high])?)
            figcaption {
                "Q there, from " (format!("{low:.3}")) " (dark) to " (format!("{high:.3}")) " (yellow). "
                "The cross is the action chosen, and any further values are that action's."
            }
        }
    } })
}

/// Those of the best arm that has any.
fn exhibits(comparison: &Comparison) -> Result<Html> {
    let level =
        |arm: &Arm| mean(arm.runs.iter().filter_map(|run| run.last(Split::Train)).map(|score| score.value()));
    let shown = comparison
        .arms
        .iter()
        .filter_map(|arm| Some((arm, arm.runs.iter().find_map(|run| run.exhibits.as_ref())?)));
    let Some((arm, Exhibits { step, landscape: map, clips })) =
        shown.max_by(|a, b| level(a.0).total_cmp(&level(b.0)))
    else {
        return Ok(html! {});
    };
    Ok(html! {
        h3 { (arm.name) " at work, at step " (step) }
        @if let Some(map) = map { (landscape(map)?) }
        .clips { @for clip in clips {
            @let ending = clip.success.map_or("Episode", |success| if success { "Success" } else { "Failure" });
            figure { img src=(clip.gif) alt={ (ending) ": " (clip.task) }; figcaption { (ending) ": " (clip.task) } }
        } }
    })
}

/// Folded away unless it is `open`, and absent if it has no body.
fn part(title: &str, open: bool, about: &str, body: Option<Html>) -> Html {
    html! { @if let Some(body) = body { details open[open] { summary { (title) } p.about { (about) } (body) } } }
}

fn section(comparison: &Comparison, alone: bool) -> Result<Html> {
    let figures = |key: Html, figures: Vec<Html>| {
        (!figures.is_empty()).then(|| html! { (key) .figures { @for figure in figures { (figure) } } })
    };
    let arms = || legend(comparison.arms.iter().map(|arm| arm.name.as_str()));
    let scatters = figures(legend(["successes", "failures"]), scatters(comparison)?);
    Ok(html! {
        h2 { (comparison.title) }
        @for note in &comparison.notes { p.note { (note) } }
        (tables::arms(comparison).unwrap_or_default())
        (part(
            "Evaluations",
            true,
            "Without exploration, on scenes that training never drew. A band is one standard deviation over seeds.",
            figures(arms(), scores(comparison)?),
        ))
        (part(
            "Differences",
            true,
            "With 95% intervals from a bootstrap over seeds. “Half way” is where the baseline is nearest 50%. \
             Figures at a time are interpolated between evaluations.",
            tables::differences(comparison),
        ))
        (part("Training log", alone, "Means over each few seconds of training.", figures(arms(), logs(comparison)?)))
        (part("Tasks", alone, "At each run's last evaluation.", tables::tasks(comparison)))
        (part(
            "Predictive information against TD error",
            alone,
            "Each dot is the mean over an evaluation episode's steps, which are shuffled into batches of 128, \
             so the estimate is at most 4.85 nats.",
            scatters.map(|scatters| html! { (scatters) (tables::information(comparison).unwrap_or_default()) }),
        ))
        (part("Probes", false, "What “piqt probe” measures, at each run's last step.", tables::probes(comparison)))
        (exhibits(comparison)?)
    })
}

/// One HTML page that needs no other file.
pub fn page(title: &str, comparisons: &[Comparison]) -> Result<String> {
    let alone = comparisons.len() == 1;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (Html::from_already_escaped_const(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                @if !alone {
                    nav { ol { @for (index, comparison) in comparisons.iter().enumerate() {
                        li { a href={ "#part-" (index + 1) } { (comparison.title) } }
                    } } }
                }
                @for (index, comparison) in comparisons.iter().enumerate() {
                    section id={ "part-" (index + 1) } { (section(comparison, alone)?) }
                }
                script { (Html::from_already_escaped_const(include_str!("sort.js"))) }
            }
        }
    };
    Ok(page.into_string())
}
