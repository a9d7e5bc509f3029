//! What the network is shown of a frame and its markers.

use piqt_core::{Bounds, Context, ImageShape, Marker, Observation, Spec};
use piqt_model::{Architecture, HostImages, HostStates, HostTasks, Moment};

use crate::support::{assert_close, config};

const IMAGE: ImageShape = ImageShape { height: 16, width: 32, channels: 3 };

/// The input for frames whose pixels hold their own row and column, then 1 in the first frame and 2 in
/// the current one. The first marker is at row 4, column 24, the second in the bottom left corner, and
/// the gripper in the middle.
fn shown(settings: &[&str], markers: usize, corner: [i32; 2]) -> (HostTasks, HostStates) {
    let config = config(&[&["model.marker_size=0.125", "model.closeup_size=0.25"], settings].concat());
    let spec = Spec {
        image: IMAGE,
        state_dim: 1,
        action_dim: 1,
        markers: 2,
        marker_roles: 2,
        embedding_dim: 0,
        locates_gripper: true,
    };
    let seen = [1, 2].map(|time| Observation {
        image: (0..16).flat_map(|row| (0..32).flat_map(move |column| [row, column, time])).collect(),
        state: vec![time.into()],
        gripper: Some([0.5; 2]),
        bounds: Bounds::full(1),
    });
    let markers =
        [Marker { role: 0, x: 0.75, y: 0.25 }, Marker { role: 1, x: 0.0, y: 1.0 }][..markers].to_vec();
    let moments = [Moment {
        seen: &seen,
        first: &seen[0],
        context: &Context { markers, ..Context::default() },
        corner,
    }];
    let model = piqt_model::ModelConfig { ceb_state: vec![0], ..config.model };
    let preprocessor = Architecture::new(&model, &spec).unwrap().preprocessor;
    (preprocessor.tasks(&moments), preprocessor.states(&moments))
}

fn pixel(images: &HostImages, row: usize, column: usize) -> &[u8] {
    &images.bytes[(row * images.map.width + column) * images.map.channels..][..images.map.channels]
}

#[test]
fn each_role_has_a_plane_or_a_shade() {
    let (tasks, states) = shown(&["model.overlay=planes"], 2, [0, 0]);
    let planes = &tasks.overlays.unwrap();
    assert_eq!(pixel(planes, 3, 24), [3, 24, 1, 255, 0]);
    assert_eq!(pixel(planes, 5, 24), [5, 24, 1, 0, 0]);
    assert_eq!(pixel(planes, 15, 0), [15, 0, 1, 0, 255]);
    assert!(states.markers.is_empty());
    let grey = &shown(&["model.overlay=grey"], 2, [0, 0]).0.overlays.unwrap();
    assert_eq!([pixel(grey, 3, 24), pixel(grey, 15, 0)], [[3, 24, 1, 255], [15, 0, 1, 128]]);
}

#[test]
fn a_crop_moves_the_frame_and_its_markers_together() {
    let planes = &shown(&["model.overlay=planes", "model.crop=[12,24]"], 2, [2, 6]).0.overlays.unwrap();
    assert_eq!([pixel(planes, 1, 18), pixel(planes, 3, 18)], [[3, 24, 1, 255, 0], [5, 24, 1, 0, 0]]);
}

#[test]
fn a_shifted_crop_repeats_the_edge() {
    let image = &shown(&["model.shift=3"], 2, [-2, 3]).1.images.unwrap();
    assert_eq!(
        [pixel(image, 0, 0), pixel(image, 3, 28), pixel(image, 15, 31)],
        [[0, 3, 2], [1, 31, 2], [13, 31, 2]]
    );
}

#[test]
fn stacked_frames_come_oldest_first_and_the_first_fills_in_for_those_before_it() {
    let states = shown(&["model.frames=3"], 2, [0, 0]).1;
    assert_eq!(pixel(&states.images.unwrap(), 5, 7), [5, 7, 1, 5, 7, 1, 5, 7, 2]);
    assert_eq!(states.past, [1.0, 1.0]);
}

#[test]
fn without_an_overlay_a_marker_is_its_place_its_offset_from_the_gripper_and_its_role() {
    let (tasks, states) = shown(&[], 1, [0, 0]);
    assert!(tasks.overlays.is_none());
    let expected = [&[1.0, -1.0, 1.0, -1.0, 0.995, -0.995][..], &[0.0; 6], &[1.0, 0.0]].concat();
    assert_close(&states.markers, &expected, 1e-3, "markers");
}

#[test]
fn a_closeup_is_centred_on_its_marker_or_the_gripper_and_black_past_the_frame() {
    let closeups = &shown(&[], 2, [0, 0]).1.closeups.unwrap();
    assert_eq!([pixel(closeups, 0, 0), pixel(closeups, 3, 3)], [[2, 22, 1], [5, 25, 1]]);
    assert_eq!(
        [pixel(closeups, 4, 1), pixel(closeups, 5, 3), pixel(closeups, 6, 3)],
        [[0; 3], [15, 1, 1], [0; 3]]
    );
    assert_eq!(pixel(closeups, 8, 0), [6, 14, 2]);
    assert_eq!(pixel(&shown(&[], 1, [0, 0]).1.closeups.unwrap(), 5, 3), [0; 3]);
    assert!(shown(&["model.closeups=[]"], 2, [0, 0]).1.closeups.is_none());
}
