//! The graph's twin of `Interface::observe` and `Preprocessor`.

use piqt_core::ImageShape;
use piqt_core::outside::names::{EMBEDDING, GRIPPER, MARKERS};
use piqt_core::outside::{Camera, Form, Interface, Layout, STATE_LIMIT, overlaps};
use piqt_model::{Architecture, Closeup, MARKER_SQUASH, MARKER_UNIT, Overlay, Preprocessor};

use crate::graph::{Graph, Var};
use crate::proto::DataType;

/// As [`piqt_model::States`], for one observation and with no axis for the batch.
pub struct Inputs<'a> {
    pub images: Vec<Var<'a>>,
    pub vectors: Vec<Var<'a>>,
    pub embedding: Option<Var<'a>>,
    pub state: Var<'a>,
}

/// Each value has the shape `[1]`.
#[derive(Clone, Copy)]
struct Mark<'a> {
    x: Var<'a>,
    y: Var<'a>,
    role: Var<'a>,
    /// 1, or 0 for a marker that the task lacks.
    present: Var<'a>,
}

pub fn read<'a>(graph: &'a Graph, interface: &Interface, architecture: &Architecture) -> Inputs<'a> {
    let (Architecture { spec, preprocessor, .. }, frames) = (architecture, architecture.config.frames);
    let (now, mut states) = (images(graph, interface, "", frames), states(graph, interface, frames));
    let marks = (spec.markers > 0).then(|| graph.input(MARKERS, &[3 * spec.markers]));
    let mark = |index: usize| {
        let [x, y, role] = [0, 1, 2].map(|at| marks.expect("there are markers").narrow(0, 3 * index + at, 1));
        Mark { x, y, role, present: role.is("GreaterOrEqual", graph.scalar(0.0)) }
    };
    let marks = Vec::from_iter((0..spec.markers).map(mark));
    let gripper = spec.locates_gripper.then(|| graph.input(GRIPPER, &[2]));
    let gripper = gripper.map(|place| [0, 1].map(|axis| place.narrow(0, axis, 1)));
    let cuts_first =
        preprocessor.closeup().is_some() && preprocessor.closeups.iter().any(|cut| cut.0 == Closeup::Markers);
    let first =
        (cuts_first || preprocessor.context().is_some()).then(|| images(graph, interface, "first/", 1)[0]);

    let [top, left] = preprocessor.centre().map(|pixels| pixels as usize);
    let mut images = Vec::new();
    if let Some(map) = preprocessor.image() {
        let crop = |frame: Var<'a>| frame.narrow(0, top, map.height).narrow(1, left, map.width);
        images.push(crop(graph.concat(&now, 2)));
        if let Some(first) = first.filter(|_| preprocessor.context().is_some()) {
            let planes = overlay(graph, &marks, architecture, [map.height, map.width]);
            images.push(graph.concat(&Vec::from_iter([crop(first)].into_iter().chain(planes)), 2));
        }
    }
    if preprocessor.closeup().is_some() {
        let cut = |&(kind, index): &(Closeup, usize)| match (kind, first, gripper) {
            (Closeup::Markers, Some(first), _) => {
                let Mark { x, y, present, .. } = marks[index];
                closeup(first, [x, y], spec.image, preprocessor) * present
            }
            (Closeup::Gripper, _, Some(place)) => closeup(now[frames - 1], place, spec.image, preprocessor),
            _ => unreachable!("there is a close-up only of what can be located"),
        };
        images.push(graph.concat(&Vec::from_iter(preprocessor.closeups.iter().map(cut)), 0));
    }
    let state = states.pop().expect("there is a frame");
    let described =
        (preprocessor.marker_values() > 0).then(|| describe(graph, &marks, gripper, spec.marker_roles));
    let size = spec.embedding_dim;
    Inputs {
        images: images.into_iter().map(|bytes| bytes / 255.0).collect(),
        vectors: described.into_iter().chain(states).collect(),
        embedding: (size > 0).then(|| graph.input(EMBEDDING, &[size]) * (size as f32).sqrt()),
        state,
    }
}

/// An input as floats, a frame at a time. Stacked frames come on a leading axis.
fn each_frame<'a>(
    graph: &'a Graph,
    key: &str,
    data_type: DataType,
    shape: &[usize],
    frames: usize,
) -> Vec<Var<'a>> {
    if frames == 1 {
        return vec![graph.typed_input(key, data_type, shape).cast(DataType::Float)];
    }
    let all = graph.typed_input(key, data_type, &[&[frames], shape].concat()).cast(DataType::Float);
    (0..frames).map(|frame| all.narrow(0, frame, 1)).collect()
}

/// For each frame, its part of every field, joined along `axis`.
fn join<'a>(graph: &'a Graph, fields: &[Vec<Var<'a>>], axis: i64) -> Vec<Var<'a>> {
    let frames = fields.first().map_or(0, Vec::len);
    (0..frames)
        .map(|frame| graph.concat(&Vec::from_iter(fields.iter().map(|field| field[frame])), axis))
        .collect()
}

/// Each frame's `[height, width, channels]`, from 0 to 255.
fn images<'a>(graph: &'a Graph, interface: &Interface, prefix: &str, frames: usize) -> Vec<Var<'a>> {
    let read = |camera: &Camera| {
        let (is_bytes, [low, high]) = (matches!(camera.form, Form::Bytes { .. }), camera.range);
        let data_type = if is_bytes { DataType::Uint8 } else { DataType::Float };
        let each =
            each_frame(graph, &format!("{prefix}{}", camera.key), data_type, camera.form.shape(), frames);
        let bytes = |x: Var<'a>| {
            if is_bytes { x } else { ((x - low) * (255.0 / (high - low))).round().clamp(0.0, 255.0) }
        };
        each.into_iter().map(|frame| resize(bytes(frame), camera.layout(), interface.spec.image)).collect()
    };
    join(graph, &Vec::from_iter(interface.cameras.iter().map(read)), 2)
}

