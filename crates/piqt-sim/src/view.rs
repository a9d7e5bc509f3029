//! What the robot's camera sees of an episode.

use glam::{Vec2, Vec3};
use rapier3d::prelude::Pose;

use crate::arm::Posture;
use crate::gripper;
use crate::physics::{Item, Physics};
use crate::render::{Camera, Canvas, Light};
use crate::robot::ROBOT;
use crate::scene;
use crate::solid::{Colour, Solid};

const COUNTER: Colour = [186, 176, 160];
const FLOOR: Colour = [74, 70, 70];

pub struct View {
    size: [usize; 2],
    base: Vec3,
    camera: Camera,
    light: Light,
    /// The pose of each object that has not moved yet, and so is part of the backdrop.
    unmoved: Vec<Option<Pose>>,
    layers: Layers,
}

/// The pictures' memory, which one episode hands on to the next.
#[derive(Default)]
pub struct Layers {
    backdrop: Canvas,
    frame: Canvas,
}

impl View {
    pub fn new(size: [usize; 2], base: Vec3, light: Light, items: &[Item], layers: Layers) -> Self {
        let unmoved = items.iter().map(|item| Some(item.pose)).collect();
        let mut view =
            Self { size, base, camera: Camera::new(&ROBOT.camera, base, size), light, unmoved, layers };
        view.paint_backdrop(items);
        view
    }

    pub fn into_layers(self) -> Layers {
        self.layers
    }

    /// The centre of an object's bounding box in the image, from 0 to 1.
    pub fn locate(&self, item: &Item) -> Vec2 {
        self.camera.centre_of(parts(item).map(|(solid, _)| solid))
    }

    pub fn render(&mut self, physics: &Physics) -> Vec<u8> {
        let mut stale = false;
        for (unmoved, item) in self.unmoved.iter_mut().zip(&physics.items) {
            stale |= unmoved.take_if(|pose| *pose != item.pose).is_some();
        }
        if stale {
            self.paint_backdrop(&physics.items);
        }
        let Layers { backdrop, frame } = &mut self.layers;
        frame.copy_from(backdrop);
        let moved = physics.items.iter().zip(&self.unmoved).filter(|(_, unmoved)| unmoved.is_none());
        for (solid, colour) in moved.flat_map(|(item, _)| parts(item)).chain(robot(physics, self.base)) {
            frame.draw(&self.camera, &self.light, &solid, colour);
        }
        frame.image()
    }

    fn paint_backdrop(&mut self, items: &[Item]) {
        self.layers.backdrop.clear(self.size, FLOOR);
        let unmoved = items.iter().zip(&self.unmoved).filter(|(_, unmoved)| unmoved.is_some());
        for (solid, colour) in unmoved.flat_map(|(item, _)| parts(item)).chain([(scene::counter(), COUNTER)])
        {
            self.layers.backdrop.draw(&self.camera, &self.light, &solid, colour);
        }
    }
}

fn parts(item: &Item) -> impl Iterator<Item = (Solid, Colour)> {
    item.object.parts.iter().map(|(solid, colour)| (solid.placed(&item.pose), *colour))
}

/// The gripper where physics has it, and the arm in the posture that puts it there.
fn robot(physics: &Physics, base: Vec3) -> impl Iterator<Item = (Solid, Colour)> {
    let tool = physics.tool();
    let links = Posture::solve(tool.shifted(-base)).links().map(|link| link.append_translation(base));
    let arm = ROBOT.joints.iter().zip(links).flat_map(|(joint, link)| {
        joint.parts.iter().map(move |part| (part.solid.placed(&link), ROBOT.colours[part.paint]))
    });
    let palm = (gripper::palm_solid().placed(&tool.pose()), ROBOT.gripper.palm_colour);
    arm.chain([palm]).chain(physics.fingers().map(|finger| (finger, ROBOT.gripper.finger_colour)))
}
