//! What the towers are shown of a frame and its markers.

use piqt_core::{Bounds, Context, ImageShape, Marker, Observation, Spec};
use piqt_model::{Architecture, HostImages};

use crate::support::config;

const IMAGE: ImageShape = ImageShape { height: 16, width: 32, channels: 3 };

/// The overlay and the close-ups of a frame whose pixels hold their own row and column. The first
/// marker is at row 4, column 24, and the second in the bottom left corner.
fn shown(settings: &[&str], corner: [usize; 2]) -> Vec<HostImages> {
    let config = config(&[&["model.marker_size=0.125", "model.closeup_size=0.25"], settings].concat());
    let spec = Spec { image: IMAGE, state_dim: 1, action_dim: 1, marker_roles: 2 };
    let image = (0..16).flat_map(|row| (0..32).flat_map(move |column| [row, column, 99])).collect();
    let first = Observation { image, state: vec![0.0], bounds: Bounds::full(1) };
    let markers = vec![Marker { role: 0, x: 0.75, y: 0.25 }, Marker { role: 1, x: 0.0, y: 1.0 }];
    let preprocessor = Architecture::new(&config.model, &spec).unwrap().preprocessor;
    preprocessor.contexts(&[(&first, &Context { markers }, corner)])
}

fn pixel(images: &HostImages, row: usize, column: usize) -> &[u8] {
    &images.bytes[(row * images.map.width + column) * images.map.channels..][..images.map.channels]
}

#[test]
fn each_role_has_a_plane_or_a_shade() {
    let planes = &shown(&[], [0, 0])[0];
    assert_eq!(pixel(planes, 3, 24), [3, 24, 99, 255, 0]);
    assert_eq!(pixel(planes, 5, 24), [5, 24, 99, 0, 0]);
    assert_eq!(pixel(planes, 15, 0), [15, 0, 99, 0, 255]);
    let grey = &shown(&["model.overlay=grey"], [0, 0])[0];
    assert_eq!([pixel(grey, 3, 24), pixel(grey, 15, 0)], [[3, 24, 99, 255], [15, 0, 99, 128]]);
}

#[test]
fn a_crop_moves_the_frame_and_its_markers_together() {
    let planes = &shown(&["model.crop=[12,24]"], [2, 6])[0];
    assert_eq!([pixel(planes, 1, 18), pixel(planes, 3, 18)], [[3, 24, 99, 255, 0], [5, 24, 99, 0, 0]]);
}

#[test]
fn a_closeup_is_centred_on_its_marker_and_repeats_the_frames_edge() {
    let closeups = &shown(&[], [0, 0])[1];
    assert_eq!(pixel(closeups, 0, 0), [2, 22, 99, 14, 0, 99]);
    assert_eq!(pixel(closeups, 3, 3), [5, 25, 99, 15, 1, 99]);
    assert_eq!(shown(&["model.closeup_size=0"], [0, 0]).len(), 1);
}