fn resize(frame: Var, layout: Layout, to: ImageShape) -> Var {
    let (graph, Layout { frames, height, width, colours, colours_first }) = (frame.graph, layout);
    let planes = if colours_first {
        frame
    } else {
        frame.reshape(&[frames, height, width, colours]).permute(&[0, 3, 1, 2])
    };
    let mut planes = planes.reshape(&[frames * colours, height, width]);
    if [height, width] != [to.height, to.width] {
        // Doubles hold the whole sums exactly.
        let weights = |from: usize, to: usize| {
            let mut matrix = vec![0.0; to * from];
            for (index, row) in matrix.chunks_mut(from).enumerate() {
                overlaps(index, from, to).for_each(|(old, weight)| row[old] = weight.into());
            }
            graph.floats(&[to, from], &matrix).cast(DataType::Double)
        };
        let rows = weights(height, to.height).op("MatMul", &[planes.cast(DataType::Double)]);
        let sums = rows.op("MatMul", &[weights(width, to.width).permute(&[1, 0])]);
        let [half, area] = [height * width / 2, height * width]
            .map(|count| graph.scalar(count as f32).cast(DataType::Double));
        planes = ((sums + half) / area).cast(DataType::Uint8).cast(DataType::Float);
    }
    planes.permute(&[1, 2, 0])
}

fn states<'a>(graph: &'a Graph, interface: &Interface, frames: usize) -> Vec<Var<'a>> {
    if interface.vectors.is_empty() {
        let step = graph.input("step", &[1]);
        let steps = (0..frames).rev().map(|ago| (step - ago as f32).op("Relu", &[]));
        return steps.map(|step| step * Interface::CLOCK / (step + Interface::CLOCK)).collect();
    }
    let fields = interface.vectors.iter().map(|vector| {
        let [centre, spread] = [&vector.centre, &vector.spread].map(|values| graph.vector(values.clone()));
        let each = each_frame(graph, &vector.key, DataType::Float, &vector.shape, frames).into_iter();
        let soften = |value: Var<'a>| {
            let near = value.clamp(-STATE_LIMIT, STATE_LIMIT);
            near + ((value - near).op("Abs", &[]) + 1.0).op("Log", &[]) * value.op("Sign", &[])
        };
        each.map(|frame| soften((frame.rows_of(&[]) - centre) / spread)).collect()
    });
    join(graph, &Vec::from_iter(fields), 0)
}

fn count(graph: &Graph, up_to: usize) -> Var<'_> {
    graph.vector((0..up_to).map(|index| index as f32))
}

fn describe<'a>(
    graph: &'a Graph,
    marks: &[Mark<'a>],
    gripper: Option<[Var<'a>; 2]>,
    roles: usize,
) -> Var<'a> {
    let row = |&Mark { x, y, present, .. }: &Mark<'a>| {
        let place = graph.concat(&[x, y], 0);
        let mut parts = vec![(place - 0.5) * MARKER_UNIT];
        if let Some(offset) = gripper.map(|gripper| place - graph.concat(&gripper, 0)) {
            parts.extend([offset * MARKER_UNIT, (offset * MARKER_SQUASH).op("Tanh", &[])]);
        }
        graph.concat(&parts, 0) * present
    };
    let used = marks.iter().map(|mark| mark.role.is("Equal", count(graph, roles))).reduce(Var::max);
    graph.concat(&Vec::from_iter(marks.iter().map(row).chain(used)), 0)
}

fn closeup<'a>(
    frame: Var<'a>,
    [x, y]: [Var<'a>; 2],
    image: ImageShape,
    preprocessor: &Preprocessor,
) -> Var<'a> {
    let (graph, side) = (frame.graph, preprocessor.closeup_side as f32);
    let start = |(centre, size): (Var<'a>, usize)| {
        (centre * size as f32 - side / 2.0).round().clamp(-side, size as f32) + side
    };
    let starts = graph.concat(&[(y, image.height), (x, image.width)].map(start), 0);
    let padded = frame.op("Pad", &[graph.ints(&[side as i64, side as i64, 0].repeat(2))]);
    let window = padded.op("Slice", &[starts, starts + side].map(|corner| corner.cast(DataType::Int64)));
    window.reshape(&[preprocessor.closeup_side, preprocessor.closeup_side, image.channels])
}

fn overlay<'a>(
    graph: &'a Graph,
    marks: &[Mark<'a>],
    architecture: &Architecture,
    crop: [usize; 2],
) -> Option<Var<'a>> {
    let Architecture { spec, preprocessor, .. } = architecture;
    let covered = |share: Var<'a>, axis: usize| {
        let centre =
            share * [spec.image.height, spec.image.width][axis] as f32 - preprocessor.centre()[axis] as f32;
        let (cells, half) = (count(graph, crop[axis]), preprocessor.marker_side / 2.0);
        ((centre + half).min(cells + 1.0) - (centre - half).max(cells)).op("Relu", &[])
    };
    let square = |&Mark { x, y, role, present }: &Mark<'a>| {
        let shades = match preprocessor.overlay {
            Overlay::Grey => (graph.scalar(1.0) - role / spec.marker_roles as f32) * present,
            _ => role.is("Equal", count(graph, spec.marker_roles)),
        };
        (shades * 255.0 * (covered(y, 0).rows_of(&[1, 1]) * covered(x, 1).rows_of(&[1]))).round()
    };
    marks.iter().filter(|_| preprocessor.overlay != Overlay::None).map(square).reduce(Var::max)
}
