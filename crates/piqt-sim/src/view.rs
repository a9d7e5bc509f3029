//! What the robot's camera sees of an episode.

use glam::Vec2;
use rapier3d::prelude::Pose;

use crate::experiment::Experiment;
use crate::item::Item;
use crate::render::{Camera, Canvas};
use crate::robot::Robot;
use crate::scene::Scene;
use crate::solid::{Colour, Part, Solid};

const FLOOR: Colour = [74, 70, 70];

pub struct View {
    camera: Camera,
    /// The pose of each object that has not moved yet, and so is part of the backdrop.
    unmoved: Vec<Option<Pose>>,
    layers: Layers,
}

/// The pictures' memory, which one episode hands on to the next.
#[derive(Default)]
pub struct Layers {
    furniture: Canvas,
    /// The furniture and the objects that have not moved.
    backdrop: Canvas,
    frame: Canvas,
}

impl View {
    pub fn new(size: [usize; 2], experiment: &Experiment, scene: &Scene, mut layers: Layers) -> Self {
        let camera = Camera::new(&experiment.robot.camera, scene.base, size);
        let base = Pose::from_translation(scene.base);
        let arm = experiment.robot.arm.base.iter().map(|part| part.placed(&base));
        layers.furniture.clear(size, FLOOR);
        for part in experiment.stage.furniture.parts.iter().cloned().chain(arm) {
            layers.furniture.draw(&camera, &scene.light, &part);
        }
        let unmoved = scene.physics.items.iter().map(|item| Some(item.pose)).collect();
        let mut view = Self { camera, unmoved, layers };
        view.paint_backdrop(scene);
        view
    }

    pub fn into_layers(self) -> Layers {
        self.layers
    }

    /// The centre of the solids' bounding box in the image, from 0 to 1.
    pub fn locate(&self, solids: impl IntoIterator<Item = Solid>) -> Vec2 {
        self.camera.centre_of(solids.into_iter())
    }

    pub fn render(&mut self, robot: &Robot, scene: &Scene) -> Vec<u8> {
        let mut stale = false;
        for (unmoved, item) in self.unmoved.iter_mut().zip(&scene.physics.items) {
            stale |= unmoved.take_if(|pose| *pose != item.pose).is_some();
        }
        if stale {
            self.paint_backdrop(scene);
        }
        let Layers { backdrop, frame, .. } = &mut self.layers;
        frame.copy_from(backdrop);
        let moved = scene.physics.items.iter().zip(&self.unmoved).filter(|(_, unmoved)| unmoved.is_none());
        for part in moved.flat_map(|(item, _)| item.parts()).chain(moving_parts(robot, scene)) {
            frame.draw(&self.camera, &scene.light, &part);
        }
        frame.image()
    }

    fn paint_backdrop(&mut self, scene: &Scene) {
        let Layers { furniture, backdrop, .. } = &mut self.layers;
        backdrop.copy_from(furniture);
        let unmoved = scene.physics.items.iter().zip(&self.unmoved).filter(|(_, unmoved)| unmoved.is_some());
        for part in unmoved.map(|(item, _)| item).flat_map(Item::parts) {
            backdrop.draw(&self.camera, &scene.light, &part);
        }
    }
}

/// The gripper where physics has it, and the arm in the posture that puts it there.
fn moving_parts(robot: &Robot, Scene { physics, base, .. }: &Scene) -> impl Iterator<Item = Part> {
    let links = robot.arm.solve(physics.tool().shifted(-*base)).links;
    let arm = robot.arm.joints.iter().zip(links).flat_map(move |(joint, link)| {
        joint.parts.iter().map(move |part| part.placed(&link.append_translation(*base)))
    });
    arm.chain(physics.gripper_parts())
}
